//! One attempt at one tool. Start at [`attempt`].

pub mod abort;
mod answer;
pub mod app;
pub mod attempt;
mod breaker;
pub mod credentials;
pub mod http;
pub mod own_delay;
pub mod prepared;
pub mod redact;
pub mod retry;
pub mod shape;
pub mod webhook;

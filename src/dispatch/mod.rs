//! One attempt at one tool. Start at [`attempt`].

pub mod abort;
pub mod answer;
pub mod app;
pub mod attempt;
pub mod credentials;
pub mod fetch;
pub mod gates;
pub mod http;
pub mod mcp;
pub mod own_delay;
pub mod prepared;
pub mod preview;
pub mod redact;
pub mod retry;
pub mod shape;
pub mod webhook;

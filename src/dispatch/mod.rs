//! One attempt at one tool.

pub mod app;
pub mod shape;
pub mod webhook;

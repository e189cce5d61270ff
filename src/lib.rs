//! Toolgate, the egress gateway for AI agents. The binary is the product: this library offers no interface.

#![forbid(unsafe_code)]

mod access;
mod account;
mod app;
mod audit;
mod bounded;
mod budget;
mod call;
mod catalog;
mod cli;
mod clock;
mod config;
mod control;
mod crypto;
mod egress;
mod gateway;
mod grpc;
mod history;
mod host;
mod http;
mod id;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod invocation;
mod jobs;
mod json;
mod mcp;
mod metrics;
mod named;
mod offload;
mod outcome;
mod rate;
mod refusal;
mod seal;
mod server;
mod shape;
mod small_write;
mod store;
mod tool;
mod traces;
mod webhook;

#[doc(hidden)]
pub use cli::main;

const VERSION: &str = env!("CARGO_PKG_VERSION");

//! Toolgate, the egress gateway for AI agents. The binary is the product: this library offers no interface.
//!
//! The modules below are the layers that ARCHITECTURE.md describes.

#![forbid(unsafe_code)]

mod api;
mod base;
mod cli;
mod dispatch;
mod infra;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod model;
mod server;
mod service;

#[doc(hidden)]
pub use cli::main;

const VERSION: &str = env!("CARGO_PKG_VERSION");

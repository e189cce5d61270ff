//! The doors. They decode, authenticate and encode, and hold no rules.

mod auth;
pub mod body;
mod console;
pub mod error;
mod files;
pub mod grpc;
pub mod http;
pub mod mcp;
pub mod ops;
pub mod origin;
mod unread;

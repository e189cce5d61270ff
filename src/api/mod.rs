//! The doors. They decode, authenticate and encode, and hold no rules.

mod auth;
pub mod body;
pub mod error;
pub mod grpc;
pub mod http;
pub mod mcp;
pub mod ops;
mod unread;

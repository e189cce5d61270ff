//! The doors. They decode, authenticate and encode, and hold no rules.

pub mod grpc;
pub mod http;
pub mod mcp;

//! Plain types and pure rules. Nothing here does I/O.

pub mod account;
pub mod call;
pub mod host;
pub mod id;
pub mod outcome;
pub mod refusal;
pub mod seal;
pub mod tool;

//! Plain types and pure rules. Nothing here does I/O.

pub mod account;
pub mod app_token;
pub mod call;
pub mod discovered;
pub mod failure;
pub mod grant;
pub mod host;
pub mod id;
pub mod integration;
pub mod outcome;
pub mod rate_limit;
pub mod refusal;
pub mod report;
pub mod rules;
pub mod schema;
pub mod seal;
pub mod session;
pub mod tally;
pub mod tool;

//! The rules of the control API. It all runs on the store's thread, away from the workers.

pub mod agents;
mod auth_fields;
pub mod draft;
pub mod keys;
pub mod limits;
pub mod orgs;
mod tool_fields;
mod tool_info;
mod tool_rules;
pub mod tools;
pub mod trials;

pub use tool_fields::ToolFields;
pub use tool_info::{ToolInfo, ToolWithSecret};

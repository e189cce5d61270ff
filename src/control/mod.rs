//! The rules of the control API. It all runs on the store's thread, away from the workers.

pub mod accounts;
mod tool_fields;
mod tool_info;
pub mod tools;

pub use tool_fields::ToolFields;
pub use tool_info::{ToolInfo, ToolWithSecret};

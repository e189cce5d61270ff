//! The rules of the control API. It all runs on the store's thread, away from the workers.

pub mod agents;
pub mod draft;
pub mod keys;
pub mod limits;
pub mod orgs;
mod tool_fields;
mod tool_info;
pub mod tools;
pub mod trials;

pub use tool_fields::ToolFields;
pub use tool_info::{ToolInfo, ToolWithSecret};

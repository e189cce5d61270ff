//! The operations of the control API. Each takes the principal that it needs, and writes its own audit line, so every
//! door that offers one gets both. They run on the control thread, away from the workers.

pub mod agents;
mod auth_fields;
pub mod draft;
pub mod keys;
pub mod limits;
pub mod orgs;
pub mod test_calls;
mod tool_fields;
mod tool_info;
mod tool_rules;
pub mod tools;

pub use tool_fields::ToolFields;
pub use tool_info::{ToolInfo, ToolList, ToolWithSecret};

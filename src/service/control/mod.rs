//! The operations of the control API. Each takes the principal that it needs, and writes its own audit line, so every
//! door that offers one gets both. They run on the control thread, away from the workers.

pub mod agents;
mod auth_fields;
pub mod consent;
mod cursor;
mod discovery;
pub mod draft;
pub mod grants;
mod host_lists;
mod integration_fields;
pub mod integrations;
pub mod keys;
pub mod library;
pub mod limits;
mod oauth_fields;
pub mod orgs;
mod per_tool;
pub mod preview;
pub mod remote_failure;
mod result_rules;
pub mod signing;
pub mod test_calls;
mod tool_fields;
mod tool_info;
mod tool_rules;
pub mod tools;

pub use integration_fields::IntegrationFields;
pub use tool_fields::{MAX_REMOTE_NAME_CHARS, ToolFields};
pub use tool_info::{ToolInfo, ToolList, ToolQuery, ToolWithSecret};
#[cfg(any(test, feature = "internals"))]
pub use tool_rules::check_joined;

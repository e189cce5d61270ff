//! A tool as the API shows it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock::{Millis, rfc3339};
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{ToolRecord, UnreadableTool};
use crate::service::catalog::{Org, ToolEntry};

#[derive(Default, Serialize, ToSchema)]
pub struct ToolList {
    data: Vec<ToolInfo>,
    /// Always null: the list is one page.
    next_cursor: Option<String>,
    /// Present only if this replica cannot read some tools, as when a newer release saved them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    unreadable: Vec<UnreadableTool>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolInfo {
    pub id: String,
    #[serde(flatten)]
    pub definition: FlatDefinition,
    /// The agents that have this tool.
    pub agent_ids: Vec<String>,
    /// Rises by one with every save.
    pub version: i64,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(format = DateTime)]
    pub updated_at: String,
    /// Failed calls in the current failure window.
    pub recent_failures: u64,
    #[schema(format = DateTime)]
    pub last_failed_at: Option<String>,
    /// What the model was told of the last failure, without quoted values.
    pub last_error: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolWithSecret {
    #[serde(flatten)]
    pub tool: ToolInfo,
    /// The signing secret, shown only here. Null for an app tool.
    pub secret: Option<String>,
}

impl ToolList {
    pub(super) fn new(org: &Org, tools: Vec<ToolEntry>, failure_window: Millis) -> Self {
        let mut list = Self::default();
        for tool in tools {
            match tool {
                ToolEntry::Readable(tool) => list.data.push(ToolInfo::new(org, &tool.record, failure_window)),
                ToolEntry::Unreadable(tool) => list.unreadable.push(UnreadableTool::clone(&tool)),
            }
        }
        list
    }
}

impl ToolInfo {
    pub(super) fn new(org: &Org, tool: &ToolRecord, failure_window: Millis) -> Self {
        Self {
            id: tool.id.clone(),
            definition: tool.definition.clone().into(),
            agent_ids: org.agents_with(&tool.id),
            version: tool.version,
            created_at: rfc3339(tool.created_at),
            updated_at: rfc3339(tool.updated_at),
            recent_failures: tool.failures.recent(failure_window),
            last_failed_at: tool.failures.last_at.map(rfc3339),
            last_error: tool.failures.last_error.clone(),
        }
    }
}

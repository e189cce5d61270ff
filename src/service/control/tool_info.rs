//! A tool as the API shows it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock::rfc3339;
use crate::model::tool::{Definition, ToolRecord};
use crate::service::catalog::{Org, Tool};
use crate::service::gateway::Gateway;

#[derive(Serialize, ToSchema)]
pub struct ToolInfo {
    pub id: String,
    #[serde(flatten)]
    pub definition: Definition,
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

impl ToolInfo {
    pub fn all(gateway: &Gateway, org: &Org, tools: &[Arc<Tool>]) -> Vec<Self> {
        tools.iter().map(|tool| Self::new(gateway, org, &tool.record)).collect()
    }

    pub fn new(gateway: &Gateway, org: &Org, tool: &ToolRecord) -> Self {
        Self {
            id: tool.id.clone(),
            definition: tool.definition.clone(),
            agent_ids: org.agents_with(&tool.id),
            version: tool.version,
            created_at: rfc3339(tool.created_at),
            updated_at: rfc3339(tool.updated_at),
            recent_failures: tool.failures.recent(&gateway.config.failures),
            last_failed_at: tool.failures.last_at.map(rfc3339),
            last_error: tool.failures.last_error.clone(),
        }
    }
}

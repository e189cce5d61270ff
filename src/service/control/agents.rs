//! Which tools an agent has.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{ToolList, orgs};
use crate::base::clock::Millis;
use crate::base::json::quoted;
use crate::infra::store::changes::Entity;
use crate::infra::store::tools;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanReadOrCall, CanWrite, Principal};
use crate::service::catalog::Catalog;

pub struct Agents {
    pub catalog: Arc<Catalog>,
    pub max_tools: usize,
    pub failure_window: Millis,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentTools {
    /// Replaces the agent's tools, and sets their order.
    #[schema(value_type = Vec<String>)]
    tool_ids: IndexSet<String>,
}

impl Agents {
    pub fn tools(&self, caller: &Principal<CanReadOrCall>, agent_id: &RuntimeId) -> ToolList {
        ToolList::new(&caller.org, caller.org.agent_tools(agent_id), self.failure_window)
    }

    pub async fn set_tools(
        &self,
        caller: &Principal<CanWrite>,
        agent_id: &RuntimeId,
        wanted: AgentTools,
    ) -> Result<ToolList, Refusal> {
        let (org, count, limit) = (&caller.org, wanted.tool_ids.len(), self.max_tools);
        if count > limit {
            return Err(Refusal::invalid(
                "tool_ids",
                format!("holds {count} tools, and limits.agent.tools is {limit}"),
            ));
        }
        let (mut write, _) = orgs::lock(&self.catalog, &org.id).await?;
        let library = tools::ids(&mut write.db, &org.id).await?;
        if let Some(unknown) = wanted.tool_ids.iter().find(|id| !library.contains(id)) {
            return Err(Refusal::at(
                Code::NotFound,
                "tool_ids",
                format!("holds {}, which is no tool's id", quoted(unknown)),
            ));
        }
        tools::set_agent_tools(&mut write.db, &org.id, agent_id, wanted.tool_ids.into_iter().collect()).await?;
        write.touch(Entity::Agent, &org.id, agent_id).await?;
        write.commit().await?;
        caller.audit("agent.set_tools", agent_id);
        Ok(ToolList::new(org, org.agent_tools(agent_id), self.failure_window))
    }
}

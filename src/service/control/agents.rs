//! Which tools an agent has.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Deserialize;
use utoipa::ToSchema;

use super::ToolList;
use crate::base::clock::Millis;
use crate::base::json::quoted;
use crate::infra::store::agents;
use crate::infra::store::changes::Entity;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanReadOrCall, CanWrite, Principal};
use crate::service::catalog::Catalog;

pub struct Agents {
    pub catalog: Arc<Catalog>,
    pub max_agents: usize,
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
        ToolList::of_agent(&caller.org, agent_id, self.failure_window)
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
        let tool_ids = Vec::from_iter(wanted.tool_ids);
        let setting = self.catalog.write_for(org, async |write| {
            if let Some(unknown) = tool_ids.iter().find(|id| org.tool(id).is_none()) {
                let problem = format!("holds {}, which is no tool's id", quoted(unknown));
                return Err(Refusal::at(Code::NotFound, "tool_ids", problem));
            }
            if count > 0 && org.agents_before(agent_id).is_some_and(|agents| agents >= self.max_agents) {
                let message = format!(
                    "The organisation has no room for another agent: org_agents is {}. \
                     An agent that is given no tools takes none.",
                    self.max_agents
                );
                return Err(Refusal::new(Code::Conflict, message));
            }
            agents::set_tools(&mut write.db, &org.id, agent_id, &tool_ids).await?;
            write.touch(Entity::Agent, &org.id, agent_id).await
        });
        setting.await?;
        caller.audit("agent.set_tools", agent_id);
        Ok(ToolList::of_agent(org, agent_id, self.failure_window))
    }
}

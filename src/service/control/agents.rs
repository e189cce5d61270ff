//! Which tools an agent has.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ToolList;
use crate::base::clock::Millis;
use crate::base::json::quoted;
use crate::infra::store::agents;
use crate::infra::store::changes::Entity;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanRead, CanReadOrCall, CanWrite, Principal};
use crate::service::catalog::{Catalog, SharedId};

pub struct Agents {
    pub catalog: Arc<Catalog>,
    pub max_agents: usize,
    pub max_tools: usize,
    pub failure_window: Millis,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentTools {
    /// Replaces the agent's tools, and sets their order. A tool's name serves as its id.
    #[schema(value_type = Vec<String>)]
    tool_ids: IndexSet<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AgentInfo {
    #[schema(value_type = String)]
    id: SharedId,
    #[schema(value_type = Vec<String>)]
    tool_ids: Vec<SharedId>,
}

impl Agents {
    /// A page in the order of their ids, and the cursor of the next.
    pub fn list(
        &self,
        caller: &Principal<CanRead>,
        cursor: Option<&str>,
        limit: u32,
    ) -> (Vec<AgentInfo>, Option<String>) {
        let mut agents = caller.org.agents(cursor.unwrap_or_default(), limit as usize + 1);
        let has_more = agents.len() > limit as usize;
        agents.truncate(limit as usize);
        let next_cursor = agents.last().filter(|_| has_more).map(|(id, _)| id.to_string());
        (agents.into_iter().map(|(id, tool_ids)| AgentInfo { id, tool_ids }).collect(), next_cursor)
    }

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
        let setting = self.catalog.write_for(org, async |write| {
            let id_of = |named: &String| {
                let unknown = || format!("holds {}, which is no tool's id or name", quoted(named));
                let tool = org.tool_named(named).ok_or_else(|| Refusal::at(Code::NotFound, "tool_ids", unknown()))?;
                Ok::<_, Refusal>(tool.id().to_owned())
            };
            let tool_ids = Vec::from_iter(wanted.tool_ids.iter().map(id_of).collect::<Result<IndexSet<_>, _>>()?);
            if count > 0 && org.agents_before(agent_id).is_some_and(|agents| agents >= self.max_agents) {
                let message = format!(
                    "The organisation has no room for another agent: org_agents is {}. \
                     An agent that is given no tools takes none.",
                    self.max_agents
                );
                return Err(Refusal::new(Code::Conflict, message));
            }
            agents::set_tools(&mut write.db, &org.id, &[(agent_id, &tool_ids)]).await?;
            write.touch(Entity::Agent, &org.id, agent_id).await
        });
        setting.await?;
        caller.audit("agent.set_tools", agent_id);
        Ok(ToolList::of_agent(org, agent_id, self.failure_window))
    }
}

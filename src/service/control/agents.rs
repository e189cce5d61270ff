//! Which tools an agent has.

use indexmap::IndexSet;
use serde::Deserialize;
use utoipa::ToSchema;

use super::orgs;
use crate::base::json::quoted;
use crate::infra::store::changes::Entity;
use crate::infra::store::tools;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::catalog::Org;
use crate::service::gateway::Gateway;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentTools {
    /// Replaces the agent's tools, and sets their order.
    #[schema(value_type = Vec<String>)]
    tool_ids: IndexSet<String>,
}

pub async fn set_tools(gateway: &Gateway, org: &Org, agent_id: &RuntimeId, wanted: AgentTools) -> Result<(), Refusal> {
    let (count, limit) = (wanted.tool_ids.len(), gateway.config.limits.agent_tools);
    if count > limit {
        return Err(Refusal::invalid("tool_ids", format!("holds {count} tools, and limits.agent.tools is {limit}")));
    }
    let (mut write, _) = orgs::lock(gateway, &org.id).await?;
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
    Ok(write.commit().await?)
}

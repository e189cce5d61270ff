//! `/v1/agents`.

use axum::body::Body;

use super::body::{Page, Reply, read_json};
use super::extract::{Access, CanReadOrCall, CanWrite, PathId};
use crate::control::ToolInfo;
use crate::control::agents::{self, AgentTools};

/// An agent's tools
///
/// Agents are the runtime's own ids and need no creating. Scope `agent` or `call`.
#[utoipa::path(get, path = "/v1/agents/{agent_id}/tools", tag = "Agents", responses((status = 200, body = inline(Page<ToolInfo>))))]
pub async fn agent_tools(access: Access<CanReadOrCall>, id: PathId) -> Reply {
    let tools = access.org.agent_tools(&id.runtime_id("agent_id")?);
    Page::reply(ToolInfo::all(&access.gateway, &access.org, &tools))
}

/// Replace an agent's tools
///
/// Scope `agent:write`.
#[utoipa::path(put, path = "/v1/agents/{agent_id}/tools", tag = "Agents", request_body = AgentTools,
    responses((status = 200, body = inline(Page<ToolInfo>))))]
pub async fn set_agent_tools(access: Access<CanWrite>, id: PathId, body: Body) -> Reply {
    let Access { gateway, org, .. } = &access;
    let agent_id = id.runtime_id("agent_id")?;
    agents::set_tools(gateway, org, &agent_id, read_json(gateway, body).await?).await?;
    Page::reply(ToolInfo::all(gateway, org, &org.agent_tools(&agent_id)))
}

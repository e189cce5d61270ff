//! `/v1/agents`.

use axum::body::Body;
use http::{StatusCode, Uri};

use super::body::{Page, Reply, read_json, reply};
use super::extract::{Access, CanReadOrCall, CanWrite, PathId, query_value};
use crate::base::json::Raw;
use crate::model::tool::export::Format;
use crate::service::control::ToolInfo;
use crate::service::control::agents::{self, AgentTools};

#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
enum Listing {
    Plain(#[schema(inline)] Page<ToolInfo>),
    Exported {
        /// Ready to pass to the provider.
        #[schema(value_type = Vec<Object>)]
        tools: Raw,
    },
}

/// An agent's tools
///
/// Agents are the runtime's own ids and need no creating. Scope `agent` or `call`.
#[utoipa::path(get, path = "/v1/agents/{agent_id}/tools", tag = "Agents",
    params(("format" = inline(Option<Format>), Query, description = "Gives `tools` as this provider takes them.")),
    responses((status = 200, body = inline(Listing))))]
pub async fn agent_tools(access: Access<CanReadOrCall>, id: PathId, uri: Uri) -> Reply {
    let tools = access.org.agent_tools(&id.runtime_id("agent_id")?);
    let listing = match query_value(&uri, "format").as_deref().map(Format::parse).transpose()? {
        Some(format) => Listing::Exported { tools: format.export(tools.iter().map(|tool| &tool.record.definition)) },
        None => Listing::Plain(Page { data: ToolInfo::all(&access.gateway, &access.org, &tools), next_cursor: None }),
    };
    reply(StatusCode::OK, &listing)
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
    access.audit("agent.set_tools", &agent_id);
    Page::reply(ToolInfo::all(gateway, org, &org.agent_tools(&agent_id)))
}

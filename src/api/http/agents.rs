//! `/v1/agents`.

use http::{StatusCode, Uri};

use super::extract::{PathId, RequestBody, Service, query_page, query_value};
use super::reply::{Page, Reply, listing, write_reply};
use crate::base::json::Raw;
use crate::model::tool::export::Format;
use crate::service::access::{CanRead, CanReadOrCall, CanWrite, Principal};
use crate::service::control::ToolList;
use crate::service::control::agents::{AgentInfo, AgentTools, Agents};

#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
enum AgentToolList {
    Plain(#[schema(inline)] ToolList),
    Exported {
        /// Ready to pass to the provider.
        #[schema(value_type = Vec<Object>)]
        tools: Raw,
    },
}

/// List agents
///
/// Those that have a tool, in the order of their ids. Scope `agent`.
#[utoipa::path(get, path = "/v1/agents", tag = "Agents",
    params(("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<AgentInfo>))))]
pub async fn list_agents(agents: Service<Agents>, caller: Principal<CanRead>, uri: Uri) -> Reply {
    let (cursor, limit) = query_page(&uri)?;
    let list = move |caller: &Principal<CanRead>| {
        let (data, next_cursor) = agents.list(caller, cursor.as_deref(), limit);
        Ok(Page { data, next_cursor })
    };
    listing(caller, list).await
}

/// An agent's tools
///
/// Agents are the runtime's own ids and need no creating. Scope `agent` or `call`.
#[utoipa::path(get, path = "/v1/agents/{agent_id}/tools", tag = "Agents",
    params(("format" = inline(Option<Format>), Query, description = "Gives `tools` as this provider takes them.")),
    responses((status = 200, body = inline(AgentToolList))))]
pub async fn agent_tools(agents: Service<Agents>, caller: Principal<CanReadOrCall>, id: PathId, uri: Uri) -> Reply {
    let agent_id = id.runtime_id("agent_id")?;
    let format = query_value(&uri, "format").as_deref().map(Format::parse).transpose()?;
    let list = move |caller: &Principal<CanReadOrCall>| match format {
        Some(format) => Ok(AgentToolList::Exported {
            tools: format.export(caller.org.offered_tools(&agent_id).iter().map(|tool| &tool.record.definition)),
        }),
        None => Ok(AgentToolList::Plain(agents.tools(caller, &agent_id))),
    };
    listing(caller, list).await
}

/// Replace an agent's tools
///
/// Scope `agent:write`.
#[utoipa::path(put, path = "/v1/agents/{agent_id}/tools", tag = "Agents", request_body = AgentTools,
    responses((status = 200, body = inline(ToolList))))]
pub async fn set_agent_tools(
    agents: Service<Agents>,
    caller: Principal<CanWrite>,
    id: PathId,
    body: RequestBody,
) -> Reply {
    let tools = agents.set_tools(&caller, &id.runtime_id("agent_id")?, body.json().await?).await?;
    write_reply(&caller.org, StatusCode::OK, &tools)
}

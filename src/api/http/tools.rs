//! `/v1/tools`.

use axum::body::Body;
use http::{StatusCode, Uri};

use super::body::{self, Page, Reply, no_content, read_json, read_optional_json, reply};
use super::error::Rejection;
use super::extract::{Access, CanRead, CanWrite, PathId, query_number};
use super::openapi::{NewTool, ToolPatch};
use crate::base::offload;
use crate::infra::store;
use crate::model::refusal::{Code, Refusal};
use crate::service::control::draft::Draft;
use crate::service::control::tools::{self, Rotation};
use crate::service::control::trials::{self, DraftResult, TestRequest, TestResult};
use crate::service::control::{ToolFields, ToolInfo, ToolWithSecret};
use crate::service::history::call_log::{self, ROWS_PER_TOOL, ToolCall};

/// List tools
///
/// The whole library, newest first, in one page. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools", tag = "Tools", responses((status = 200, body = inline(Page<ToolInfo>))))]
pub async fn list_tools(access: Access<CanRead>) -> Reply {
    Page::reply(ToolInfo::all(&access.gateway, &access.org, &access.org.tools()))
}

/// Create a tool
///
/// Also takes the body of `POST /v1/tools/test`, with a `label` and a `description`, and saves the tool that it tried.
/// The answer holds the signing secret, this once. 409 if the name is taken or the library is full. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools", tag = "Tools", request_body = NewTool, responses((status = 201, body = ToolWithSecret)))]
pub async fn create_tool(access: Access<CanWrite>, body: Body) -> Reply {
    let (bytes, _memory) = body::read(&access.gateway, body).await?;
    let fields = offload::sized(bytes.len(), move || ToolFields::decode_new(&bytes)).await?;
    let created = tools::create(&access.gateway, &access.org, fields).await?;
    access.audit("tool.create", &created.tool.id);
    reply(StatusCode::CREATED, &created)
}

/// Read a tool
///
/// Scope `agent`.
#[utoipa::path(get, path = "/v1/tools/{tool_id}", tag = "Tools", responses((status = 200, body = ToolInfo)))]
pub async fn read_tool(access: Access<CanRead>, PathId(id): PathId) -> Reply {
    reply(StatusCode::OK, &ToolInfo::new(&access.gateway, &access.org, &tools::find(&access.org, &id)?.record))
}

/// Change a tool
///
/// 409 if `expected_version` is stale or the name is taken. Scope `agent:write`.
#[utoipa::path(patch, path = "/v1/tools/{tool_id}", tag = "Tools", request_body = ToolPatch, responses((status = 200, body = ToolInfo)))]
pub async fn patch_tool(access: Access<CanWrite>, PathId(id): PathId, body: Body) -> Reply {
    let fields = read_json(&access.gateway, body).await?;
    let tool = tools::patch(&access.gateway, &access.org, &id, fields).await?;
    access.audit("tool.update", &id);
    reply(StatusCode::OK, &tool)
}

/// Delete a tool
///
/// Its agents lose it, and its call log goes with it. Scope `agent:write`.
#[utoipa::path(delete, path = "/v1/tools/{tool_id}", tag = "Tools", responses((status = 204)))]
pub async fn delete_tool(access: Access<CanWrite>, PathId(id): PathId) -> Reply {
    tools::delete(&access.gateway, &access.org, &id).await?;
    access.audit("tool.delete", &id);
    no_content()
}

/// Rotate the signing secret
///
/// Webhook tools only. The answer holds the new secret, this once. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/{tool_id}/secret", tag = "Tools", request_body = Option<Rotation>,
    responses((status = 200, body = ToolWithSecret)))]
pub async fn rotate_secret(access: Access<CanWrite>, PathId(id): PathId, body: Body) -> Reply {
    let rotation = read_optional_json(&access.gateway, body).await?;
    let rotated = tools::rotate(&access.gateway, &access.org, &id, rotation).await?;
    access.audit("tool.rotate_secret", &id);
    reply(StatusCode::OK, &rotated)
}

/// A tool's recent calls
///
/// Newest first, from the last seven days, without arguments or answers. At volume this is a sample
/// that favours failures, so never count by it. 503 if the log is off. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools/{tool_id}/calls", tag = "Tools",
    params(("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<ToolCall>)),
        (status = 502, body = super::error::ErrorBody, description = "The store did not answer.")))]
pub async fn tool_calls(access: Access<CanRead>, PathId(id): PathId, uri: Uri) -> Reply {
    tools::find(&access.org, &id)?;
    let limit = query_number(&uri, "limit", 50, ROWS_PER_TOOL)?;
    if !access.gateway.config.call_log.enabled {
        return Err(Refusal::new(Code::StoreUnavailable, "The call log is off: call_log.enabled is false.").into());
    }
    let calls = store::within_timeout(call_log::newest(&access.gateway.store, &id, limit)).await;
    Page::reply(calls.map_err(|error| Rejection(StatusCode::BAD_GATEWAY, error.into()))?)
}

/// Test a saved tool
///
/// Sends one real, signed call marked as a test. Webhook tools only. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/{tool_id}/test", tag = "Tests", request_body = Option<TestRequest>,
    responses((status = 200, body = TestResult)))]
pub async fn test_tool(access: Access<CanWrite>, PathId(id): PathId, body: Body) -> Reply {
    let request = read_optional_json(&access.gateway, body).await?;
    reply(StatusCode::OK, &trials::test_saved(&access.worker, &access.org, &id, request).await?)
}

/// Test a tool before saving it
///
/// Sends one real, unsigned request. Here failed validation is 400. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/test", tag = "Tests", request_body = Draft, responses((status = 200, body = DraftResult)))]
pub async fn test_draft(access: Access<CanWrite>, body: Body) -> Reply {
    let (bytes, _memory) = body::read(&access.gateway, body).await?;
    let tested = async { trials::test_draft(&access.worker, &access.org, Draft::decode(&bytes)?).await };
    match tested.await.map_err(Rejection::from) {
        Err(Rejection(StatusCode::UNPROCESSABLE_ENTITY, refusal)) => Err(Rejection(StatusCode::BAD_REQUEST, refusal)),
        tested => reply(StatusCode::OK, &tested?),
    }
}

//! `/v1/tools`.

use http::{StatusCode, Uri};

use super::extract::{PathId, RequestBody, Service, query_flag, query_optional_page, query_value};
use super::openapi::{NewTool, ToolPatch};
use super::reply::{Reply, listing, no_content, read_reply, write_reply};
use crate::api::error::{ErrorBody, Rejection};
use crate::base::bounded::Text;
use crate::model::refusal::Refusal;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::control::draft::{Draft, decode_new_tool};
use crate::service::control::preview::{Preview, PreviewRequest, Previews};
use crate::service::control::test_calls::{DraftResult, TestCalls, TestRequest, TestResult, TestsLeft, UnsavedTest};
use crate::service::control::tools::{Rotation, Tools};
use crate::service::control::{ToolInfo, ToolList, ToolQuery, ToolWithSecret};

/// List tools
///
/// Newest first, and in one page unless `limit` or `cursor` is given. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools", tag = "Tools",
    params(("q" = Option<String>, Query, max_length = 200, description = "Words that the name or description must all hold."),
        ("integration" = Option<String>, Query, description = "Only the tools of the integration with this name or id."),
        ("failing" = Option<bool>, Query, description = "Only those with `recent_failures`."),
        ("cursor" = Option<String>, Query), ("limit" = Option<u32>, Query, minimum = 1, maximum = 100)),
    responses((status = 200, body = inline(ToolList))))]
pub async fn list_tools(tools: Service<Tools>, caller: Principal<CanRead>, uri: Uri) -> Reply {
    let words = Text::<0, 200>::try_from(query_value(&uri, "q").unwrap_or_default());
    let words = words.map_err(|problem| Refusal::invalid("q", problem))?.into();
    let (integration, only_failing) = (query_value(&uri, "integration"), query_flag(&uri, "failing")?);
    let query = ToolQuery { words, integration, only_failing, page: query_optional_page(&uri)? };
    listing(caller, move |caller| tools.list(caller, &query)).await
}

/// Create a tool
///
/// Also takes the body of `POST /v1/tools/test`, with a `label` and a `description`, and saves the tool that it tried.
/// The answer holds the signing secret, this once. 409 if the name is taken or the library is full. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools", tag = "Tools", request_body = NewTool, responses((status = 201, body = ToolWithSecret)))]
pub async fn create_tool(tools: Service<Tools>, caller: Principal<CanWrite>, body: RequestBody) -> Reply {
    write_reply(&caller.org, StatusCode::CREATED, &tools.create(&caller, body.decode(decode_new_tool).await?).await?)
}

/// Read a tool
///
/// Here and in every route below it, the name serves as the id. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools/{tool_id}", tag = "Tools",
    responses((status = 200, body = ToolInfo), (status = 409, body = ErrorBody, description = "This replica cannot read it.")))]
pub async fn read_tool(tools: Service<Tools>, caller: Principal<CanRead>, id: PathId) -> Reply {
    listing(caller, move |caller| tools.read(caller, &id)).await
}

/// Change a tool
///
/// 409 if `expected_version` is stale or the name is taken. Scope `agent:write`.
#[utoipa::path(patch, path = "/v1/tools/{tool_id}", tag = "Tools", request_body = ToolPatch, responses((status = 200, body = ToolInfo)))]
pub async fn patch_tool(tools: Service<Tools>, caller: Principal<CanWrite>, id: PathId, body: RequestBody) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &tools.patch(&caller, &id, body.json().await?).await?)
}

/// Delete a tool
///
/// Its agents lose it, and its call log goes with it. Scope `agent:write`.
#[utoipa::path(delete, path = "/v1/tools/{tool_id}", tag = "Tools", responses((status = 204)))]
pub async fn delete_tool(tools: Service<Tools>, caller: Principal<CanWrite>, id: PathId) -> Reply {
    tools.delete(&caller, &id).await?;
    no_content()
}

/// Rotate the signing secret
///
/// Webhook tools only. The answer holds the new secret, this once. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/{tool_id}/secret", tag = "Tools", request_body = Option<Rotation>,
    responses((status = 200, body = ToolWithSecret)))]
pub async fn rotate_secret(tools: Service<Tools>, caller: Principal<CanWrite>, id: PathId, body: RequestBody) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &tools.rotate(&caller, &id, body.optional_json().await?).await?)
}

/// Preview a call
///
/// The request as it would be sent, with secrets and signatures masked, or else how the call would fail. It sends nothing,
/// and fetches no token. Not for app tools. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/{tool_id}/preview", tag = "Tests", request_body = Option<PreviewRequest>,
    responses((status = 200, body = Preview)))]
pub async fn preview_tool(
    previews: Service<Previews>,
    caller: Principal<CanWrite>,
    id: PathId,
    body: RequestBody,
) -> Reply {
    read_reply(&caller.org, &previews.preview(&caller, &id, body.optional_json().await?).await?)
}

/// Test a saved tool
///
/// Sends one real call. With a `request`, only the header `X-Tool-Test` marks it as a test. Not for app tools.
/// Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/{tool_id}/test", tag = "Tests", request_body = Option<TestRequest>,
    responses((status = 200, body = TestResult)))]
pub async fn test_tool(tests: Service<TestCalls>, caller: Principal<CanWrite>, id: PathId, body: RequestBody) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &tests.test_saved(&caller, &id, body.optional_json().await?).await?)
}

/// Test a definition, or a change, before saving it
///
/// It is checked as a create or a patch would be, and sent one real call. Nothing is saved. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tests", tag = "Tests", request_body = UnsavedTest, responses((status = 200, body = TestResult)))]
pub async fn test_unsaved(tests: Service<TestCalls>, caller: Principal<CanWrite>, body: RequestBody) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &tests.test_unsaved(&caller, body.json().await?).await?)
}

/// The tests left this minute
///
/// Scope `agent`.
#[utoipa::path(get, path = "/v1/tests", tag = "Tests", responses((status = 200, body = TestsLeft)))]
pub async fn tests_left(tests: Service<TestCalls>, caller: Principal<CanRead>) -> Reply {
    read_reply(&caller.org, &tests.left(&caller).await?)
}

/// Test a draft
///
/// Sends one real, unsigned request. Here failed validation is 400. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/tools/test", tag = "Tests", request_body = Draft, responses((status = 200, body = DraftResult)))]
pub async fn test_draft(tests: Service<TestCalls>, caller: Principal<CanWrite>, body: RequestBody) -> Reply {
    let tested = async { tests.test_draft(&caller, body.decode(Draft::decode).await?).await };
    match tested.await.map_err(Rejection::from) {
        Err(Rejection(StatusCode::UNPROCESSABLE_ENTITY, refusal)) => Err(Rejection(StatusCode::BAD_REQUEST, refusal)),
        tested => write_reply(&caller.org, StatusCode::OK, &tested?),
    }
}

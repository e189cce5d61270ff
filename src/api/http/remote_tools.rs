//! `/v1/integrations/{integration_id}/remote-tools`.

use std::sync::Arc;

use http::{StatusCode, Uri};

use super::extract::{PathId, RequestBody, Service, query_optional_page, query_value};
use super::reply::{Page, Reply, listing, write_reply};
use crate::api::error::ErrorBody;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::control::ToolInfo;
use crate::service::remote_tools::{Approval, RemoteToolInfo, RemoteTools};

/// List an MCP server's tools
///
/// Asks the server, and compares its tools with those that were approved. By name, and in one page unless `limit` or
/// `cursor` is given. Scope `agent`, and `call` too if the server is asked with a grant.
#[utoipa::path(get, path = "/v1/integrations/{integration_id}/remote-tools", tag = "Integrations",
    params(("end_user_id" = Option<String>, Query, description = "Whose grant the server is asked with, if it needs one."),
        ("cursor" = Option<String>, Query), ("limit" = Option<u32>, Query, minimum = 1, maximum = 100)),
    responses((status = 200, body = inline(Page<RemoteToolInfo>)),
        (status = 409, body = ErrorBody, description = "The person has no usable grant."),
        (status = 502, body = ErrorBody, description = "The server gave no list.")))]
pub async fn list_remote_tools(
    remote: Service<RemoteTools>,
    caller: Principal<CanRead>,
    id: PathId,
    uri: Uri,
) -> Reply {
    let (data, next_cursor) =
        remote.list(&caller, &id, query_value(&uri, "end_user_id"), query_optional_page(&uri)?).await?;
    listing(caller, move |_| Ok(Page { data, next_cursor })).await
}

/// Approve an MCP server's tools
///
/// Saves them as they were read, all or none; a stale digest is 409. One that was approved before keeps its name and its
/// other settings. Scope `agent:write`, and `call` too if the server is asked with a grant.
#[utoipa::path(post, path = "/v1/integrations/{integration_id}/remote-tools", tag = "Integrations", request_body = Approval,
    params(("end_user_id" = Option<String>, Query, description = "As in the body, which wins.")),
    responses((status = 200, body = inline(Page<ToolInfo>)),
        (status = 502, body = ErrorBody, description = "The server gave no list.")))]
pub async fn approve_remote_tools(
    remote: Service<RemoteTools>,
    caller: Principal<CanWrite>,
    id: PathId,
    uri: Uri,
    body: RequestBody,
) -> Reply {
    let mut approval: Approval = body.json().await?;
    approval.end_user_id = approval.end_user_id.or_else(|| query_value(&uri, "end_user_id"));
    let data = remote.approve(&caller, &id, approval).await?;
    let org = Arc::clone(&caller.org);
    org.lane.heavy(move || write_reply(&caller.org, StatusCode::OK, &Page { data, next_cursor: None })).await
}

//! The call log.

use http::{StatusCode, Uri};

use super::extract::{PathId, Service, query_number, query_page, query_value};
use super::reply::{Page, Reply, read_reply};
use crate::api::error::{ErrorBody, Rejection};
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanRead, Principal};
use crate::service::history::call_log::{CallLog, LogQuery, ToolCall};

/// A tool's recent calls
///
/// Newest first, from the last seven days, without arguments or answers. At volume this is a sample
/// that favours failures, so never count by it. 503 if the log is off. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools/{tool_id}/calls", tag = "Tools",
    params(("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<ToolCall>)),
        (status = 502, body = ErrorBody, description = "The store did not answer.")))]
pub async fn tool_calls(log: Service<CallLog>, caller: Principal<CanRead>, id: PathId, uri: Uri) -> Reply {
    let calls = log.newest(&caller, &id, query_number(&uri, "limit", 50, 100)?).await;
    read_reply(&caller.org, &Page { data: calls.map_err(|refusal| rejection(&log, refusal))?, next_cursor: None })
}

/// An organisation's recent calls
///
/// The same sample, over all its tools. 503 if the log is off. Scope `agent`.
#[utoipa::path(get, path = "/v1/log", tag = "Tools",
    params(("session_id" = Option<String>, Query), ("tool" = Option<String>, Query, description = "Its name or id."),
        ("outcome" = Option<String>, Query), ("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<ToolCall>)),
        (status = 502, body = ErrorBody, description = "The store did not answer.")))]
pub async fn list_log(log: Service<CallLog>, caller: Principal<CanRead>, uri: Uri) -> Reply {
    let (cursor, limit) = query_page(&uri)?;
    let [tool, session_id, outcome] = ["tool", "session_id", "outcome"].map(|name| query_value(&uri, name));
    let page = log.of_org(&caller, LogQuery { tool, session_id, outcome, cursor, limit }).await;
    let (data, next_cursor) = page.map_err(|refusal| rejection(&log, refusal))?;
    read_reply(&caller.org, &Page { data, next_cursor })
}

/// Here 503 means that the log is off, so a store that is down is 502.
fn rejection(log: &CallLog, refusal: Refusal) -> Rejection {
    match refusal.code {
        Code::StoreUnavailable if log.is_enabled() => Rejection(StatusCode::BAD_GATEWAY, refusal),
        _ => refusal.into(),
    }
}

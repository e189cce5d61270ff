//! `/v1/calls`.

use std::sync::Arc;

use http::{Request, StatusCode, Uri};
use hyper::body::Incoming;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::extract::{PathId, Runtime, Service, query_number, query_value};
use super::reply::{Page, Reply, read_reply, reply};
use crate::api::auth;
use crate::api::body::BodyReader;
use crate::api::error::{ErrorBody, json_response};
use crate::api::unread;
use crate::base::json;
use crate::infra::telemetry::traces;
use crate::model::call::{CallRef, CallRequest};
use crate::model::refusal::Refusal;
use crate::service::access::{Access, CanCall, Principal};
use crate::service::calls::lookup::CallLookup;
use crate::service::calls::pipeline::Calls;
use crate::service::calls::response::{CallResponse, CallResult, CallStatus, DeadJob, Queued};

/// Call a tool
///
/// Whatever the model should be told is a 200, failures included. Scope `call`.
#[utoipa::path(post, path = "/v1/calls", tag = "Calls", request_body = CallRequest,
    responses((status = 200, body = CallResult), (status = 202, body = Queued, description = "A background call is committed.")))]
pub async fn create_call(
    access: &Access,
    bodies: &BodyReader,
    calls: &Arc<Calls>,
    mut request: Box<Request<Incoming>>,
) -> Reply {
    let caller = auth::principal(access, request.headers())?;
    let trace_parent = traces::parent(request.headers());
    let (bytes, memory) = bodies.read(request.body_mut(), &caller.org.memory).await?;
    let received = Instant::now();
    // These two are dropped early, so that a call that waits for its endpoint does not hold them.
    drop(request);
    let call =
        caller.org.lane.sized(bytes.len(), move || json::decode::<CallRequest>(&bytes)?.parse(trace_parent)).await?;
    drop(memory);
    match calls.call(&caller, call, received).await? {
        CallResponse::Finished(finished) => {
            let size = finished.report.result.as_ref().map_or(0, |result| result.text().len()) + 256;
            Ok(json_response(StatusCode::OK, unread::owed(json::to_bytes(&finished, size), &caller.org.memory)))
        }
        CallResponse::Queued(queued) => reply(StatusCode::ACCEPTED, &queued),
    }
}

#[derive(Serialize, ToSchema)]
struct Cancelling<'a> {
    call_id: &'a str,
}

/// Read a call
///
/// Background and `at_most_once` calls from any replica, others only on their own. Scope `call`.
#[utoipa::path(get, path = "/v1/calls/{call_id}", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 200, body = CallStatus), (status = 409, body = ErrorBody, description = "Its result cannot be opened.")))]
pub async fn read_call(lookup: Service<CallLookup>, Runtime(caller): Runtime, id: PathId, uri: Uri) -> Reply {
    read_reply(&caller.org, &lookup.read(&caller, call_ref(id, &uri)?).await?)
}

/// Cancel a call
///
/// Holds for ten minutes, even before the call arrives. Once sent, only an `idempotent` call is aborted. Scope `call`.
#[utoipa::path(post, path = "/v1/calls/{call_id}/cancel", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 202, body = inline(Cancelling))))]
pub async fn cancel_call(lookup: Service<CallLookup>, Runtime(caller): Runtime, id: PathId, uri: Uri) -> Reply {
    let call = call_ref(id, &uri)?;
    lookup.cancel(&caller, &call).await?;
    reply(StatusCode::ACCEPTED, &Cancelling { call_id: &call.call_id })
}

/// List dead background calls
///
/// Newest first. Scope `call`.
#[utoipa::path(get, path = "/v1/calls", tag = "Calls",
    params(("state" = String, Query, pattern = "^dead$"), ("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<DeadJob>))))]
pub async fn list_dead_calls(lookup: Service<CallLookup>, caller: Principal<CanCall>, uri: Uri) -> Reply {
    if !query_value(&uri, "state").is_some_and(|state| state.trim().eq_ignore_ascii_case("dead")) {
        return Err(Refusal::invalid("state", "must be dead, the only state that is listed").into());
    }
    let (cursor, limit) = (query_value(&uri, "cursor"), query_number(&uri, "limit", 50, 100)?);
    let (data, next_cursor) = lookup.dead_jobs(&caller, cursor.as_deref(), limit).await?;
    read_reply(&caller.org, &Page { data, next_cursor })
}

/// Queue a dead background call again
///
/// 409 if it is not dead, or is `at_most_once` and may have been sent. Scope `call`.
#[utoipa::path(post, path = "/v1/calls/{call_id}/retry", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 202, body = Queued)))]
pub async fn retry_call(lookup: Service<CallLookup>, Runtime(caller): Runtime, id: PathId, uri: Uri) -> Reply {
    reply(StatusCode::ACCEPTED, &lookup.retry(&caller, call_ref(id, &uri)?).await?)
}

fn call_ref(PathId(call_id): PathId, uri: &Uri) -> Result<CallRef, Refusal> {
    CallRef::parse(call_id, query_value(uri, "session_id"))
}

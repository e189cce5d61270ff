//! `/v1/calls`.

use std::sync::Arc;

use axum::extract::{Request, State};
use bytes::Bytes;
use http::{StatusCode, Uri};
use hyper::body::Body;
use serde::Serialize;
use utoipa::ToSchema;

use super::body::{self, Page, Reply, json_response, reply};
use super::extract::{Access, CallAccess, CanCall, PathId, query_number, query_value};
use crate::base::clock;
use crate::base::json;
use crate::base::offload;
use crate::infra::telemetry::traces::TraceParent;
use crate::model::account::Scope;
use crate::model::refusal::Refusal;
use crate::service::calls::{self as call, CallInfo, CallRef, CallRequest, CallResult, Queued, Response, Status};
use crate::service::gateway::Worker;
use crate::service::jobs::dead;

/// Call a tool
///
/// Whatever the model should be told is a 200, failures included. Scope `call`.
#[utoipa::path(post, path = "/v1/calls", tag = "Calls", request_body = CallRequest,
    responses((status = 200, body = CallResult), (status = 202, body = Queued, description = "A background call is committed.")))]
pub async fn create_call(State(worker): State<Arc<Worker>>, request: Request) -> Reply {
    answer_call(&worker, Box::new(request)).await
}

pub async fn answer_call(worker: &Arc<Worker>, mut request: Box<Request<impl Body<Data = Bytes> + Unpin>>) -> Reply {
    let caller = worker.gateway.authorize(request.headers(), &[Scope::Call])?;
    let trace_parent = TraceParent::of(request.headers());
    let (bytes, memory) = body::read(&worker.gateway, request.body_mut()).await?;
    drop(request);
    let mut call = offload::sized(bytes.len(), move || json::decode::<CallRequest>(&bytes)?.parse()).await?;
    drop(memory);
    call.trace_parent = trace_parent;
    match call::run(worker, caller.org, call).await? {
        Response::Finished(finished) => Ok(json_response(StatusCode::OK, finished.to_json())),
        Response::Queued(queued) => reply(StatusCode::ACCEPTED, &queued),
    }
}

#[derive(Serialize, ToSchema)]
struct Cancelling<'a> {
    call_id: &'a str,
}

#[derive(Serialize, ToSchema)]
struct DeadCall<'a> {
    #[serde(flatten)]
    call: CallInfo<'a>,
    session_id: Option<&'a str>,
    tool_id: &'a str,
    #[schema(format = DateTime)]
    ended_at: String,
}

/// Read a call
///
/// Background and `at_most_once` calls from any replica, others only on their own. Scope `call`.
#[utoipa::path(get, path = "/v1/calls/{call_id}", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 200, body = CallInfo), (status = 409, body = super::error::ErrorBody, description = "Its result cannot be opened.")))]
pub async fn read_call(CallAccess { gateway, org }: CallAccess, id: PathId, uri: Uri) -> Reply {
    reply(StatusCode::OK, &call_ref(id, &uri)?.read(&gateway, &org).await?.view())
}

/// Cancel a call
///
/// Holds for ten minutes, even before the call arrives. Once sent, only an `idempotent` call is aborted. Scope `call`.
#[utoipa::path(post, path = "/v1/calls/{call_id}/cancel", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 202, body = inline(Cancelling))))]
pub async fn cancel_call(CallAccess { gateway, org }: CallAccess, id: PathId, uri: Uri) -> Reply {
    let call = call_ref(id, &uri)?;
    call.cancel(&gateway, &org).await?;
    reply(StatusCode::ACCEPTED, &Cancelling { call_id: &call.call_id })
}

/// List dead background calls
///
/// Newest first. Scope `call`.
#[utoipa::path(get, path = "/v1/calls", tag = "Calls",
    params(("state" = String, Query, pattern = "^dead$"), ("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<DeadCall>))))]
pub async fn list_dead_calls(Access { gateway, org, .. }: Access<CanCall>, uri: Uri) -> Reply {
    if !query_value(&uri, "state").is_some_and(|state| state.trim().eq_ignore_ascii_case("dead")) {
        return Err(Refusal::invalid("state", "must be dead, the only state that is listed").into());
    }
    let (jobs, next_cursor) =
        dead::page(&gateway, &org, query_value(&uri, "cursor"), query_number(&uri, "limit", 50, 100)?).await?;
    // One result that cannot be opened must not hide the other jobs.
    let status = |job: &crate::infra::store::calls::StoredCall| {
        Status::of(job.clone(), &gateway.keyring).or_else(|_| Status::of(job.without_result(), &gateway.keyring))
    };
    let statuses: Vec<_> = jobs.iter().map(status).collect::<Result<_, _>>()?;
    let data = jobs.iter().zip(&statuses).map(|(job, status)| DeadCall {
        call: status.view(),
        session_id: job.session_id.as_deref(),
        tool_id: &job.tool_id,
        ended_at: clock::rfc3339(job.changed_at),
    });
    reply(StatusCode::OK, &Page { data: data.collect(), next_cursor })
}

/// Queue a dead background call again
///
/// 409 if it is not dead, or is `at_most_once` and may have been sent. Scope `call`.
#[utoipa::path(post, path = "/v1/calls/{call_id}/retry", tag = "Calls", params(("session_id" = Option<String>, Query)),
    responses((status = 202, body = Queued)))]
pub async fn retry_call(CallAccess { gateway, org }: CallAccess, id: PathId, uri: Uri) -> Reply {
    reply(StatusCode::ACCEPTED, &dead::retry(&gateway, &org, call_ref(id, &uri)?).await?)
}

fn call_ref(PathId(call_id): PathId, uri: &Uri) -> Result<CallRef, Refusal> {
    CallRef::parse(call_id, query_value(uri, "session_id"))
}

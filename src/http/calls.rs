//! `/v1/calls`.

use std::sync::Arc;

use axum::extract::{Request, State};
use http::StatusCode;

use super::body::{self, Reply, json_response};
use crate::account::Scope;
use crate::call::{self, CallRequest, CallResult};
use crate::gateway::Worker;
use crate::{json, offload};

/// Call a tool
///
/// Whatever the model should be told is a 200, failures included. Scope `call`.
#[utoipa::path(post, path = "/v1/calls", tag = "Calls", request_body = CallRequest, responses((status = 200, body = CallResult)))]
pub async fn create_call(State(worker): State<Arc<Worker>>, request: Request) -> Reply {
    let caller = worker.gateway.authorize(request.headers(), &[Scope::Call])?;
    let (bytes, memory) = body::read(&worker.gateway, request.into_body()).await?;
    let call = offload::sized(bytes.len(), move || json::decode::<CallRequest>(&bytes)?.parse()).await?;
    drop(memory);
    let finished = call::run(&worker, caller.org, call).await?;
    Ok(json_response(StatusCode::OK, finished.to_json()))
}

//! `/v1/tools`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use http::{HeaderMap, StatusCode};

use super::body::{PathId, Reply, read_json, reply};
use crate::account::Scope;
use crate::control::{ToolInfo, tools};
use crate::gateway::Worker;

pub async fn create(State(worker): State<Arc<Worker>>, headers: HeaderMap, body: Body) -> Reply {
    let gateway = &worker.gateway;
    let caller = gateway.authorize(&headers, &[Scope::Write])?;
    reply(StatusCode::CREATED, &tools::create(gateway, &caller.org, read_json(gateway, body).await?).await?)
}

pub async fn read(State(worker): State<Arc<Worker>>, headers: HeaderMap, PathId(id): PathId) -> Reply {
    let caller = worker.gateway.authorize(&headers, &[Scope::Read])?;
    reply(StatusCode::OK, &ToolInfo::new(&worker.gateway, &caller.org, &tools::find(&caller.org, &id)?.record))
}

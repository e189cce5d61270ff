//! `/v1/agents/{agent_id}/warm`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::ToSchema;

use super::extract::{PathId, decode_optional};
use super::reply::{Reply, reply};
use crate::api::auth;
use crate::api::body::{BodyReader, hold_request};
use crate::model::id::RuntimeId;
use crate::service::access::Access;
use crate::service::warming::{Warmer, WarmingStarted};

#[derive(Clone)]
pub struct WarmState {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub warmer: Arc<Warmer>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WarmRequest {
    /// Whose tokens to get ready, for the tools that sign in as an end user.
    end_user_id: Option<String>,
}

/// Warm an agent's tools
///
/// Connects to their endpoints and fetches their tokens, on this replica and after it has answered. No tool is sent a
/// request. Scope `call`.
#[utoipa::path(post, path = "/v1/agents/{agent_id}/warm", tag = "Agents", request_body = Option<WarmRequest>,
    responses((status = 202, body = WarmingStarted)))]
pub async fn warm_agent(state: State<WarmState>, id: PathId, headers: HeaderMap, body: Body) -> Reply {
    let caller = auth::principal(&state.access, &headers)?;
    let (agent_id, org) = (id.runtime_id("agent_id")?, &caller.org);
    let (_request, (bytes, _body)) = (hold_request(&org.memory)?, state.bodies.read(body, &org.memory).await?);
    let WarmRequest { end_user_id } = org.lane.sized(bytes.len(), move || decode_optional(&bytes)).await?;
    let end_user_id = RuntimeId::optional("end_user_id", end_user_id)?;
    reply(StatusCode::ACCEPTED, &state.warmer.warm(&caller, agent_id, end_user_id)?)
}

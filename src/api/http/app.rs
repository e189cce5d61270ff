//! An app's token and its socket.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{State, WebSocketUpgrade};
use http::{StatusCode, Uri};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::{Reply, reply};
use super::extract::{CallAccess, PathId, query_value};
use crate::base::clock;
use crate::dispatch::app::{self, token::Grant};
use crate::model::refusal::{Code, Refusal};
use crate::service::gateway::Worker;

#[derive(Serialize, ToSchema)]
struct AppToken {
    /// Good for `GET /v1/app?token=…`, this session's WebSocket, and for nothing else.
    token: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Make a token for a session's app
///
/// Hand it to the person's app, which answers app tools over a WebSocket. Scope `call`.
#[utoipa::path(post, path = "/v1/sessions/{session_id}/app-token", tag = "Calls", responses((status = 201, body = AppToken)))]
pub async fn create_app_token(CallAccess { gateway, org }: CallAccess, id: PathId) -> Reply {
    let grant = Grant::new(&org, id.runtime_id("session_id")?, gateway.config.app.token_ttl_minutes.get());
    let token = grant.to_token(&gateway.token_keyring).map_err(Refusal::from)?;
    reply(StatusCode::CREATED, &AppToken { token, expires_at: clock::rfc3339(grant.expires_at) })
}

pub async fn open_socket(
    State(worker): State<Arc<Worker>>,
    uri: Uri,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply {
    let gateway = Arc::clone(&worker.gateway);
    let unauthorized = || Refusal::new(Code::Unauthorized, "The app token is missing, not valid or expired.");
    let grant = query_value(&uri, "token").and_then(|token| Grant::from_token(&token, &gateway.token_keyring));
    let grant = grant.ok_or_else(unauthorized)?;
    let org = gateway.catalog.org(&grant.org_id).filter(|org| grant.is_for(org)).ok_or_else(unauthorized)?;
    org.check_standing()?;
    let upgrade = upgrade.map_err(|_| Refusal::new(Code::Validation, "This route is a WebSocket over HTTP/1.1."))?;
    let slot = org.app_sockets.take(1);
    let slot =
        slot.ok_or_else(|| Refusal::rate_limited("org_sockets", org.app_sockets.limit(), Duration::from_secs(1)))?;

    let max_bytes = gateway.config.limits.response_max_bytes;
    let (opened, socket) = tokio::sync::oneshot::channel();
    let upgrade = upgrade.read_buffer_size(4096).max_message_size(max_bytes).max_frame_size(max_bytes);
    let (session_taken, may_open) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let socket = async {
            session_taken.send(()).ok()?;
            socket.await.ok()
        };
        app::serve(socket, &gateway, &org, &grant.session_id).await;
        drop(slot);
    });
    may_open.await.map_err(|_| Refusal::internal())?;
    Ok(upgrade.on_upgrade(async |socket| drop(opened.send(socket))))
}

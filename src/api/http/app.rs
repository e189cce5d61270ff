//! An app's token and its socket.

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use http::{StatusCode, Uri};
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{PathId, Runtime, Service, query_value};
use super::reply::{Reply, reply};
use crate::base::clock;
use crate::model::refusal::{Code, Refusal};
use crate::service::app_sessions::AppSessions;

#[derive(Serialize, ToSchema)]
#[schema(as = AppToken)]
struct IssuedToken {
    /// Good for `GET /v1/app?token=…`, this session's WebSocket, and for nothing else.
    token: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Make a token for a session's app
///
/// Hand it to the person's app, which answers app tools over a WebSocket. Scope `call`.
#[utoipa::path(post, path = "/v1/sessions/{session_id}/app-token", tag = "Calls", responses((status = 201, body = IssuedToken)))]
pub async fn create_app_token(sessions: Service<AppSessions>, Runtime(caller): Runtime, id: PathId) -> Reply {
    let (token, expires_at) = sessions.issue_token(&caller, id.runtime_id("session_id")?)?;
    reply(StatusCode::CREATED, &IssuedToken { token, expires_at: clock::rfc3339(expires_at) })
}

pub async fn open_socket(
    sessions: Service<AppSessions>,
    uri: Uri,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply {
    let session = sessions.authorize(&query_value(&uri, "token").unwrap_or_default())?;
    let upgrade = upgrade.map_err(|_| Refusal::new(Code::Validation, "This route is a WebSocket over HTTP/1.1."))?;
    let max_bytes = sessions.apps.max_frame_bytes;
    let upgrade = upgrade.read_buffer_size(4096).max_message_size(max_bytes).max_frame_size(max_bytes);

    // The handshake is answered only once calls can find the session.
    let (session_taken, may_open) = tokio::sync::oneshot::channel();
    let (opened, socket) = tokio::sync::oneshot::channel();
    sessions.serve(session, async {
        session_taken.send(()).ok()?;
        socket.await.ok()
    })?;
    may_open.await.map_err(|_| Refusal::internal())?;
    Ok(upgrade.on_upgrade(async |socket| drop(opened.send(socket))))
}

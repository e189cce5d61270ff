//! An app's token and its socket.

use axum::body::Body;
use axum::extract::Request;
use http::StatusCode;
use serde::Serialize;
use tungstenite::handshake::server::create_response_with_body;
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

pub async fn open_socket(sessions: Service<AppSessions>, mut request: Request) -> Reply {
    let session = sessions.authorize(&query_value(request.uri(), "token").unwrap_or_default())?;
    let accepted = create_response_with_body(&request, Body::empty)
        .map_err(|_| Refusal::new(Code::Validation, "This route is a WebSocket over HTTP/1.1."))?;

    // The handshake is answered only once calls can find the session.
    let ((session_taken, may_open), upgrade) = (tokio::sync::oneshot::channel(), hyper::upgrade::on(&mut request));
    sessions.serve(session, async {
        session_taken.send(()).ok()?;
        upgrade.await.ok()
    })?;
    may_open.await.map_err(|_| Refusal::internal())?;
    Ok(accepted)
}

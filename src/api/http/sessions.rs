//! `/v1/console-links` and `/v1/console-sessions`.

use axum::extract::State;
use http::{HeaderMap, StatusCode, Uri};

use super::extract::{RequestBody, Service};
use super::reply::{Reply, no_content, reply};
use crate::api::origin::PublicOrigin;
use crate::service::access::{AnyKey, CanWrite, Principal};
use crate::service::sessions::{ConsoleLink, NewLink, Sessions};

/// Make a sign-in link
///
/// It opens the console for this organisation, once, within ten minutes. Any key, for the scopes that it has.
#[utoipa::path(post, path = "/v1/console-links", tag = "Console", request_body = NewLink,
    responses((status = 201, body = ConsoleLink)))]
pub async fn create_console_link(
    sessions: Service<Sessions>,
    State(origin): State<PublicOrigin>,
    caller: Principal<AnyKey>,
    (uri, headers): (Uri, HeaderMap),
    body: RequestBody,
) -> Reply {
    reply(StatusCode::CREATED, &sessions.create_link(&caller, &origin.of(&uri, &headers)?, body.json().await?).await?)
}

/// End an organisation's console sessions
///
/// On every replica at once, with its unspent links. Scope `agent:write`.
#[utoipa::path(delete, path = "/v1/console-sessions", tag = "Console", responses((status = 204)))]
pub async fn end_console_sessions(sessions: Service<Sessions>, caller: Principal<CanWrite>) -> Reply {
    sessions.end_all(&caller).await?;
    no_content()
}

//! The MCP door: an agent's tools over Streamable HTTP, with no state for a session. rmcp stays inside this module.

mod cancels;
mod encode;
mod headers;
mod listing;
mod message;
mod meta;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use tokio::time::Instant;

pub use self::cancels::Cancels;
use self::cancels::RequestKey;
use self::encode::json_rpc_error;
use self::headers::CallHeaders;
use self::message::{Message, Method};
use self::server::{CallParts, McpRequest, McpServer};
use super::body::{BodyReader, hold_request};
use super::error::Rejection;
use super::http::PathId;
use super::{auth, unread};
use crate::infra::config::WebOrigin;
use crate::model::refusal::Code;
use crate::service::access::Access;
use crate::service::calls::pipeline::Calls;

pub struct McpDoor {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub calls: Arc<Calls>,
    pub cancels: Arc<Cancels>,
    pub allowed_origins: Vec<WebOrigin>,
}

pub async fn serve(State(door): State<Arc<McpDoor>>, agent_id: PathId, request: Request) -> Response {
    answer(&door, agent_id, request).await.unwrap_or_else(|Rejection(status, refusal)| {
        let challenge = (refusal.code == Code::Unauthorized).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({"jsonrpc": "2.0", "id": null, "error": json_rpc_error(refusal)});
        (status, challenge, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
    })
}

async fn answer(door: &McpDoor, agent_id: PathId, request: Request) -> Result<Response, Rejection> {
    let (mut head, body) = request.into_parts();
    headers::check_origin(&head.headers, &door.allowed_origins)?;
    let caller = auth::principal(&door.access, &head.headers)?;
    let org = Arc::clone(&caller.org);
    let (_request, (bytes, _body)) = (hold_request(&org.memory)?, door.bodies.read(body, &org.memory).await?);
    let received = Instant::now();
    let Message { rest, method, arguments, meta } = org.lane.sized(bytes.len(), move || Message::parse(&bytes)).await?;
    let context = Arc::new(McpRequest {
        agent_id: agent_id.runtime_id("agent_id")?,
        call_parts: Mutex::new(Some(CallParts { headers: CallHeaders::parse(&head.headers)?, meta, arguments })),
        received,
        listed: AtomicBool::new(false),
        caller,
        calls: Arc::clone(&door.calls),
    });
    let key = match &method {
        Method::Call(id) | Method::Cancel(id) => RequestKey::of(org.serial, &head.headers, id),
        Method::Initialize | Method::Other => None,
    };
    head.headers.remove(CONTENT_LENGTH);
    headers::accept_json_alone(&mut head.headers);
    let serving = serve_with_rmcp(Arc::clone(&context), Request::from_parts(head, Body::from(rest)));
    let mut response = match (&method, key) {
        (Method::Call(_), Some(key)) => door.cancels.unless_cancelled(key, serving).await.unwrap_or_else(no_response),
        _ => serving.await,
    };
    match (method, key) {
        _ if !response.status().is_success() => {}
        (Method::Initialize, _) => cancels::issue_session_id(response.headers_mut()),
        (Method::Cancel(_), Some(key)) => door.cancels.cancel(key),
        _ => {}
    }
    let (head, body) = response.into_parts();
    let body = match context.listed.load(Relaxed) {
        true => listing::fill(body, org, context.agent_id.clone()).await?,
        false => unread::owed_body(body, &org.memory),
    };
    Ok(Response::from_parts(head, body))
}

async fn serve_with_rmcp(context: Arc<McpRequest>, request: Request) -> Response {
    // The check of the host guards servers without keys against DNS rebinding. A page cannot borrow our key.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(McpServer(Arc::clone(&context))), sessions, config);
    service.handle(request).await.into_response()
}

/// MCP wants no response to a cancelled request, and an event stream is the only reply that can hold none.
fn no_response() -> Response {
    [(CONTENT_TYPE, "text/event-stream")].into_response()
}

//! The MCP door: an agent's tools over Streamable HTTP, without sessions. rmcp stays inside this module.

mod listing;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use tokio::time::Instant;

use self::server::{McpRequest, McpServer, json_rpc_error};
use super::body::{BodyReader, hold_request};
use super::error::Rejection;
use super::http::PathId;
use super::{auth, unread};
use crate::base::json::{DecodeError, Document, Kind, Node, Raw};
use crate::infra::telemetry::traces;
use crate::model::call;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::Access;
use crate::service::calls::pipeline::Calls;

/// rmcp reads what is left of a message on the worker, and reads it many times over.
const MAX_MESSAGE_BYTES: usize = 128 << 10;
const MAX_MESSAGE_NODES: usize = 1000;

pub struct McpDoor {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub calls: Arc<Calls>,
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
    let caller = auth::principal(&door.access, &head.headers)?;
    let org = Arc::clone(&caller.org);
    let (_request, (bytes, _body)) = (hold_request(&org.memory)?, door.bodies.read(body, &org.memory).await?);
    let received = Instant::now();
    let (message, arguments) = org.lane.sized(bytes.len(), move || lift_arguments(&bytes)).await?;
    let id = |name| RuntimeId::optional(name, Some(header(&head.headers, name)?));
    let context = Arc::new(McpRequest {
        agent_id: agent_id.runtime_id("agent_id")?,
        session_id: id("Toolgate-Session")?,
        end_user_id: id("Toolgate-End-User")?,
        variables: call::variables_from_text("Toolgate-Variables", &header(&head.headers, "Toolgate-Variables")?)?,
        trace_parent: traces::parent(&head.headers),
        arguments,
        received,
        listed: AtomicBool::new(false),
        caller,
        calls: Arc::clone(&door.calls),
    });
    // The host and origin checks guard servers without keys against DNS rebinding. A page cannot borrow our key.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let shared = Arc::clone(&context);
    let service = StreamableHttpService::new(move || Ok(McpServer(Arc::clone(&shared))), sessions, config);
    head.headers.remove(CONTENT_LENGTH);
    let (head, body) =
        service.handle(Request::from_parts(head, Body::from(message))).await.into_response().into_parts();
    let body = match context.listed.load(Relaxed) {
        true => listing::fill(body, org, context.agent_id.clone()).await?,
        false => unread::owed_body(body, &org.memory),
    };
    Ok(Response::from_parts(head, body))
}

/// Takes a call's arguments out of the message, because rmcp would round their numbers and drop repeated keys.
fn lift_arguments(bytes: &[u8]) -> Result<(String, Option<Raw>), Refusal> {
    let document = Document::parse(bytes).map_err(DecodeError::from)?;
    let message = document.root();
    let arguments = message.get("params").and_then(|params| params.get("arguments"));
    let rest = arguments.map_or_else(|| message.text().to_owned(), |arguments| message.text_replacing(arguments, "{}"));
    if rest.len() > MAX_MESSAGE_BYTES
        || message.node_count() - arguments.map_or(0, Node::node_count) > MAX_MESSAGE_NODES
    {
        let limits = format!("{MAX_MESSAGE_BYTES} bytes and {MAX_MESSAGE_NODES} keys and values");
        return Err(Refusal::new(
            Code::TooLarge,
            format!("Apart from its arguments, a message holds at most {limits}."),
        ));
    }
    Ok((rest, arguments.filter(|arguments| arguments.kind() != Kind::Null).map(Raw::from)))
}

fn header(headers: &HeaderMap, name: &str) -> Result<String, Refusal> {
    let mut values = headers.get_all(name).iter();
    let text =
        values.next().map_or(Ok(""), |value| str::from_utf8(value.as_bytes())).ok().filter(|_| values.next().is_none());
    text.map(str::to_owned).ok_or_else(|| Refusal::invalid(name, "must be sent once, in UTF-8"))
}

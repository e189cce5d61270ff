//! The MCP door: an agent's tools over Streamable HTTP, with no state for a session. rmcp stays inside this module.
//!
//! The door makes every call and writes its result. rmcp answers the other methods, and judges a call whose form is not
//! [the usual one](usual).

mod call;
mod cancels;
mod client;
mod encode;
mod headers;
mod listing;
mod message;
mod meta;
mod server;
mod usual;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{Request, StatusCode};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use prometheus::IntCounter;
use tokio::time::Instant;

use self::call::CallParts;
pub use self::cancels::Cancels;
use self::cancels::RequestKey;
use self::headers::CallHeaders;
use self::message::{Form, Message, Method};
use self::server::Judged;
use self::usual::Declared;
use super::body::{BodyReader, hold_request};
use super::error::{self, Rejection};
use super::{auth, unread};
use crate::infra::config::WebOrigin;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::id::RuntimeId;
use crate::model::refusal::Code;
use crate::service::access::Access;
use crate::service::calls::pipeline::Calls;

pub const ROUTE: &str = "/v1/agents/{agent_id}/mcp";

pub struct McpDoor {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub calls: Arc<Calls>,
    pub cancels: Arc<Cancels>,
    pub allowed_origins: Vec<WebOrigin>,
    pub answered: IntCounter,
}

pub fn is_mcp(request: &Request<Incoming>) -> bool {
    agent_in(request.uri().path()).is_some()
}

impl McpDoor {
    pub async fn serve(&self, request: Box<Request<Incoming>>) -> Response {
        let response = match *request.method() {
            http::Method::POST => self.answer(request).await.unwrap_or_else(rejected),
            _ => ([(ALLOW, "POST")], error::unknown_method().await).into_response(),
        };
        match response.status() {
            StatusCode::OK => self.answered.inc(),
            status => METRICS.requests(ROUTE, status).inc(),
        }
        response
    }

    async fn answer(&self, mut request: Box<Request<Incoming>>) -> Result<Response, Rejection> {
        headers::check_origin(request.headers(), &self.allowed_origins)?;
        let caller = auth::principal(&self.access, request.headers())?;
        let org = &caller.org;
        let (_request, (bytes, _body)) =
            (hold_request(&org.memory)?, self.bodies.read(request.body_mut(), &org.memory).await?);
        let (received, declared) = (Instant::now(), Declared::in_headers(request.headers()));
        let Message { form, method, arguments, meta } =
            org.lane.sized(bytes.len(), move || Message::parse(&bytes, declared)).await?;
        let agent_id = percent_decode_str(agent_in(request.uri().path()).unwrap_or_default()).decode_utf8_lossy();
        let agent_id = RuntimeId::parse("agent_id", agent_id.into_owned())?;
        let headers = CallHeaders::parse(request.headers())?;
        let key = match &method {
            Method::Call(id) | Method::Cancel(id) => RequestKey::of(org.serial, request.headers(), id),
            Method::Initialize | Method::Other => None,
        };
        let judged = match form {
            Form::UsualCall(call) => {
                drop(request);
                Judged::Call(call)
            }
            Form::Other(rest) => Box::pin(server::judge(request, rest)).await,
        };
        match judged {
            Judged::Call(call) => {
                let parts = CallParts { agent_id, headers, meta, arguments, received };
                let calling = std::pin::pin!(call.run(&self.calls, &caller, parts));
                Ok(self.cancels.unless_cancelled(key, calling).await.unwrap_or_else(no_response))
            }
            Judged::EmptyList(response) => Ok(Box::pin(listing::fill(response, Arc::clone(org), agent_id)).await?),
            Judged::Answered(mut response) => {
                match (method, key) {
                    _ if !response.status().is_success() => {}
                    (Method::Initialize, _) => cancels::issue_session_id(response.headers_mut()),
                    (Method::Cancel(_), Some(key)) => self.cancels.cancel(key),
                    _ => {}
                }
                Ok(response.map(|body| unread::owed_body(body, &org.memory)))
            }
        }
    }
}

/// As it is written in the path.
fn agent_in(path: &str) -> Option<&str> {
    path.strip_suffix("/mcp")?.strip_prefix("/v1/agents/").filter(|id| !id.contains('/'))
}

fn rejected(Rejection(status, refusal): Rejection) -> Response {
    let challenge = (refusal.code == Code::Unauthorized).then_some([(WWW_AUTHENTICATE, "Bearer")]);
    (challenge, error::json_response(status, encode::error(None, encode::json_rpc_error(refusal)))).into_response()
}

/// MCP wants no response to a cancelled request, and an event stream is the only reply that can hold none.
fn no_response() -> Response {
    [(CONTENT_TYPE, "text/event-stream")].into_response()
}

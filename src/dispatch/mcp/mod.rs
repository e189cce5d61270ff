//! The transport of remote MCP tools, over Streamable HTTP.
//!
//! On a warm [`session`] a call is one request. [`rpc`] sends it and finds its response, and [`server`] signs it in.

mod cancel;
pub mod discovery;
mod listing;
pub mod message;
pub mod param_headers;
mod rpc;
mod server;
mod session;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderMap;

pub use self::listing::list_tools;
use self::message::{Params, Request, Session, Verdict};
use self::param_headers::ParamHeaders;
use self::rpc::{Conversation, Response};
pub use self::server::{METHOD, NAME, PROTOCOL_VERSION, SESSION_ID, Server};
use super::answer::Answer;
use super::http::Exchange;
use super::preview::RequestPreview;
use crate::base::json::Raw;
use crate::base::offload::{INLINE_BYTES, Lane};
use crate::infra::egress::Origin;
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;
use crate::model::tool::{Delivery, RemoteTool};

/// How often a server may answer that it is not done, and have the call continued.
const MAX_ROUNDS: usize = 10;

/// Calls one tool of a server.
pub struct RemoteCaller {
    server: Arc<Server>,
    remote_name: String,
    param_headers: ParamHeaders,
}

impl RemoteCaller {
    pub fn new(server: &Arc<Server>, tool: &RemoteTool, parameters: &Raw) -> Result<Self, Refusal> {
        let param_headers = ParamHeaders::of(parameters.document().root())?;
        Ok(Self { server: Arc::clone(server), remote_name: tool.remote_name.clone(), param_headers })
    }

    pub(super) async fn call(
        self: &Arc<Self>,
        exchange: &mut Exchange<'_>,
        tenant: &Arc<Tenant>,
        call: &Invocation,
    ) -> Answer {
        let body_bytes = call.arguments.text().len();
        let Ok(_memory) = (body_bytes > INLINE_BYTES).then(|| exchange.limits.memory.another(body_bytes)).transpose()
        else {
            return Failure::no_memory_for_request().into();
        };
        let headers = match self.headers_of(&tenant.lane, &call.arguments).await {
            Ok(headers) => headers,
            Err(clause) => return Failure::invalid_arguments(clause).into(),
        };
        let is_safe = exchange.delivery == Delivery::Idempotent;
        let (mut conversation, mut state) = (Conversation { server: &self.server, tenant, exchange }, None);
        for _ in 0..MAX_ROUNDS {
            let request = Request { is_safe, ..self.request(&call.arguments, state.as_ref(), &headers) };
            let Response { answer, verdict, .. } = match session::ask(&mut conversation, &request).await {
                Ok(response) => response,
                Err(report) if state.is_some() => return Answer::Final(report.in_doubt()),
                Err(report) => return Answer::Final(report),
            };
            match verdict {
                Some(Verdict::Result | Verdict::Error { .. }) => return Answer::Mcp(answer),
                Some(Verdict::DeepResult) => {
                    let clause = "The tool ran, but its answer is nested too deeply to be read";
                    return Failure::new(Outcome::BadResponse, Reach::Answered, clause).into();
                }
                Some(Verdict::Continue(next)) => state = Some(next),
                Some(Verdict::NeedsInput) => {
                    return unfinished(
                        "asked for input, such as a person's or a model's, which the gateway cannot give",
                    );
                }
                None => return Answer::Http(answer),
            }
        }
        unfinished(&format!("had not finished after {MAX_ROUNDS} requests"))
    }

    pub(super) fn origin(&self) -> &Arc<Origin> {
        self.server.origin()
    }

    /// The headers that repeat parts of a call. The error is a clause for the model.
    pub(super) async fn headers_of(self: &Arc<Self>, lane: &Lane, arguments: &Raw) -> Result<HeaderMap, String> {
        if self.param_headers.is_empty() {
            return Ok(HeaderMap::new());
        }
        let (this, arguments) = (Arc::clone(self), arguments.clone());
        lane.sized(arguments.text().len() * self.param_headers.len(), move || this.param_headers.fill(&arguments)).await
    }

    pub(super) fn preview(&self, arguments: &Raw) -> Result<(RequestPreview, &Arc<Origin>), String> {
        let headers = self.param_headers.fill(arguments)?;
        let session = if self.server.needs_handshake.load(Relaxed) { Session::SAMPLE } else { Session::STATELESS };
        Ok(self.server.preview(&session, &self.request(arguments, None, &headers)))
    }

    fn request<'a>(
        &'a self,
        arguments: &'a Raw,
        request_state: Option<&'a Raw>,
        headers: &'a HeaderMap,
    ) -> Request<'a> {
        let params =
            Params { name: Some(&self.remote_name), arguments: Some(arguments), request_state, ..Params::default() };
        Request { headers: Some(headers), ..Request::new("tools/call", params) }
    }
}

fn unfinished(how: &str) -> Answer {
    Failure::new(Outcome::ToolError, Reach::MaybeDelivered, format_args!("The MCP server {how}")).into()
}

//! Has rmcp judge a message. It answers those that need nothing of Toolgate, and hands the others back to the door.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, CONTENT_LENGTH};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use parking_lot::Mutex;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::call::{PersonsReply, ToolCall};
use super::client::Client;
use super::encode::CONFIRM;
use super::headers::accepts_json;
use crate::base::json::Raw;

pub enum Judged {
    Answered(Response),
    /// The answer to `tools/list`, without its tools.
    EmptyList(Response),
    Call(ToolCall),
}

/// It only notes what it is asked for.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<Option<Asked>>>);

enum Asked {
    List,
    Call(ToolCall),
}

/// `message` takes the place of the request's body, which has been read.
pub async fn judge(request: Box<Request<Incoming>>, message: String) -> Judged {
    let mut request = request.map(|_| Body::from(message));
    request.headers_mut().remove(CONTENT_LENGTH);
    if accepts_json(request.headers()) {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    }
    // The check of the host guards servers without keys against DNS rebinding. A page cannot borrow our key.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let (server, sessions) = (Server::default(), Arc::new(NeverSessionManager::default()));
    let asked = Arc::clone(&server.0);
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    let response = service.handle(request).await.into_response();
    match asked.lock().take() {
        None => Judged::Answered(response),
        Some(Asked::List) => Judged::EmptyList(response),
        Some(Asked::Call(call)) => Judged::Call(call),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("toolgate", crate::VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        *self.0.lock() = Some(Asked::List);
        Ok(ListToolsResult::with_all_items(Vec::new()).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let client = match context.protocol_version().is_none_or(|revision| revision.has_initialize()) {
            true => Client::Before2026,
            false => Client::since_2026(context.client_capabilities().unwrap_or_default()),
        };
        let token = request.request_state.filter(|_| client.can_ask());
        let reply = match request.input_responses.as_ref().and_then(|responses| responses.get(CONFIRM)) {
            Some(response) if response["action"] == "accept" => {
                token.map_or(PersonsReply::None, PersonsReply::Accepted)
            }
            Some(_) => PersonsReply::Declined,
            None => PersonsReply::None,
        };
        let call = ToolCall { id: Raw::of(&context.id), tool: request.name.into_owned(), client, reply };
        *self.0.lock() = Some(Asked::Call(call));
        Ok(CallToolResult::success(Vec::new()).into())
    }
}

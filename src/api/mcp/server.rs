//! What an MCP client can ask of one agent's tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::time::Instant;

use super::encode::{self, CONFIRM, json_rpc_error};
use super::headers::CallHeaders;
use super::meta::Meta;
use crate::base::json::Raw;
use crate::model::call::CallRequest;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::service::access::{CanCall, Principal};
use crate::service::calls::confirm;
use crate::service::calls::pipeline::Calls;
use crate::service::calls::response::{CallResponse, Finished};

/// What one HTTP request brought beside the message that rmcp reads.
pub struct McpRequest {
    pub calls: Arc<Calls>,
    pub caller: Principal<CanCall>,
    pub agent_id: RuntimeId,
    /// A request holds one message, so this is taken at most once.
    pub call_parts: Mutex<Option<CallParts>>,
    pub received: Instant,
    /// Set if the answer is a list of tools, which the door then fills in.
    pub listed: AtomicBool,
}

pub struct CallParts {
    pub headers: CallHeaders,
    pub meta: Result<Meta, Refusal>,
    pub arguments: Option<Raw>,
}

pub struct McpServer(pub Arc<McpRequest>);

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("toolgate", crate::VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.0.listed.store(true, Relaxed);
        Ok(ListToolsResult::with_all_items(Vec::new()).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        client: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let is_since_2026 =
            client.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        // A client that names neither mode of elicitation takes forms.
        let elicitation = client.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let can_ask = is_since_2026 && elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let confirmation_token = match request.input_responses.as_ref().and_then(|responses| responses.get(CONFIRM)) {
            Some(response) if response["action"] == "accept" => request.request_state.filter(|_| can_ask),
            Some(_) => {
                let declined = ContentBlock::text("The person did not confirm this call, so nothing was sent.");
                return Ok(CallToolResult::error(vec![declined]).into());
            }
            None => None,
        };
        if confirmation_token.as_deref().is_some_and(|token| !confirm::has_the_form_of_a_token(token)) {
            return Err(json_rpc_error(Refusal::invalid("requestState", "is not one that this server gave out")));
        }
        let calling = self.0.call(request.name.to_string(), confirmation_token);
        let finished = client.ct.run_until_cancelled(calling).await;
        let finished =
            finished.ok_or_else(|| ErrorData::internal_error("The client hung up.", None))?.map_err(json_rpc_error)?;
        match finished.question {
            None => Ok(encode::tool_result(&finished).into()),
            Some(question) if can_ask => Ok(encode::elicitation(*question).into()),
            Some(question) => Err(encode::cannot_ask(*question, is_since_2026)),
        }
    }
}

impl McpRequest {
    async fn call(&self, tool: String, confirmation_token: Option<String>) -> Result<Finished, Refusal> {
        let CallParts { headers, meta, arguments } = self.call_parts.lock().take().ok_or_else(Refusal::internal)?;
        let meta = meta?;
        let size =
            arguments.iter().chain(&meta.variables).map(|json| json.text().len()).sum::<usize>() + headers.size();
        let agent_id = Some(self.agent_id.to_string());
        let request = CallRequest { tool, arguments, agent_id, confirmation_token, ..CallRequest::default() };
        let call = self.caller.org.lane.sized(size, || headers.into_call(meta, request)).await?;
        match self.calls.call(&self.caller, call, self.received).await? {
            CallResponse::Finished(finished) => Ok(finished),
            CallResponse::Queued(_) => unreachable!("this door never sets `background`"),
        }
    }
}

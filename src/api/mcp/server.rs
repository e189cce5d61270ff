//! What an MCP client can ask of one agent's tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode, Implementation,
    InputRequiredResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::base::json::{self, Raw};
use crate::model::call::{CallRequest, TraceParent};
use crate::model::id::RuntimeId;
use crate::model::refusal::{Cause, Code, Refusal};
use crate::service::access::{CanCall, Principal};
use crate::service::calls::pipeline::Calls;
use crate::service::calls::response::{CallResponse, CallResult, Finished};

const CONFIRM: &str = "confirm";

/// What one HTTP request brought beside its JSON-RPC message.
pub struct McpRequest {
    pub calls: Arc<Calls>,
    pub caller: Principal<CanCall>,
    pub agent_id: RuntimeId,
    pub session_id: Option<RuntimeId>,
    pub end_user_id: Option<RuntimeId>,
    pub variables: Option<Raw>,
    pub arguments: Option<Raw>,
    pub trace_parent: Option<Box<TraceParent>>,
    pub received: Instant,
    /// Set if the answer is a list of tools, which the door then fills in.
    pub listed: AtomicBool,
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
        let can_confirm =
            client.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
                && client.client_capabilities().is_some_and(|capabilities| capabilities.elicitation.is_some());
        let confirmation_token = match request.input_responses.as_ref().and_then(|responses| responses.get(CONFIRM)) {
            Some(response) if response["action"] == "accept" => request.request_state.filter(|_| can_confirm),
            Some(_) => {
                let declined = ContentBlock::text("The person did not confirm this call, so nothing was sent.");
                return Ok(CallToolResult::error(vec![declined]).into());
            }
            None => None,
        };
        let calling = self.0.call(request.name.to_string(), confirmation_token);
        let finished = client.ct.run_until_cancelled(calling).await;
        let finished =
            finished.ok_or_else(|| ErrorData::internal_error("The client hung up.", None))?.map_err(json_rpc_error)?;
        match finished.confirmation_token {
            None => Ok(tool_result(&finished).into()),
            Some(token) if can_confirm => Ok(self.0.ask(&request.name, token).into()),
            Some(_) => Err(ErrorData::invalid_request(
                "This tool runs only after the person confirms it, which needs an MCP client of revision 2026-07-28 \
                 with elicitation. Nothing was sent.",
                Some(json!({"code": "needs_confirmation"})),
            )),
        }
    }
}

impl McpRequest {
    async fn call(&self, tool: String, confirmation_token: Option<String>) -> Result<Finished, Refusal> {
        let text = |id: Option<&RuntimeId>| id.map(|id| id.to_string());
        let request = CallRequest {
            tool,
            arguments: self.arguments.clone(),
            agent_id: text(Some(&self.agent_id)),
            session_id: text(self.session_id.as_ref()),
            end_user_id: text(self.end_user_id.as_ref()),
            variables: self.variables.clone(),
            confirmation_token,
            ..CallRequest::default()
        };
        let size = self.arguments.iter().chain(&self.variables).map(|json| json.text().len()).sum();
        let trace_parent = self.trace_parent.clone();
        let call = self.caller.org.lane.sized(size, || request.parse(trace_parent)).await?;
        match self.calls.call(&self.caller, call, self.received).await? {
            CallResponse::Finished(finished) => Ok(finished),
            CallResponse::Queued(_) => unreachable!("this door never sets `background`"),
        }
    }

    fn ask(&self, tool: &str, token: String) -> InputRequiredResult {
        let message =
            format!("Run the tool {tool} with these arguments? {}", self.arguments.as_ref().map_or("{}", Raw::text));
        let form = json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}});
        InputRequiredResult::new(
            Some(ours(json!({CONFIRM: {"method": "elicitation/create", "params": form}}))),
            Some(token),
        )
    }
}

/// The result is text, since structured content would lose a large number's digits.
fn tool_result(finished: &Finished) -> CallToolResult {
    let view = finished.view();
    let result =
        view.result.map(|result| result.document().root().as_str().unwrap_or(result.text().into()).into_owned());
    let mut answer = match &view.error {
        None => CallToolResult::success(vec![ContentBlock::text(result.unwrap_or_else(|| "null".into()))]),
        Some(error) => {
            let text = result.map_or_else(|| error.clone(), |result| format!("{error}\n{result}"));
            CallToolResult::error(vec![ContentBlock::text(text)])
        }
    };
    answer.content.extend(view.notice.map(ContentBlock::text));
    let mut fields =
        rmcp::model::object(json::to_value(Raw::of(&CallResult { result: None, ..view }).document().root()));
    fields.shift_remove("result");
    answer.meta = Some(ours(json!({"toolgate/call": fields})));
    answer
}

pub fn json_rpc_error(refusal: Refusal) -> ErrorData {
    let code = match (refusal.code, refusal.code.cause()) {
        (Code::MalformedJson, _) => ErrorCode::PARSE_ERROR,
        (Code::Validation, _) => ErrorCode::INVALID_PARAMS,
        (_, Cause::Request | Cause::Account) => ErrorCode::INVALID_REQUEST,
        (_, Cause::Busy | Cause::Service) => ErrorCode::INTERNAL_ERROR,
    };
    let data = json!({"code": refusal.code, "cause": refusal.code.cause(), "field": refusal.field});
    ErrorData::new(code, refusal.message, Some(data))
}

fn ours<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("written here in the protocol's shape")
}

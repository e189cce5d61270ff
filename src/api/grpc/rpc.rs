//! The methods of `toolgate.v1.Gateway`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::proto;
use crate::base::offload;
use crate::infra::telemetry::traces::TraceParent;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::tool::export::Format;
use crate::service::calls::{self as call, CallRef, CallRequest};
use crate::service::catalog::Org;
use crate::service::gateway::Worker;

/// A result has to reach the caller before its own deadline, or the model would never hear of the timeout.
const MAX_MARGIN: Duration = Duration::from_millis(50);

/// One request whose key has been accepted.
pub struct Rpc<'a> {
    pub worker: &'a Arc<Worker>,
    pub org: Arc<Org>,
    pub deadline: Option<Instant>,
    pub trace_parent: Option<Box<TraceParent>>,
}

impl Rpc<'_> {
    pub async fn call(self, request: proto::CallRequest) -> Result<proto::CallResponse, Refusal> {
        let size = request.arguments_json.len() + request.variables_json.len();
        let mut call = offload::sized(size, move || CallRequest::try_from(request)?.parse()).await?;
        call.trace_parent = self.trace_parent;
        // A job's attempts come after this request, so its deadline is not theirs.
        if let Some(left) = self.deadline.filter(|_| !call.background).map(|deadline| deadline - Instant::now()) {
            call.shorten(left - (left / 10).min(MAX_MARGIN));
        }
        Ok(call::run(self.worker, self.org, call).await?.into())
    }

    pub async fn get_call(self, request: proto::GetCallRequest) -> Result<proto::GetCallResponse, Refusal> {
        let call = CallRef::parse(request.call_id, Some(request.session_id))?;
        Ok(call.read(&self.worker.gateway, &self.org).await?.into())
    }

    pub async fn cancel_call(self, request: proto::CancelCallRequest) -> Result<proto::CancelCallResponse, Refusal> {
        let proto::CancelCallRequest { call_id, session_id } = request;
        CallRef::parse(call_id.clone(), Some(session_id))?.cancel(&self.worker.gateway, &self.org).await?;
        Ok(proto::CancelCallResponse { call_id })
    }

    pub fn list_agent_tools(
        self,
        request: proto::ListAgentToolsRequest,
    ) -> Result<proto::ListAgentToolsResponse, Refusal> {
        let proto::ListAgentToolsRequest { agent_id, format } = request;
        let tools = self.org.agent_tools(&RuntimeId::parse("agent_id", agent_id)?);
        let format = (!format.is_empty()).then(|| Format::parse(&format)).transpose()?;
        let exported = format.map(|format| format.export(tools.iter().map(|tool| &tool.record.definition)));
        Ok(proto::ListAgentToolsResponse {
            tools: tools.iter().map(|tool| (&tool.record).into()).collect(),
            tools_json: exported.map(|tools| tools.text().to_owned()).unwrap_or_default(),
        })
    }
}

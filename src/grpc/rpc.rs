//! The methods of `toolgate.v1.Gateway`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tonic::{Request, Response, Status};

use super::proto::{self, gateway_server};
use crate::call::{self, CallRef, CallRequest};
use crate::catalog::Org;
use crate::gateway::Worker;
use crate::id::RuntimeId;
use crate::offload;
use crate::tool::export::Format;
use crate::traces::TraceParent;

/// A result has to reach the caller before its own deadline, or the model would never hear of the timeout.
const MAX_MARGIN: Duration = Duration::from_millis(50);

/// One request whose key has been accepted.
pub struct Rpc {
    pub worker: Arc<Worker>,
    pub org: Arc<Org>,
    pub deadline: Option<Instant>,
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl gateway_server::Gateway for Rpc {
    async fn call(&self, request: Request<proto::CallRequest>) -> Answer<proto::CallResponse> {
        let trace_parent = TraceParent::of(request.metadata().as_ref());
        let request = request.into_inner();
        let size = request.arguments_json.len() + request.variables_json.len();
        let mut call = offload::sized(size, move || CallRequest::try_from(request)?.parse()).await?;
        call.trace_parent = trace_parent;
        // A job's attempts come after this request, so its deadline is not theirs.
        if let Some(left) = self.deadline.filter(|_| !call.background).map(|deadline| deadline - Instant::now()) {
            call.shorten(left - (left / 10).min(MAX_MARGIN));
        }
        Ok(Response::new(call::run(&self.worker, Arc::clone(&self.org), call).await?.into()))
    }

    async fn get_call(&self, request: Request<proto::GetCallRequest>) -> Answer<proto::GetCallResponse> {
        let proto::GetCallRequest { call_id, session_id } = request.into_inner();
        Ok(Response::new(
            CallRef::parse(call_id, Some(session_id))?.read(&self.worker.gateway, &self.org).await?.into(),
        ))
    }

    async fn cancel_call(&self, request: Request<proto::CancelCallRequest>) -> Answer<proto::CancelCallResponse> {
        let proto::CancelCallRequest { call_id, session_id } = request.into_inner();
        CallRef::parse(call_id.clone(), Some(session_id))?.cancel(&self.worker.gateway, &self.org).await?;
        Ok(Response::new(proto::CancelCallResponse { call_id }))
    }

    async fn list_agent_tools(
        &self,
        request: Request<proto::ListAgentToolsRequest>,
    ) -> Answer<proto::ListAgentToolsResponse> {
        let proto::ListAgentToolsRequest { agent_id, format } = request.into_inner();
        let tools = self.org.agent_tools(&RuntimeId::parse("agent_id", agent_id)?);
        let format = (!format.is_empty()).then(|| Format::parse(&format)).transpose()?;
        let exported = format.map(|format| format.export(tools.iter().map(|tool| &tool.record.definition)));
        Ok(Response::new(proto::ListAgentToolsResponse {
            tools: tools.iter().map(|tool| (&tool.record).into()).collect(),
            tools_json: exported.map(|tools| tools.text().to_owned()).unwrap_or_default(),
        }))
    }
}

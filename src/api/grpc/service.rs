//! The methods of `toolgate.v1.Gateway`.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::{HeaderMap, Request};
use hyper::body::Incoming;
use prost::Message;
use tokio::time::Instant;
use tonic::Status;

use super::proto;
use super::unary::{decode, respond};
use crate::api::auth;
use crate::api::body::BodyReader;
use crate::api::error::Rejection;
use crate::base::named::named_enum;
use crate::base::offload;
use crate::infra::telemetry::traces;
use crate::model::call::{CallRef, CallRequest};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::tool::export::Format;
use crate::service::access::{Access, CanReadOrCall};
use crate::service::calls::lookup::CallLookup;
use crate::service::calls::pipeline::Calls;

/// A result has to reach the caller before its own deadline, or the model would never hear of the timeout.
const MAX_MARGIN: Duration = Duration::from_millis(50);

named_enum! {
    pub enum Rpc {
        Call = "/toolgate.v1.Gateway/Call",
        GetCall = "/toolgate.v1.Gateway/GetCall",
        CancelCall = "/toolgate.v1.Gateway/CancelCall",
        ListAgentTools = "/toolgate.v1.Gateway/ListAgentTools",
    }
}

pub struct GrpcService {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub calls: Arc<Calls>,
    pub lookup: Arc<CallLookup>,
}

type RpcRequest = Box<Request<Incoming>>;

impl GrpcService {
    pub(super) async fn serve(&self, rpc: Rpc, request: RpcRequest) -> Result<Response, Status> {
        let deadline = timeout(request.headers())?.map(|timeout| Instant::now() + timeout);
        Ok(match rpc {
            Rpc::Call => respond(self.call(request, deadline).await?),
            Rpc::GetCall => respond(Box::pin(self.get_call(request)).await?),
            Rpc::CancelCall => respond(Box::pin(self.cancel_call(request)).await?),
            Rpc::ListAgentTools => respond(Box::pin(self.list_agent_tools(request)).await?),
        })
    }

    async fn call(&self, request: RpcRequest, deadline: Option<Instant>) -> Result<proto::CallResponse, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let trace_parent = traces::parent(request.headers());
        let message: proto::CallRequest = self.read(request).await?;
        let size = message.arguments_json.len() + message.variables_json.len();
        let mut call = offload::sized(size, move || CallRequest::try_from(message)?.parse(trace_parent)).await?;
        // A job's attempts come after this request, so its deadline is not theirs.
        if let Some(left) = deadline.filter(|_| !call.background).map(|deadline| deadline - Instant::now()) {
            let timeout = left - (left / 10).min(MAX_MARGIN);
            call.timeout = Some(call.timeout.map_or(timeout, |own| own.min(timeout)));
        }
        Ok(self.calls.call(&caller, call).await?.into())
    }

    async fn get_call(&self, request: RpcRequest) -> Result<proto::GetCallResponse, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let proto::GetCallRequest { call_id, session_id } = self.read(request).await?;
        Ok(self.lookup.read(&caller, CallRef::parse(call_id, Some(session_id))?).await?.into())
    }

    async fn cancel_call(&self, request: RpcRequest) -> Result<proto::CancelCallResponse, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let proto::CancelCallRequest { call_id, session_id } = self.read(request).await?;
        self.lookup.cancel(&caller, &CallRef::parse(call_id.clone(), Some(session_id))?).await?;
        Ok(proto::CancelCallResponse { call_id })
    }

    async fn list_agent_tools(&self, request: RpcRequest) -> Result<proto::ListAgentToolsResponse, Status> {
        let caller = auth::principal::<CanReadOrCall>(&self.access, request.headers())?;
        self.access.check_api_rate(&caller)?;
        let proto::ListAgentToolsRequest { agent_id, format } = self.read(request).await?;
        let tools = caller.org.offered_tools(&RuntimeId::parse("agent_id", agent_id)?);
        let format = (!format.is_empty()).then(|| Format::parse(&format)).transpose()?;
        let exported = format.map(|format| format.export(tools.iter().map(|tool| &tool.record.definition)));
        Ok(proto::ListAgentToolsResponse {
            tools: tools.iter().map(|tool| (&tool.record).into()).collect(),
            tools_json: exported.map(|tools| tools.text().to_owned()).unwrap_or_default(),
        })
    }

    /// The body's size and pace are checked as over HTTP.
    async fn read<M: Message + Default>(&self, mut request: RpcRequest) -> Result<M, Status> {
        let (bytes, _memory) = self.bodies.read(request.body_mut()).await.map_err(|Rejection(_, refusal)| refusal)?;
        decode(&bytes)
    }
}

fn timeout(headers: &HeaderMap) -> Result<Option<Duration>, Refusal> {
    let parse = |text: &str| {
        let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let unit = match unit {
            "H" => Duration::from_secs(3600),
            "M" => Duration::from_secs(60),
            "S" => Duration::from_secs(1),
            "m" => Duration::from_millis(1),
            "u" => Duration::from_micros(1),
            "n" => Duration::from_nanos(1),
            _ => return None,
        };
        unit.checked_mul(digits.parse().ok()?)
    };
    let invalid = || Refusal::invalid("grpc-timeout", "must be a number and one of the units H, M, S, m, u and n");
    headers.get("grpc-timeout").map(|value| value.to_str().ok().and_then(parse).ok_or_else(invalid)).transpose()
}

//! The methods of `toolgate.v1.Gateway`.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use http::{HeaderMap, Request};
use hyper::body::Incoming;
use prost::Message;
use tokio::time::Instant;
use tonic::Status;

use super::proto;
use super::unary::{Framed, decode, encode, respond};
use crate::api::body::BodyReader;
use crate::api::error::Rejection;
use crate::api::{auth, body, unread};
use crate::base::named::named_enum;
use crate::infra::limits::no_memory;
use crate::infra::telemetry::traces;
use crate::infra::tenant::Tenant;
use crate::model::call::{CallRef, CallRequest};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::tool::export::Format;
use crate::service::access::{Access, CanReadOrCall};
use crate::service::calls::lookup::CallLookup;
use crate::service::calls::pipeline::Calls;
use crate::service::warming::{Warmer, WarmingStarted};

/// A result has to reach the caller before its own deadline, or the model would never hear of the timeout.
const MAX_MARGIN: Duration = Duration::from_millis(50);

named_enum! {
    pub enum Rpc {
        Call = "/toolgate.v1.Gateway/Call",
        GetCall = "/toolgate.v1.Gateway/GetCall",
        CancelCall = "/toolgate.v1.Gateway/CancelCall",
        ListAgentTools = "/toolgate.v1.Gateway/ListAgentTools",
        WarmAgent = "/toolgate.v1.Gateway/WarmAgent",
    }
}

pub struct GrpcService {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub calls: Arc<Calls>,
    pub warmer: Arc<Warmer>,
    pub lookup: Arc<CallLookup>,
}

type RpcRequest = Box<Request<Incoming>>;

impl GrpcService {
    pub(super) async fn serve(&self, rpc: Rpc, request: RpcRequest) -> Result<Response, Status> {
        let deadline = timeout(request.headers())?.map(|timeout| Instant::now() + timeout);
        Ok(respond(match rpc {
            Rpc::Call => self.call(request, deadline).await?,
            Rpc::GetCall => Box::pin(self.get_call(request)).await?,
            Rpc::CancelCall => Box::pin(self.cancel_call(request)).await?,
            Rpc::ListAgentTools => Box::pin(self.list_agent_tools(request)).await?,
            Rpc::WarmAgent => Box::pin(self.warm_agent(request)).await?,
        }))
    }

    async fn call(&self, request: RpcRequest, deadline: Option<Instant>) -> Result<Bytes, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let trace_parent = traces::parent(request.headers());
        let parse = |message: proto::CallRequest| CallRequest::try_from(message)?.parse(trace_parent);
        let (mut call, received) = self.read(&caller.org, request, parse).await?;
        // A job's attempts come after this request, so its deadline is not theirs.
        if let Some(left) = deadline.filter(|_| !call.background).map(|deadline| deadline - received) {
            let timeout = left - (left / 10).min(MAX_MARGIN);
            call.timeout = Some(call.timeout.map_or(timeout, |own| own.min(timeout)));
        }
        let response = proto::CallResponse::from(self.calls.call(&caller, call, received).await?);
        Ok(unread::owed(encode(&response), &caller.org.memory))
    }

    async fn get_call(&self, request: RpcRequest) -> Result<Bytes, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let _memory = body::hold_request(&caller.org.memory)?;
        let parse = |message: proto::GetCallRequest| CallRef::parse(message.call_id, Some(message.session_id));
        let (call, _) = self.read(&caller.org, request, parse).await?;
        Ok(if_room(&caller.org, &proto::GetCallResponse::from(self.lookup.read(&caller, call).await?))?)
    }

    async fn cancel_call(&self, request: RpcRequest) -> Result<Bytes, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let _memory = body::hold_request(&caller.org.memory)?;
        let parse = |message: proto::CancelCallRequest| CallRef::parse(message.call_id, Some(message.session_id));
        let (call, _) = self.read(&caller.org, request, parse).await?;
        self.lookup.cancel(&caller, &call).await?;
        Ok(encode(&proto::CancelCallResponse { call_id: call.call_id.to_string() }))
    }

    async fn list_agent_tools(&self, request: RpcRequest) -> Result<Bytes, Status> {
        let caller = auth::principal::<CanReadOrCall>(&self.access, request.headers())?;
        self.access.check_api_rate(&caller)?;
        let _memory = body::hold_request(&caller.org.memory)?;
        let parse = |proto::ListAgentToolsRequest { agent_id, format }| {
            let agent_id = RuntimeId::parse("agent_id", agent_id)?;
            Ok((agent_id, (!format.is_empty()).then(|| Format::parse(&format)).transpose()?))
        };
        let (((agent_id, format), _), org) = (self.read(&caller.org, request, parse).await?, Arc::clone(&caller.org));
        let listing = caller.org.lane.heavy(move || {
            let tools = org.offered_tools(&agent_id);
            let exported = format.map(|format| format.export(tools.iter().map(|tool| &tool.record.definition)));
            let list = proto::ListAgentToolsResponse {
                tools: tools.iter().map(|tool| (&*tool.record).into()).collect(),
                tools_json: exported.map(|tools| tools.text().to_owned()).unwrap_or_default(),
            };
            if_room(&org, &list)
        });
        Ok(listing.await?)
    }

    async fn warm_agent(&self, request: RpcRequest) -> Result<Bytes, Status> {
        let caller = auth::principal(&self.access, request.headers())?;
        let _memory = body::hold_request(&caller.org.memory)?;
        let parse = |proto::WarmAgentRequest { agent_id, end_user_id }| {
            Ok((RuntimeId::parse("agent_id", agent_id)?, RuntimeId::optional("end_user_id", Some(end_user_id))?))
        };
        let ((agent_id, end_user_id), _) = self.read(&caller.org, request, parse).await?;
        let WarmingStarted { agent_id, tools } = self.warmer.warm(&caller, agent_id, end_user_id)?;
        Ok(encode(&proto::WarmAgentResponse { agent_id: agent_id.to_string(), tools: tools as u32 }))
    }

    /// The body's size and pace are checked as over HTTP, and it is counted until it has been parsed. Gives the time at
    /// which it had arrived, too.
    async fn read<M: Message + Default, T: Send + 'static>(
        &self,
        org: &Tenant,
        mut request: RpcRequest,
        parse: impl FnOnce(M) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<(T, Instant), Status> {
        let reading = self.bodies.read(request.body_mut(), &org.memory).await;
        let ((bytes, mut memory), received) = (reading.map_err(|Rejection(_, refusal)| refusal)?, Instant::now());
        let (framed, max_bytes) = (Framed::new(bytes, request.headers())?, self.bodies.max_bytes);
        let size = framed.plain_size();
        let parsing = move || {
            let message = framed.message(max_bytes)?;
            if size.is_none() {
                memory.grow(message.len()).map_err(no_memory)?;
            }
            Ok::<_, Status>((parse(decode(&message)?)?, memory))
        };
        // What a compressed message holds cannot be told from its size.
        let (parsed, _memory) = org.lane.sized(size.unwrap_or(usize::MAX), parsing).await?;
        Ok((parsed, received))
    }
}

fn if_room(org: &Tenant, message: &impl Message) -> Result<Bytes, Refusal> {
    unread::if_room(message.encoded_len(), &org.memory, || encode(message))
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

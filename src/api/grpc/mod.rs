//! The gRPC door: `toolgate.v1.Gateway`, health and reflection, on the API port.

mod messages;
mod rpc;
mod status;
mod unary;

mod proto {
    tonic::include_proto!("toolgate.v1");
}

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use prometheus::IntCounter;
use tokio::time::Instant;
use tonic::Status;
use tonic_health::ServingStatus;
use tower::ServiceExt;

use self::rpc::Rpc;
use self::unary::{decode, respond};
use crate::api::http::{Rejection, read_body, requests};
use crate::infra::telemetry::traces::TraceParent;
use crate::model::account::Scope;
use crate::model::refusal::Refusal;
use crate::service::gateway::Worker;

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
const SERVICE_NAME: &str = "toolgate.v1.Gateway";
const GET: &str = "/toolgate.v1.Gateway/GetCall";
const CANCEL: &str = "/toolgate.v1.Gateway/CancelCall";
const CALL: &str = "/toolgate.v1.Gateway/Call";
const LIST: &str = "/toolgate.v1.Gateway/ListAgentTools";
const METHODS: [&str; 4] = [CALL, GET, CANCEL, LIST];
/// Health and reflection need no key, and no more than a name.
const MAX_OPEN_MESSAGE_BYTES: usize = 4096;

pub struct Grpc {
    worker: Arc<Worker>,
    open_services: Router,
    calls_answered: IntCounter,
}

pub fn is_grpc(request: &Request<Incoming>) -> bool {
    request.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

impl Grpc {
    pub async fn new(worker: Arc<Worker>) -> Self {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        let gateway = Arc::clone(&worker.gateway);
        tokio::spawn(async move {
            gateway.stopping.wait().await;
            for service in ["", SERVICE_NAME] {
                reporter.set_service_status(service, ServingStatus::NotServing).await;
            }
        });
        let reflection = || {
            let builder =
                tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
            builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (v1, v1alpha) = reflection()
            .build_v1()
            .ok()
            .zip(reflection().build_v1alpha().ok())
            .expect("the build checked the descriptors");
        let max = MAX_OPEN_MESSAGE_BYTES;
        let open_services = Router::new()
            .route_service("/grpc.health.v1.Health/{method}", health.max_decoding_message_size(max))
            .route_service("/grpc.reflection.v1.ServerReflection/{method}", v1.max_decoding_message_size(max))
            .route_service("/grpc.reflection.v1alpha.ServerReflection/{method}", v1alpha.max_decoding_message_size(max))
            .fallback(async || Status::unimplemented("There is no such method.").into_http::<Body>());
        Self { worker, open_services, calls_answered: requests(CALL, StatusCode::OK) }
    }

    pub async fn serve(&self, request: Box<Request<Incoming>>) -> Response {
        let Some(method) = METHODS.into_iter().find(|method| *method == request.uri().path()) else {
            return Box::pin(self.open_services.clone().oneshot(*request)).await.into_response();
        };
        let response = self.dispatch(method, request).await.unwrap_or_else(Status::into_http);
        match response.extensions().get::<Status>() {
            None if method == CALL => self.calls_answered.inc(),
            status => requests(method, status.map_or(StatusCode::OK, status::as_http)).inc(),
        }
        response
    }

    /// The key, and then the body's size and pace, are checked as over HTTP.
    async fn dispatch(&self, method: &str, mut request: Box<Request<Incoming>>) -> Result<Response, Status> {
        let gateway = &self.worker.gateway;
        let deadline = timeout(request.headers())?.map(|timeout| Instant::now() + timeout);
        let scopes: &[Scope] = if method == LIST { &[Scope::Read, Scope::Call] } else { &[Scope::Call] };
        let caller = gateway.authorize(request.headers(), scopes)?;
        if method == LIST {
            gateway.check_api_rate(&caller)?;
        }
        let (bytes, memory) = read_body(gateway, request.body_mut()).await.map_err(|Rejection(_, refusal)| refusal)?;
        drop(memory);
        let rpc =
            Rpc { worker: &self.worker, org: caller.org, deadline, trace_parent: TraceParent::of(request.headers()) };
        drop(request);
        Ok(match method {
            CALL => {
                let request = decode(&bytes)?;
                drop(bytes);
                respond(rpc.call(request).await?)
            }
            GET => respond(Box::pin(rpc.get_call(decode(&bytes)?)).await?),
            CANCEL => respond(Box::pin(rpc.cancel_call(decode(&bytes)?)).await?),
            _ => respond(rpc.list_agent_tools(decode(&bytes)?)?),
        })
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

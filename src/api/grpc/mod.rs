//! The gRPC door: `toolgate.v1.Gateway`, health and reflection, on the API port.

mod messages;
mod service;
mod status;
mod unary;

mod proto {
    tonic::include_proto!("toolgate.v1");
}

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use prometheus::IntCounter;
use tokio::sync::SetOnce;
use tonic::Status;
use tonic::codec::CompressionEncoding::{Deflate, Gzip};
use tonic_health::ServingStatus;
use tower::ServiceExt;

pub use self::service::GrpcService;
use self::service::Rpc;
use crate::infra::telemetry::metrics::METRICS;

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
const SERVICE_NAME: &str = "toolgate.v1.Gateway";
/// Health and reflection need no key, and no more than a name.
const MAX_OPEN_MESSAGE_BYTES: usize = 4096;

/// tonic's servers have these methods alike, but no trait for them.
macro_rules! open_service {
    ($server:expr) => {
        $server.max_decoding_message_size(MAX_OPEN_MESSAGE_BYTES).accept_compressed(Gzip).accept_compressed(Deflate)
    };
}

pub struct GrpcDoor {
    service: GrpcService,
    open_services: Router,
    calls_answered: IntCounter,
}

pub fn is_grpc(request: &Request<Incoming>) -> bool {
    request.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

impl GrpcDoor {
    pub async fn new(service: GrpcService, stopping: Arc<SetOnce<()>>) -> Self {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        tokio::spawn(async move {
            stopping.wait().await;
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
        let open_services = Router::new()
            .route_service("/grpc.health.v1.Health/{method}", open_service!(health))
            .route_service("/grpc.reflection.v1.ServerReflection/{method}", open_service!(v1))
            .route_service("/grpc.reflection.v1alpha.ServerReflection/{method}", open_service!(v1alpha))
            .fallback(async || Status::unimplemented("There is no such method.").into_http::<Body>());
        Self { service, open_services, calls_answered: METRICS.requests(Rpc::Call.name(), StatusCode::OK) }
    }

    pub async fn serve(&self, request: Box<Request<Incoming>>) -> Response {
        let Some(rpc) = Rpc::from_name(request.uri().path()) else {
            return Box::pin(self.open_services.clone().oneshot(*request)).await.into_response();
        };
        let response = self.service.serve(rpc, request).await.unwrap_or_else(Status::into_http);
        match response.extensions().get::<Status>() {
            None if rpc == Rpc::Call => self.calls_answered.inc(),
            status => METRICS.requests(rpc.name(), status.map_or(StatusCode::OK, status::as_http)).inc(),
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_of_the_proto_file_is_served() {
        let proto = include_str!("../../../proto/toolgate/v1/gateway.proto");
        let methods = proto.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next());
        let declared: Vec<_> = methods.map(|method| format!("/{SERVICE_NAME}/{method}")).collect();
        assert_eq!(declared, Rpc::ALL.iter().map(|rpc| rpc.name()).collect::<Vec<_>>());
    }
}

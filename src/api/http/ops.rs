//! The operator's port: metrics and health, without authentication.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use hyper::body::Incoming;

use super::error;
use crate::infra::telemetry::metrics::METRICS;
use crate::server::Handler;
use crate::service::gateway::Gateway;

pub struct Ops {
    pub gateway: Arc<Gateway>,
}

impl Handler for Ops {
    async fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> Response {
        let response = match request.uri().path() {
            "/healthz" => "ok\n".into_response(),
            "/readyz" if self.gateway.stopping.initialized() => {
                (StatusCode::SERVICE_UNAVAILABLE, "draining\n").into_response()
            }
            "/readyz" => "ready\n".into_response(),
            "/metrics" => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], self.metrics()).into_response(),
            _ => error::unknown_route().await.into_response(),
        };
        super::finish(response)
    }
}

impl Ops {
    fn metrics(&self) -> String {
        // Read at the scrape, so that a call pays for no second counter.
        METRICS.calls_in_flight.set(self.gateway.in_flight.used() as i64);
        METRICS.buffered_bytes.set(self.gateway.memory.used() as i64);
        METRICS.replay_bytes.set(self.gateway.replay.bytes() as i64);
        METRICS.app_sockets.set(self.gateway.sockets.count() as i64);
        METRICS.catalog_age.set(self.gateway.catalog.age().as_secs_f64());
        METRICS.render()
    }
}

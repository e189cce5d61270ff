//! The operator's port: metrics and health, without authentication.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::sync::SetOnce;

use super::error;
use crate::dispatch::app::Sockets;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Capacity;
use crate::service::calls::dedup::Dedup;
use crate::service::catalog::Catalog;

pub struct Ops {
    pub stopping: Arc<SetOnce<()>>,
    pub capacity: Capacity,
    pub dedup: Arc<Dedup>,
    pub sockets: Arc<Sockets>,
    pub catalog: Arc<Catalog>,
}

impl Ops {
    pub async fn serve(&self, path: &str) -> Response {
        error::finish(match path {
            "/healthz" => "ok\n".into_response(),
            "/readyz" if self.stopping.initialized() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n").into_response(),
            "/readyz" => "ready\n".into_response(),
            "/metrics" => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], self.metrics()).into_response(),
            _ => error::unknown_route().await.into_response(),
        })
    }

    fn metrics(&self) -> String {
        // These are read at the scrape, so that a call does not have to count them a second time.
        METRICS.calls_in_flight.set(self.capacity.in_flight.used() as i64);
        METRICS.buffered_bytes.set(self.capacity.memory.used() as i64);
        METRICS.schema_bytes.set(self.capacity.schema_memory.used() as i64);
        METRICS.grant_cache_bytes.set(self.capacity.grant_memory.used() as i64);
        METRICS.remote_cache_bytes.set(self.capacity.remote_cache_memory.used() as i64);
        METRICS.replay_bytes.set(self.dedup.bytes() as i64);
        METRICS.app_sockets.set(self.sockets.count() as i64);
        METRICS.catalog_age.set(self.catalog.age().as_secs_f64());
        METRICS.render()
    }
}

//! An OTLP/HTTP collector.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;

use super::*;

pub struct Collector(pub Origin);

impl Collector {
    pub async fn start() -> Collector {
        Collector(Origin::on(Protocol::Plain).reply(|_| reply::bytes(200, &[], "")).await)
    }

    /// Exports only as it stops, so every test also shows that the last spans are flushed.
    pub async fn site(&self) -> Site {
        let site = Site::new().await.env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
        site.set("tracing.otlp_endpoint", format!("http://{}", self.0.addr))
    }

    pub fn batches(&self) -> Vec<ResourceSpans> {
        let exports = self.0.requests().into_iter().map(|seen| {
            assert_eq!(seen.target(), "/v1/traces");
            ExportTraceServiceRequest::decode(seen.body).unwrap()
        });
        exports.flat_map(|export| export.resource_spans).collect()
    }

    /// Stops the gateway, and returns every span so far in the order of their starts.
    pub async fn spans_of(&self, gateway: Gateway) -> Vec<Span> {
        assert_eq!(gateway.stop("TERM").await.code, Some(0));
        let scopes = self.batches().into_iter().flat_map(|batch| batch.scope_spans);
        let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }
}

/// Null if there is none of this name.
pub fn attribute(attributes: &[KeyValue], name: &str) -> Value {
    let found = attributes.iter().find(|attribute| attribute.key == name);
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => text.into(),
        Some(Attribute::IntValue(number)) => number.into(),
        Some(Attribute::BoolValue(flag)) => flag.into(),
        _ => Value::Null,
    }
}

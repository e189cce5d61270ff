//! OpenTelemetry traces over OTLP/HTTP. While they are off, each function here costs one load.

use std::sync::OnceLock;
use std::time::Duration;

use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_otlp::{ExporterBuildError, Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{self, Sampler, SdkTracer, SdkTracerProvider, SpanData};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::infra::config;
use crate::model::call::{Invocation, TraceParent};
use crate::model::report::Report;

pub const TARGET: &str = "traces";

/// The most that W3C Trace Context asks anyone to pass on.
const MAX_HEADER_BYTES: usize = 512;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// `None` if traces are off. Spans leave from a thread of their own, through a bounded queue.
pub fn start(settings: &config::Tracing) -> Result<Option<SdkTracer>, ExporterBuildError> {
    let Some(url) = settings.traces_url() else { return Ok(None) };
    let resource = Resource::builder().with_service_name(settings.service_name.clone());
    let exporter =
        SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary).with_endpoint(url).build()?;
    let by_ratio = Sampler::TraceIdRatioBased(settings.sample_ratio);
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(Reporting(exporter))
        .with_sampler(if settings.follow_caller { Sampler::ParentBased(Box::new(by_ratio)) } else { by_ratio })
        .with_resource(resource.with_attribute(KeyValue::new("service.version", crate::VERSION)).build())
        .build();
    Ok(Some(PROVIDER.get_or_init(|| provider).tracer("toolgate")))
}

pub fn flush() {
    if let Some(Err(_)) = PROVIDER.get().map(|provider| provider.shutdown_with_timeout(FLUSH_TIMEOUT)) {
        tracing::warn!("cannot export the last spans");
    }
}

/// The span of a call, or of one attempt at a job.
pub fn call(name: &'static str, org: &str, call: &Invocation, parent: Option<&TraceParent>) -> Span {
    if PROVIDER.get().is_none() {
        return Span::none();
    }
    let span = tracing::info_span!(
        target: TARGET,
        parent: None,
        "call",
        otel.name = name,
        otel.kind = "server",
        toolgate.org = org,
        toolgate.call_id = &*call.call_id,
    );
    if let Some(parent) = parent {
        // It fails only for a span that has started.
        let _ = span.set_parent(TraceContextPropagator::new().extract(parent));
    }
    span
}

/// A step of the call that is running. Outside a call, as when a URL is saved, there is no span.
pub fn step(name: &'static str) -> Span {
    if PROVIDER.get().is_none() || Span::current().is_none() {
        return Span::none();
    }
    tracing::info_span!(target: TARGET, "step", otel.name = name)
}

/// `tool` is the name of a tool that exists, never a model's guess. The error sentence may quote values, so it stays out.
pub fn conclude(span: &Span, tool: Option<&str>, report: &Report, replayed: bool) {
    if span.is_none() {
        return;
    }
    span.set_attribute("toolgate.outcome", report.outcome().name());
    span.set_attribute("toolgate.replayed", replayed);
    if let Some(tool) = tool {
        span.set_attribute("toolgate.tool", tool.to_owned());
    }
    if let Some(status) = report.status {
        span.set_attribute("toolgate.status", i64::from(status));
    }
    if report.outcome().is_the_tools_fault() {
        span.set_status(Status::error(report.outcome().name()));
    }
}

pub fn parent(headers: &HeaderMap) -> Option<Box<TraceParent>> {
    PROVIDER.get()?;
    let text = |name| headers.get(name)?.to_str().ok();
    parent_of(text("traceparent")?, text("tracestate"))
}

pub fn parent_of(traceparent: &str, tracestate: Option<&str>) -> Option<Box<TraceParent>> {
    PROVIDER.get()?;
    let fitting = |value: &str| (value.len() <= MAX_HEADER_BYTES).then(|| value.to_owned());
    Some(Box::new(TraceParent { traceparent: fitting(traceparent)?, tracestate: tracestate.and_then(fitting) }))
}

impl Extractor for TraceParent {
    fn get(&self, key: &str) -> Option<&str> {
        match key {
            "traceparent" => Some(&self.traceparent),
            "tracestate" => self.tracestate.as_deref(),
            _ => None,
        }
    }

    fn keys(&self) -> Vec<&str> {
        vec!["traceparent", "tracestate"]
    }
}

/// The library's own log is off, and its errors may quote the collector's URL with its password.
#[derive(Debug)]
struct Reporting(SpanExporter);

impl trace::SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        self.0.export(batch).await.inspect_err(|_| tracing::warn!(spans, "cannot export to tracing.otlp_endpoint"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

//! OpenTelemetry's standard variables, which are honoured below our own settings.

use super::collector::{Collector, attribute};
use super::traces::{call_under, traceparent};
use super::*;

const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "URL");
const SAMPLER: &str = "OTEL_TRACES_SAMPLER";

/// Makes a call under a sampled span and one under none. Gives what was exported, and the log.
/// `URL` stands for the collector's.
async fn run(variables: &[(&str, &str)]) -> (Collector, String) {
    let (collector, mut site) = (Collector::start().await, Site::new().await);
    for (name, value) in variables {
        site = site.env(name, &value.replace("URL", &format!("http://{}", collector.0.addr)));
    }
    let gateway = site.start().await;
    for parent in [&*traceparent(1, true), ""] {
        call_under(&gateway, parent, json!({"tool": "none"})).await.outcome("unknown_tool");
    }
    (collector, gateway.stop("TERM").await.stderr)
}

#[tokio::test]
async fn they_turn_traces_on_and_off_and_sample_them() {
    let own_endpoint = ("TOOLGATE__TRACING__OTLP_ENDPOINT", "URL");
    for (variables, spans, is_warned_of) in [
        (&[][..], 0, false),
        (&[ENDPOINT], 2, false),
        (&[ENDPOINT, ("TOOLGATE__TRACING__OTLP_ENDPOINT", ""), ("OTEL_SDK_DISABLED", "")], 2, false),
        (&[ENDPOINT, ("OTEL_SDK_DISABLED", " True ")], 0, false),
        (&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")], 0, false),
        (&[ENDPOINT, ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")], 2, false),
        (&[ENDPOINT, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")], 0, true),
        (&[(ENDPOINT.0, "collector:4318")], 0, true),
        (&[own_endpoint, (ENDPOINT.0, "URL/elsewhere"), ("OTEL_SDK_DISABLED", "true")], 2, true),
        (&[ENDPOINT, (SAMPLER, "always_off")], 0, false),
        (&[ENDPOINT, (SAMPLER, "ParentBased_Always_Off")], 1, false),
        (&[ENDPOINT, (SAMPLER, "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")], 0, false),
        (&[ENDPOINT, (SAMPLER, "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0.0")], 1, false),
        (&[ENDPOINT, (SAMPLER, "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "half")], 2, true),
        (&[ENDPOINT, (SAMPLER, "xray")], 2, true),
        (&[ENDPOINT, (SAMPLER, "always_off"), ("TOOLGATE__TRACING__SAMPLE_RATIO", "1")], 2, true),
    ] {
        let (collector, log) = run(variables).await;
        let scopes = collector.batches().into_iter().flat_map(|batch| batch.scope_spans);
        let exported: usize = scopes.map(|scope| scope.spans.len()).sum();
        assert_eq!((exported, log.contains("is ignored")), (spans, is_warned_of), "{variables:?}");
    }
}

#[tokio::test]
async fn they_name_the_service() {
    let (named, attributes) =
        (("OTEL_SERVICE_NAME", "edge"), ("OTEL_RESOURCE_ATTRIBUTES", "zone=a, service.name=listed"));
    for (variables, name) in [
        (&[ENDPOINT][..], "toolgate"),
        (&[ENDPOINT, attributes], "listed"),
        (&[ENDPOINT, attributes, named], "edge"),
        (&[ENDPOINT, named, ("TOOLGATE__TRACING__SERVICE_NAME", "toolgate")], "toolgate"),
    ] {
        let resource = run(variables).await.0.batches().remove(0).resource.unwrap();
        assert_eq!(attribute(&resource.attributes, "service.name"), name);
    }
}

#[tokio::test]
async fn they_say_where_and_how_spans_are_sent() {
    let (headers, gzip) = (("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"));
    for (endpoint, target) in [
        ((ENDPOINT.0, "URL/otlp/"), "/otlp/v1/traces"),
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "URL/spans"), "/spans"),
    ] {
        let seen = run(&[ENDPOINT, endpoint, headers, gzip]).await.0.0.last_request();
        assert_eq!(
            (seen.target(), seen.header("x-key"), seen.header("content-encoding")),
            (target, Some("k"), Some("gzip"))
        );
    }
}

#[tokio::test]
async fn their_collector_is_one_of_the_guards_own_services() {
    let collector = Collector::start().await;
    let gateway = Site::new().await.env(ENDPOINT.0, &format!("http://{}", collector.0.addr)).start().await;
    let body = crate::support::tool_body(&format!("https://{}/", collector.0.addr), json!({}));
    gateway.post("/v1/tools", body).await.refusal(422, "private_address");
}

//! OpenTelemetry traces.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;

use super::collector::{Collector, attribute};
use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::net::closed_port;
use crate::support::{ADMIN_KEY, Gate, Grpc, tool_body};

const PARENT_ID: [u8; 8] = [7; 8];

/// Of the trace whose id repeats the byte `trace`.
pub fn traceparent(trace: u8, sampled: bool) -> String {
    format!("00-{}-{}-0{}", hex::encode([trace; 16]), hex::encode(PARENT_ID), u8::from(sampled))
}

pub async fn call_under(api: &Api, traceparent: &str, body: Value) -> Reply {
    Reply::to(api.request(Method::POST, "/v1/calls").header("traceparent", traceparent).json(&body)).await
}

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name == name).collect()
}

fn steps<'a>(spans: &'a [Span], call: &Span) -> BTreeSet<&'a str> {
    let is_step = |span: &&Span| span.trace_id == call.trace_id && span.parent_span_id == call.span_id;
    spans.iter().filter(is_step).map(|span| &*span.name).collect()
}

#[track_caller]
fn assert_continue(spans: &[&Span], traces: &[u8]) {
    let places: Vec<_> = spans.iter().map(|span| (span.trace_id.clone(), &span.parent_span_id[..])).collect();
    assert_eq!(places, traces.iter().map(|trace| (vec![*trace; 16], &PARENT_ID[..])).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_call_has_a_span_for_each_step_that_it_took() {
    for protocol in Protocol::TLS {
        let (collector, origin) = (Collector::start().await, Origin::on(protocol).start().await);
        let gateway = collector.site().await.set("tracing.service_name", "edge").start().await;
        gateway.site.dns.set("shop.example.test", &["127.0.0.1"], 0);
        let tool = gateway.tool(&origin.url_at("shop.example.test")).await;
        for id in ["new", "pooled", "pooled"] {
            tool.call_with(json!({"call_id": id})).await.outcome("ok");
        }

        let spans = collector.spans_of(gateway).await;
        let [new, pooled, replayed] = named(&spans, "call")[..] else { panic!("{spans:?}") };
        assert_eq!(steps(&spans, new), ["dns", "connect", "tls", "response"].into(), "{protocol:?}");
        assert_eq!(steps(&spans, pooled), ["response"].into());
        assert_eq!(steps(&spans, replayed), [].into());
        assert_eq!(spans.iter().filter(|span| span.parent_span_id.is_empty()).count(), 3, "saving a tool has no span");
        assert!(new.end_time_unix_nano <= replayed.start_time_unix_nano, "a pooled connection keeps no span open");

        let shown = ["org", "call_id", "tool", "outcome", "status", "replayed"];
        let shown = shown.map(|name| attribute(&new.attributes, &format!("toolgate.{name}")));
        assert_eq!(json!(shown), json!(["default", "new", tool.name, "ok", 200, false]));
        assert_eq!(attribute(&replayed.attributes, "toolgate.replayed"), true);
        assert_eq!(attribute(&collector.batches()[0].resource.as_ref().unwrap().attributes, "service.name"), "edge");
    }
}

#[tokio::test]
async fn every_door_continues_its_callers_trace() {
    let (collector, origin) = (Collector::start().await, Origin::start().await);
    let gateway = collector.site().await.start().await;
    let tool = gateway.tool(&origin.url()).await;
    send(&gateway, Method::PUT, "/v1/agents/a1/tools", json!({"tool_ids": [tool.id]})).await.expect(200);

    call_under(&gateway, &traceparent(1, true), json!({"tool": tool.name})).await.outcome("ok");
    let grpc = Grpc::connect(gateway.addr).await.with("traceparent", &traceparent(2, true));
    assert!(grpc.call(CallRequest { tool: tool.name.clone(), ..Default::default() }).await.unwrap().ok);
    drop(grpc);
    let mcp = || gateway.request(Method::POST, "/v1/agents/a1/mcp");
    let params = json!({"name": tool.name, "_meta": {"traceparent": traceparent(4, true)}});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    Reply::to(mcp().header("traceparent", traceparent(3, true)).json(&message)).await.expect(200);
    Reply::to(mcp().json(&message)).await.expect(200);

    assert_continue(&named(&collector.spans_of(gateway).await, "call"), &[1, 2, 3, 4]);
    assert!(origin.requests().iter().all(|seen| seen.header("traceparent").is_none()));
}

#[tokio::test]
async fn a_jobs_attempts_continue_the_trace_after_a_restart() {
    let collector = Collector::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(503, json!({}))).await;
    let site = collector.site().await.set("background.retry_schedule_secs", vec![0.05]);
    let gateway = site.clone().set("background.concurrency", 0).start().await;
    let job = json!({"tool": gateway.tool(&origin.url()).await.name, "call_id": "job", "background": true});
    call_under(&gateway, &traceparent(1, true), job).await.expect(202);
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    job_in_state(&gateway, "job", "dead").await;
    let spans = collector.spans_of(gateway).await;
    assert_continue(&named(&spans, "call"), &[1]);
    assert_continue(&named(&spans, "attempt"), &[1, 1]);
    for attempt in named(&spans, "attempt") {
        assert!(steps(&spans, attempt).contains("response"));
        assert_eq!(attempt.status.as_ref().unwrap().code(), StatusCode::Error);
    }
}

#[tokio::test]
async fn the_caller_decides_on_sampling_and_otherwise_the_ratio() {
    for ratio in [0.0, 1.0] {
        let (collector, origin) = (Collector::start().await, Origin::start().await);
        let gateway = collector.site().await.set("tracing.sample_ratio", ratio).start().await;
        let call = json!({"tool": gateway.tool(&origin.url()).await.name});
        let malformed = [String::new(), "nonsense".into(), traceparent(0, true), traceparent(3, true).repeat(20)];
        for header in [traceparent(1, true), traceparent(2, false)].iter().chain(&malformed) {
            call_under(&gateway, header, call.clone()).await.outcome("ok");
        }

        let spans = collector.spans_of(gateway).await;
        let (roots, children): (Vec<_>, Vec<_>) =
            named(&spans, "call").into_iter().partition(|span| span.parent_span_id.is_empty());
        assert_continue(&children, &[1]);
        assert_eq!(roots.len(), malformed.len() * ratio as usize);
        assert_eq!(named(&spans, "response").len(), roots.len() + 1);
    }
}

#[tokio::test]
async fn spans_hold_nothing_confidential() {
    let collector = Collector::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(500, json!({"error": "canary"}))).await;
    let gateway = collector.site().await.set("log.level", "DEBUG").start().await;
    let mut fields = taking_a();
    fields["headers"] = json!({"X-A": "canary"});
    let tool = gateway.tool_with(&(origin.url() + "/canary?canary"), fields).await;
    tool.call_with(json!({"arguments": {"a": "canary"}, "variables": {"v": "canary"}})).await.outcome("http_error");
    tool.call_with(json!({"arguments": {"canary": 1}})).await.outcome("invalid_arguments");
    gateway.post("/v1/calls", json!({"tool": "canary"})).await.outcome("unknown_tool");

    assert_eq!(named(&collector.spans_of(gateway).await, "call").len(), 3);
    let exported = format!("{:?}", collector.batches());
    assert!(exported.contains(&tool.name), "the search finds what is there");
    for secret in ["canary", &tool.secret, ADMIN_KEY] {
        assert!(!exported.contains(secret), "{secret} in {exported}");
    }
}

#[tokio::test]
async fn a_dead_or_stalled_collector_harms_no_call_and_no_stop() {
    let (dead, stalled) = (closed_port(), Origin::on(Protocol::Plain).behind(&Gate::default()).await);
    let origin = Origin::start().await;
    for address in [dead.local_addr().unwrap(), stalled.addr] {
        let site = Site::new().await.set("tracing.otlp_endpoint", format!("http://{address}"));
        let gateway = site.env("OTEL_BSP_SCHEDULE_DELAY", "1").env("OTEL_BSP_MAX_QUEUE_SIZE", "4").start().await;
        let tool = gateway.tool(&origin.url()).await;
        for _ in 0..20 {
            tool.call().await.outcome("ok");
        }
        assert_eq!(gateway.stop("TERM").await.code, Some(0));
    }
    stalled.wait_for_requests(1).await;
}

#[tokio::test]
async fn the_collector_is_no_destination_for_a_tool() {
    let (collector, origin) = (Collector::start().await, Origin::start().await);
    let gateway = collector.site().await.set("egress.allow_http", true).start().await;
    gateway.post("/v1/tools", tool_body(&collector.0.url(), json!({}))).await.refusal(422, "private_address");
    gateway.tool(&origin.url()).await;
}

//! What an operator sees: probes, metrics and logs. Also HTTP/2 on the API's port.

use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Gateway, Origin, Protocol, Wire, reply};

#[tokio::test]
async fn the_ops_port_serves_probes_without_a_key_and_no_api() {
    let gateway = Gateway::start().await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        gateway.ops.get(path).await.expect(200);
    }
    gateway.ops.with_key(Some(ADMIN_KEY)).post("/v1/calls", json!({"tool": "any"})).await.expect(404);
}

#[tokio::test]
async fn the_api_port_speaks_http2() {
    let gateway = Gateway::start().await;
    let io = TokioIo::new(Wire::connect(gateway.addr).await.0);
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), io).await.unwrap();
    tokio::spawn(connection);

    let request = http::Request::post(format!("http://{}/v1/calls", gateway.addr))
        .header("authorization", format!("Bearer {ADMIN_KEY}"))
        .header("content-type", "application/json")
        .body(json!({"tool": "any"}).to_string());
    let response = sender.send_request(request.unwrap()).await.unwrap();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap()["outcome"], "unknown_tool");
}

#[tokio::test]
async fn metrics_count_calls_by_outcome_and_hold_no_tenant_text() {
    let gateway = Gateway::start().await;
    gateway.site.dns.set("tenant-host.example.test", &["127.0.0.1"], 60);
    let origin = Origin::on(Protocol::Http1)
        .reply(|seen| match seen.head.uri.query() {
            Some("fail") => reply::json(500, json!({})),
            Some("long") => reply::json(200, json!("a".repeat(20_000))),
            _ => reply::fine(),
        })
        .await;
    let url = origin.url_at("tenant-host.example.test");
    for (query, outcome) in [("fine", "ok"), ("fail", "http_error"), ("long", "ok")] {
        let tool = gateway.tool_with(&format!("{url}?{query}"), json!({"name": format!("tenant_{query}")})).await;
        tool.call().await.outcome(outcome);
    }
    gateway.get("/v1/tools/tenant-id").await.expect(404);
    gateway.get("/tenant-path").await.expect(404);

    let metrics = gateway.metrics().await;
    let calls = |outcome| metrics.sum("toolgate_calls_total", &[("kind", "webhook"), ("outcome", outcome)]);
    assert_eq!((calls("ok"), calls("http_error")), (2.0, 1.0));
    assert_eq!(metrics.sum("toolgate_call_duration_seconds_count", &[]), 3.0);
    assert_eq!(metrics.sum("toolgate_results_truncated_total", &[]), 1.0);
    assert_eq!(metrics.sum("toolgate_calls_in_flight", &[]), 0.0);
    assert!(metrics.0.contains(r#"route="/v1/calls""#), "{}", metrics.0);
    for text in ["tenant-", "tenant_", "127.0.0.1"] {
        assert!(!metrics.0.contains(text), "{text} in {}", metrics.0);
    }
}

#[tokio::test]
async fn logs_are_json_lines_without_secrets_arguments_or_answers() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(500, json!("hush-answer"))).await;
    let fields = json!({
        "headers": {"X-Api-Key": "hush-header"},
        "parameters": {"type": "object", "properties": {"pin": {"type": "string", "enum": ["hush-argument"]}}},
    });
    let tool = gateway.tool_with(&format!("{}?key=hush-query", origin.url()), fields).await;
    let call = json!({"arguments": {"pin": "hush-argument"}, "variables": {"caller": "hush-variable"}});
    tool.call_with(call).await.outcome("http_error");
    tool.call_with(json!({"arguments": {"pin": "hush-mistake"}})).await.outcome("invalid_arguments");
    tool.via(&gateway.with_key(Some("tg_hush-wrong-key"))).call().await.expect(401);

    let exit = gateway.stop("TERM").await;
    for line in exit.stderr.lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(entry["message"].is_string(), "{line}");
    }
    for secret in ["hush-", ADMIN_KEY, &tool.secret] {
        assert!(!exit.stderr.contains(secret) && !exit.stdout.contains(secret), "{exit:?}");
    }
}

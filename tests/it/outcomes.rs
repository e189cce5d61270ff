//! Each way a call can end, told apart.

use serde_json::json;
use tokio::net::TcpListener;

use crate::support::net::{self, BlackHole};
use crate::support::{Gate, Gateway, Origin, Protocol, reply};

#[tokio::test]
async fn a_good_call_has_every_field() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let reply = tool.call_with(json!({"call_id": "call_x1"})).await;

    let expected = json!({
        "call_id": "call_x1",
        "ok": true,
        "outcome": "ok",
        "status": 200,
        "duration_ms": reply.json["duration_ms"].as_u64().unwrap(),
        "result": {"fine": true},
        "truncated": false,
        "error": null,
        "maybe_delivered": false,
        "replayed": false,
    });
    assert_eq!(reply.json, expected);
    assert!(reply.headers.contains_key("x-request-id"));
}

#[tokio::test]
async fn an_unknown_tool_is_an_outcome_for_the_model() {
    let gateway = Gateway::start().await;
    for tool in ["no_such_tool", "tl_0000"] {
        let reply = gateway.post("/v1/calls", json!({"tool": tool})).await;
        reply.failure("unknown_tool", false);
        assert_eq!(reply.json["status"], json!(null));
    }
}

#[tokio::test]
async fn an_http_error_names_the_status_and_is_not_resent() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(503, json!({}))).await;
    let error = gateway.tool(&origin.url()).await.call().await.failure("http_error", false);
    assert!(error.contains("503"), "{error}");
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_stalled_endpoint_times_out_maybe_delivered_and_is_not_resent() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let tool = gateway.tool_with(&origin.url(), json!({"timeout_ms": 1000})).await;

    // A call's own timeout cannot lengthen the tool's.
    let reply = tool.call_with(json!({"timeout_ms": 25_000})).await;
    reply.failure("timeout", true);
    assert!((900..8000).contains(&reply.json["duration_ms"].as_u64().unwrap()), "{}", reply.text);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn the_deadline_covers_dns_tcp_and_tls_where_nothing_was_delivered() {
    let gateway = Gateway::start().await;
    let hole = BlackHole::new(TcpListener::bind("127.0.0.1:0").await.unwrap()).await;
    // Never accepted: the kernel completes the TCP handshake and the TLS one stalls.
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mute_addr = mute.local_addr().unwrap();
    gateway.site.dns.set("slow.example.test", &["127.0.0.1"], 0);

    let mut tools = Vec::new();
    for host in [hole.addr.to_string(), mute_addr.to_string(), format!("slow.example.test:{}", mute_addr.port())] {
        tools.push(gateway.tool_with(&format!("https://{host}/"), json!({"timeout_ms": 25_000})).await);
    }
    gateway.site.dns.fall_silent();

    let calls = tools.iter().map(|tool| tool.call_with(json!({"timeout_ms": 1000})));
    for reply in futures_util::future::join_all(calls).await {
        reply.failure("timeout", false);
        assert!(reply.json["duration_ms"].as_u64().unwrap() < 8000, "{}", reply.text);
    }
}

#[tokio::test]
async fn a_refused_connection_is_unreachable_and_the_error_gives_nothing_away() {
    let gateway = Gateway::start().await;
    let closed = net::closed_port();
    let port = closed.local_addr().unwrap().port();
    gateway.site.dns.set("down.example.test", &["127.0.0.1"], 60);
    let tool = gateway.tool(&format!("https://down.example.test:{port}/hidden-path?token=hidden-query")).await;

    let error = tool.call().await.failure("unreachable", false);
    assert!(!error.contains("127.0.0.1") && !error.contains("hidden"), "{error}");
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_saved_and_then_unreachable() {
    let gateway = Gateway::start().await;
    let tool = gateway.tool("https://missing.example.test/").await;
    tool.call().await.failure("unreachable", false);
}

#[tokio::test]
async fn a_connection_closed_in_place_of_an_answer_is_maybe_delivered() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).raw("").await;
    gateway.tool(&origin.url()).await.call().await.failure("unreachable", true);
    assert_eq!(origin.connections(), 1);
}

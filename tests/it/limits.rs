//! Limits on what is in flight at once.

use serde_json::json;

use crate::support::{Gate, Gateway, Origin, Protocol, Reply, Site, eventually};

/// Fills a limit of two, and returns the answer to a third call.
async fn third_call(limit: &str) -> (Gateway, Reply) {
    let gateway = Site::new().await.set("server.workers", 2).set(limit, 2).start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let tool = gateway.tool(&origin.url()).await;
    let running = [tool.spawn_call(), tool.spawn_call()];
    origin.wait_for_requests(2).await;

    let third = tool.call().await;
    assert_eq!(origin.requests().len(), 2);
    assert_eq!(gateway.metrics().await.sum("toolgate_calls_in_flight", &[]), 2.0);
    gateway.ops.get("/healthz").await.expect(200);

    gate.open();
    for call in running {
        call.await.unwrap().outcome("ok");
    }
    tool.call().await.outcome("ok");
    (gateway, third)
}

#[tokio::test]
async fn a_full_process_is_overloaded_until_calls_end() {
    let (_, third) = third_call("limits.in_flight").await;
    assert_eq!(third.refusal(503, "overloaded")["cause"], "busy");
}

#[tokio::test]
async fn a_full_organisation_is_rate_limited_until_calls_end() {
    let (gateway, third) = third_call("limits.org_in_flight").await;
    third.refusal(429, "rate_limited");
    assert!(third.headers["retry-after"].to_str().unwrap().parse::<u32>().is_ok());
    assert_eq!(gateway.metrics().await.sum("toolgate_rate_limited_total", &[]), 1.0);
}

#[tokio::test]
async fn bodies_held_at_once_are_bounded() {
    let site = Site::new().await.set("limits.buffered_bytes", 1 << 20).set("limits.request_max_bytes", 1 << 19);
    let gateway = site.set("limits.response_max_bytes", 1 << 16).start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let tool = gateway.tool_with(&origin.url(), json!({"parameters": parameters, "timeout_ms": 25_000})).await;
    let large = json!({"arguments": {"text": "a".repeat(200_000)}});

    // One at a time, so that each is either held by the origin or refused.
    let mut held = Vec::new();
    let refused = loop {
        assert!(held.len() <= 5, "more than buffered_bytes is held");
        let (tool, large) = (tool.clone(), large.clone());
        let mut call = tokio::spawn(async move { tool.call_with(large).await });
        tokio::select! {
            reply = &mut call => break reply.unwrap(),
            () = origin.wait_for_requests(held.len() + 1) => held.push(call),
        }
    };
    refused.refusal(503, "overloaded");

    gate.open();
    for call in held {
        call.await.unwrap().outcome("ok");
    }
    tool.call_with(large).await.outcome("ok");
}

#[tokio::test]
async fn failed_and_abandoned_calls_give_their_place_back() {
    let gateway = Site::new().await.set("limits.in_flight", 1).start().await;
    let stalled = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let tool = gateway.tool_with(&stalled.url(), json!({"timeout_ms": 1500})).await;
    tool.call_with(json!({"tool": "unknown"})).await.outcome("unknown_tool");
    tool.call_with(json!({"arguments": {"undeclared": 1}})).await.outcome("invalid_arguments");

    let call = tool.spawn_call();
    stalled.wait_for_requests(1).await;
    call.abort();
    eventually("the abandoned call to end", async || {
        gateway.metrics().await.sum("toolgate_calls_in_flight", &[]) == 0.0
    })
    .await;

    let origin = Origin::start().await;
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
}

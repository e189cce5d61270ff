//! Slow and silent clients. Each test leaves the other timeouts longer than its own patience.

use std::time::Duration;

use serde_json::json;

use crate::support::{Gate, Origin, Protocol, Site, Wire};

async fn site_with_short(timeouts: &[&str]) -> Site {
    let mut site = Site::new().await;
    for name in ["header", "body", "idle"] {
        let seconds = if timeouts.contains(&name) { 0.5 } else { 300.0 };
        site = site.set(&format!("server.{name}_timeout_secs"), seconds);
    }
    site
}

#[tokio::test]
async fn a_client_that_never_finishes_its_headers_is_dropped() {
    let gateway = site_with_short(&["header"]).await.start().await;
    let mut wires = Vec::new();
    for addr in [gateway.addr, gateway.ops.addr] {
        for sent in ["", "PRI * HT", "POST /v1/calls HTTP/1.1\r\nHost: a\r\n"] {
            let mut wire = Wire::connect(addr).await;
            wire.send(sent).await;
            wires.push(wire);
        }
    }
    for mut wire in wires {
        let response = wire.until_closed().await;
        assert!(response.is_empty() || response.starts_with("HTTP/1.1 408"), "{response}");
    }
}

#[tokio::test]
async fn a_body_that_stalls_is_408() {
    let gateway = site_with_short(&["body"]).await.start().await;
    let mut wire = Wire::connect(gateway.addr).await;
    wire.send(gateway.raw_post("/v1/calls") + "Content-Length: 100\r\n\r\n{").await;
    let response = wire.message().await;
    assert!(response.starts_with("HTTP/1.1 408") && response.contains("validation"), "{response}");
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let gateway = site_with_short(&["idle"]).await.start().await;
    let mut wire = Wire::connect(gateway.addr).await;
    wire.send(gateway.raw_post("/v1/calls") + "Content-Length: 12\r\n\r\n{\"tool\":\"a\"}").await;
    assert!(wire.message().await.starts_with("HTTP/1.1 200"));
    assert_eq!(wire.until_closed().await, "");
}

#[tokio::test]
async fn a_call_may_outlast_every_read_timeout() {
    let gateway = site_with_short(&["header", "body", "idle"]).await.start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let tool = gateway.tool_with(&origin.url(), json!({"timeout_ms": 25_000})).await;

    let call = tool.spawn_call();
    origin.wait_for_requests(1).await;
    tokio::time::sleep(Duration::from_millis(1200)).await;
    gate.open();
    call.await.unwrap().outcome("ok");
}

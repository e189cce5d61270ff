//! The circuit breaker of a tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::*;
use crate::support::{Site, net};

const ANSWER: &str = "HTTP/1.1 500 Oops\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

async fn start(failures: u32, open_secs: f64) -> Gateway {
    Site::new().await.set("breaker.failures", failures).set("breaker.open_secs", open_secs).start().await
}

/// Drops every connection, or answers 500 while the flag is set.
async fn flaky() -> (Origin, Arc<AtomicBool>) {
    let up = Arc::new(AtomicBool::new(false));
    let flag = up.clone();
    let origin = Origin::on(Protocol::Http1).script(move |mut wire, _| {
        let answer = if flag.load(SeqCst) { ANSWER } else { "" };
        async move {
            wire.message().await;
            wire.send(answer.as_bytes().to_vec()).await;
        }
    });
    (origin.await, up)
}

async fn assert_outcomes(tool: &Tool, outcomes: &[&str]) {
    for outcome in outcomes {
        tool.call().await.outcome(outcome);
    }
}

#[tokio::test]
async fn it_opens_on_failures_in_a_row_and_any_answer_starts_the_count_again() {
    let (gateway, (origin, up)) = (start(2, 600.0).await, flaky().await);
    let (tool, neighbour) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    assert_outcomes(&tool, &["unreachable"]).await;
    up.store(true, SeqCst);
    assert_outcomes(&tool, &["http_error"; 3]).await;
    up.store(false, SeqCst);
    assert_outcomes(&tool, &["unreachable"; 2]).await;
    call(&tool, "c").await.failure("circuit_open", false);
    read(&gateway, "c").await.refusal(404, "not_found");
    assert_eq!(origin.connections(), 6);
    assert_eq!(gateway.metrics().await.sum("toolgate_breakers_opened_total", &[]), 1.0);
    assert_outcomes(&neighbour, &["unreachable"]).await;
}

#[tokio::test]
async fn a_failed_probe_keeps_it_open_and_an_answered_one_closes_it() {
    let (gateway, (origin, up)) = (start(1, 2.0).await, flaky().await);
    let tool = gateway.tool(&origin.url()).await;
    let probe = async || eventually("a probe", async || tool.call().await.json["outcome"] != "circuit_open").await;
    assert_outcomes(&tool, &["unreachable"]).await;
    probe().await;
    assert_outcomes(&tool, &["circuit_open"]).await;
    up.store(true, SeqCst);
    probe().await;
    assert_outcomes(&tool, &["http_error"; 3]).await;
    assert_eq!(origin.connections(), 6);
}

#[tokio::test]
async fn tests_bypass_it_and_only_an_edit_of_its_own_tool_resets_it() {
    let (gateway, (origin, up)) = (start(1, 600.0).await, flaky().await);
    let (tool, other) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let test = async || gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.expect(200).json;
    assert_eq!(test().await["ok"], false);
    assert_outcomes(&tool, &["unreachable", "circuit_open"]).await;
    up.store(true, SeqCst);
    assert_eq!(test().await["status"], 500);
    patch(&gateway, &other, json!({"description": "Changed."})).await;
    assert_outcomes(&tool, &["circuit_open"]).await;
    patch(&gateway, &tool, json!({"description": "Changed."})).await;
    assert_outcomes(&tool, &["http_error"]).await;
}

#[tokio::test]
async fn only_a_timeout_at_the_tools_own_limit_opens_it() {
    let (gateway, (origin, _gate)) = (start(1, 600.0).await, stalled().await);
    let tool = gateway.tool_with(&origin.url(), json!({"timeout_ms": 1500})).await;
    for timeout_ms in [100, 1200, 9000] {
        tool.call_with(json!({"timeout_ms": timeout_ms})).await.outcome("timeout");
    }
    assert_outcomes(&tool, &["circuit_open"]).await;
}

#[tokio::test]
async fn it_is_off_at_zero_failures() {
    let (gateway, closed) = (start(0, 600.0).await, net::closed_port());
    let tool = gateway.tool(&format!("https://{}/", closed.local_addr().unwrap())).await;
    assert_outcomes(&tool, &["unreachable"; 7]).await;
}

//! Answers that are event streams: what else they hold, how they end, and cancelling them.

use std::future::ready;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::server::{HANDSHAKE, STATELESS, data, events, method, response_to, text};
use super::*;
use crate::support::{Gate, Protocol, Seen, eventually, reply, soon};

fn progress() -> String {
    data(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"message": "x".repeat(1000)}}))
}

/// Answers each call with a stream that never ends. The token is cancelled when one is closed.
fn stall(server: &McpServer) -> CancellationToken {
    let closed = CancellationToken::new();
    let signal = closed.clone();
    server.on_call(move |_| {
        let guard = signal.clone().drop_guard();
        events(stream::once(ready(progress())).chain(stream::pending()).inspect(move |_| _ = &guard))
    });
    closed
}

#[tokio::test]
async fn the_response_is_found_among_other_events_and_the_connection_is_kept() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let tool = connect(&gateway, &server, json!({})).await;
    server.on_call(|seen| {
        let anothers = data(json!({"jsonrpc": "2.0", "id": "another", "result": text("not ours")}));
        let in_a_batch = data(json!([response_to(seen, text("ours"))])).replacen('[', "[\ndata: ", 1);
        events(stream::iter([
            ": hello".into(),
            "id: 1\ndata:".into(),
            "data: {".into(),
            progress(),
            anothers,
            in_a_batch,
        ]))
    });
    for _ in 0..3 {
        assert_eq!(tool.call().await.outcome("ok")["result"], "ours");
        eventually("the stream's end", async || gateway.metrics().await.sum("toolgate_calls_in_flight", &[]) == 0.0)
            .await;
    }
    assert_eq!(server.origin.connections(), 1);

    server.on_call(|seen| events(stream::once(ready(data(response_to(seen, text("open"))))).chain(stream::pending())));
    assert_eq!(tool.call().await.outcome("ok")["result"], "open");
    server.origin.wait_for_no_connections().await;
}

#[tokio::test]
async fn a_request_of_the_servers_is_answered_at_once() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let (tool, replied) = (connect(&gateway, &server, json!({})).await, Gate::default());
    let ask = |id: &str, method: &str| data(json!({"jsonrpc": "2.0", "id": id, "method": method}));
    let gate = replied.clone();
    server.intercept(move |seen| (seen.json()["id"] == "second").then(|| gate.open()).and(None));
    server.on_call(move |seen| {
        let (replied, response) = (replied.clone(), data(response_to(seen, text("went on"))));
        let last = stream::once(async move { (replied.pass().await, response).1 });
        events(stream::iter([ask("first", "ping"), ask("second", "sampling/createMessage")]).chain(last))
    });
    assert_eq!(tool.call().await.outcome("ok")["result"], "went on");
    let replies: Vec<_> = server.origin.requests().into_iter().filter(|seen| method(seen).is_none()).collect();
    assert_eq!([&replies[0].json()["result"], &replies[1].json()["error"]["code"]], [&json!({}), &json!(-32601)]);
    assert_eq!(replies[1].header("mcp-session-id"), Some("session-1"));

    server.on_call(move |_| events(stream::repeat(ask("again", "ping"))));
    assert!(tool.call().await.failure("bad_response", true).contains("over 16 requests"));
}

#[tokio::test]
async fn a_stream_that_ends_early_is_resumed_and_the_call_is_not_sent_again() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let (tool, call) = (connect(&gateway, &server, json!({})).await, Arc::new(Mutex::new(None::<Seen>)));
    let noted = Arc::clone(&call);
    server.on_call(move |seen| {
        *noted.lock() = Some(seen.clone());
        events(stream::iter(["id: e1\nretry: 10\ndata:".to_owned()]))
    });
    server.intercept(move |seen| {
        let response = response_to(call.lock().as_ref()?, text(seen.header("last-event-id")?));
        Some(events(stream::iter([data(response)])))
    });
    assert_eq!(tool.call().await.outcome("ok")["result"], "e1");
    assert_eq!(server.runs(), 1);
}

#[tokio::test]
async fn an_endless_stream_ends_with_a_sentence_and_gives_its_memory_back() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let tool = connect(&gateway, &server, json!({})).await;
    server.on_call(|_| events(stream::repeat(progress())));
    assert!(tool.call().await.failure("bad_response", true).contains("longer than the gateway reads"));
    server.on_call(|_| {
        reply::stream_of("text/event-stream", stream::repeat("data: one line without end ".repeat(99).into()))
    });
    assert!(tool.call().await.failure("bad_response", true).contains("longer than the gateway reads"));
    eventually("the memory", async || gateway.metrics().await.sum("toolgate_buffered_bytes", &[]) == 0.0).await;
}

#[tokio::test]
async fn a_cancelled_call_that_may_have_run_keeps_its_repeat_window() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let tool = connect(&gateway, &server, json!({"repeat_window_secs": 60})).await;
    stall(&server);
    let cancelling = async {
        eventually("the call", async || server.runs() == 1).await;
        gateway.post_raw("/v1/calls/first/cancel?session_id=s", "").await.expect(202);
    };
    tokio::join!(tool.call_with(json!({"call_id": "first", "session_id": "s"})), cancelling)
        .0
        .failure("interrupted", true);
    tool.call_with(json!({"session_id": "s"})).await.failure("interrupted", true);
    assert_eq!(server.runs(), 1);
}

#[tokio::test]
async fn a_timeout_and_a_cancel_both_tell_the_server() {
    let gateway = Gateway::start().await;
    integrate(&gateway, "https://127.0.0.1:1/mcp", json!({})).await;
    let tool = echo_tool(&gateway, json!({})).await;
    let cases = [
        ("standard", "timeout"),
        ("standard", "cancelled"),
        ("idempotent", "cancelled"),
        ("at_most_once", "interrupted"),
    ];
    for (number, (delivery, outcome)) in cases.into_iter().enumerate() {
        for revision in [HANDSHAKE, STATELESS] {
            let (server, id) =
                (McpServer::on(Protocol::TLS[number % 2], revision).await, format!("c{number}-{revision}"));
            gateway.patch(DOCS, json!({"base_url": server.origin.url()})).await.expect(200);
            gateway.patch(&tool.path(), json!({"delivery": delivery})).await.expect(200);
            tool.call().await.outcome("ok");
            let closed = stall(&server);
            let cancelling = async {
                eventually("the call", async || server.runs() == 2).await;
                if outcome != "timeout" {
                    gateway.post_raw(&format!("/v1/calls/{id}/cancel"), "").await.expect(202);
                }
            };
            let call = json!({"call_id": id, "timeout_ms": if outcome == "timeout" { 1000 } else { 30_000 }});
            tokio::join!(tool.call_with(call), cancelling).0.failure(outcome, true);

            soon("the stream to close", closed.cancelled()).await;
            if revision == HANDSHAKE {
                eventually("the notification", async || server.methods().last().unwrap() == "notifications/cancelled")
                    .await;
                let (told, call) = (server.origin.last_request(), server.state().ran[1].clone());
                assert_eq!(told.json()["params"]["requestId"], call.json()["id"]);
                assert_eq!(told.header("mcp-session-id"), call.header("mcp-session-id"));
            }
        }
    }
}

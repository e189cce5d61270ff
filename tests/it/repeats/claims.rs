//! `at_most_once` calls across replicas, restarts and crashes.

use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn copies_on_two_replicas_reach_the_origin_once() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let here = tool(&gateway, &origin.url(), "at_most_once").await;
    let replica = gateway.site.start_replica().await;
    let copies: Vec<_> = (0..20).flat_map(|_| [spawn(&here, "c"), spawn(&here.via(&replica), "c")]).collect();
    wait_for_in_flight(&gateway, 20).await;
    wait_for_in_flight(&replica, 20).await;
    gate.open();
    let replies = join_all(copies).await;
    assert_eq!(replies.iter().filter(|reply| replayed(reply.as_ref().unwrap(), "ok")).count(), 39);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn only_a_claim_outlives_the_process() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (site, mut tools) = (gateway.site.clone(), Vec::new());
    for mode in MODES {
        let tool = tool(&gateway, &origin.url(), mode).await;
        call(&tool, mode).await.outcome("ok");
        tools.push((mode, tool));
    }
    gateway.stop("KILL").await;
    let gateway = site.start().await;
    assert_eq!(read(&gateway, "at_most_once").await.json["response"]["result"], json!({"fine": true}));
    let changed = ids_and("at_most_once", "arguments", json!({"seats": 2}));
    tools[2].1.via(&gateway).call_with(changed).await.refusal(409, "conflict");
    for (mode, tool) in tools {
        assert_eq!(replayed(&call(&tool.via(&gateway), mode).await, "ok"), mode == "at_most_once");
    }
    assert_eq!(origin.requests().len(), 5);
    assert!(!site.store_reveals("\"fine\"").await);
}

#[tokio::test]
async fn a_claim_whose_process_was_killed_ends_as_interrupted() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = gateway.tool_with(&origin.url(), json!({"delivery": "at_most_once", "timeout_ms": 3000})).await;
    let (site, _caller) = (gateway.site.clone(), dial(&gateway, &tool, "c").await);
    origin.wait_for_requests(1).await;
    gateway.stop("KILL").await;
    gate.open();
    let gateway = site.start().await;
    call(&tool.via(&gateway), "c").await.failure("interrupted", true);
    let status = read(&gateway, "c").await.json;
    assert_eq!([&status["state"], &status["response"]["outcome"]], ["done", "interrupted"]);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_stopping_gateway_saves_the_result_of_a_call_whose_caller_left() {
    let (mut gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = tool(&gateway, &origin.url(), "at_most_once").await;
    let caller = dial(&gateway, &tool, "c").await;
    origin.wait_for_requests(1).await;
    drop(caller);
    gateway.settle().await;
    gateway.process.signal("TERM");
    eventually("the listener to close", async || TcpStream::connect(gateway.addr).await.is_err()).await;
    gate.open();
    assert_eq!(gateway.process.exit().await.code, Some(0));
    assert_eq!(read(&*gateway.site.start().await, "c").await.json["response"]["outcome"], "ok");
}

#[tokio::test]
async fn a_repeat_waits_no_longer_than_its_own_timeout() {
    repeat_impatiently(false).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_repeat_on_another_replica_waits_no_longer_than_its_own_timeout() {
    repeat_impatiently(true).await;
}

async fn repeat_impatiently(on_a_replica: bool) {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = tool(&gateway, &origin.url(), "at_most_once").await;
    let other = if on_a_replica { &gateway.site.start_replica().await } else { &gateway };
    let first = spawn(&tool, "c");
    origin.wait_for_requests(1).await;
    tool.via(other).call_with(ids_and("c", "timeout_ms", 200)).await.failure("timeout", true);
    gate.open();
    first.await.unwrap().outcome("ok");
    assert!(replayed(&call(&tool.via(other), "c").await, "ok"));
}

//! What makes two requests one call, and what the second is told.

use futures_util::future::join_all;
use serde_json::json;

use super::*;
use crate::support::{Site, net, reply};

#[tokio::test]
async fn a_hundred_copies_at_once_reach_the_origin_once() {
    let gateway = Site::new().await.set("server.workers", 2).start().await;
    for mode in MODES {
        let (origin, gate) = stalled().await;
        let tool = tool(&gateway, &origin.url(), mode).await;
        let copies: Vec<_> = (0..100).map(|_| spawn(&tool, mode)).collect();
        wait_for_in_flight(&gateway, 100).await;
        gate.open();
        let replies = join_all(copies).await;
        assert_eq!(replies.iter().filter(|reply| replayed(reply.as_ref().unwrap(), "ok")).count(), 99, "{mode}");
        assert_eq!(origin.requests().len(), 1, "{mode}");
    }
    let metrics = gateway.metrics().await;
    assert_eq!(metrics.sum("toolgate_calls_replayed_total", &[]), 297.0);
    assert_eq!(metrics.sum("toolgate_calls_total", &[]), 3.0);
}

#[tokio::test]
async fn a_caller_that_hung_up_gets_the_result_by_sending_the_call_again() {
    let gateway = Gateway::start().await;
    for mode in ["standard", "at_most_once"] {
        let (origin, gate) = stalled().await;
        let tool = tool(&gateway, &origin.url(), mode).await;
        let caller = dial(&gateway, &tool, mode).await;
        origin.wait_for_requests(1).await;
        drop(caller);
        gateway.settle().await;
        gate.open();
        wait_for_state(&gateway, mode, "done").await;
        let result = call(&tool, mode).await.outcome("ok");
        assert_eq!((&result["replayed"], &result["result"]), (&json!(true), &json!({"fine": true})));
        assert_eq!(origin.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_idempotent_call_is_aborted_and_forgotten_when_its_last_waiter_leaves() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = tool(&gateway, &origin.url(), "idempotent").await;
    let alone = dial(&gateway, &tool, "left").await;
    origin.wait_for_requests(1).await;
    drop(alone);
    eventually("the call to be forgotten", async || read(&gateway, "left").await.status == 404).await;

    let first = dial(&gateway, &tool, "shared").await;
    origin.wait_for_requests(2).await;
    let second = spawn(&tool, "shared");
    wait_for_in_flight(&gateway, 2).await;
    drop(first);
    gateway.settle().await;
    gate.open();
    assert!(replayed(&second.await.unwrap(), "ok"));
    assert!(!replayed(&call(&tool, "left").await, "ok"));
    assert_eq!(origin.requests().len(), 3);
}

#[tokio::test]
async fn an_id_reused_with_other_content_is_a_conflict() {
    let gateway = Gateway::start().await;
    for mode in MODES {
        let (origin, gate) = stalled().await;
        let (first, other) = (tool(&gateway, &origin.url(), mode).await, tool(&gateway, &origin.url(), mode).await);
        let assert_conflicts = async || {
            for (field, value) in [
                ("tool", json!(other.name)),
                ("arguments", json!({"seats": 2})),
                ("arguments", json!("{\"seats\":")),
                ("agent_id", json!("a")),
                ("end_user_id", json!("u")),
                ("variables", json!({"v": 1})),
                ("background", json!(true)),
            ] {
                let error = first.call_with(ids_and(mode, field, value)).await.refusal(409, "conflict");
                assert_eq!(error["field"], "call_id", "{mode} {field}");
            }
        };
        let running = spawn(&first, mode);
        origin.wait_for_requests(1).await;
        assert_conflicts().await;
        gate.open();
        running.await.unwrap().outcome("ok");
        assert_conflicts().await;
        for (field, value) in [("tool", json!(first.id)), ("arguments", json!("{ }")), ("timeout_ms", json!(9000))] {
            assert!(replayed(&first.call_with(ids_and(mode, field, value)).await, "ok"), "{mode} {field}");
        }
        assert_eq!(origin.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_id_belongs_to_its_session_and_organisation() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).start().await;
    let (origin, acme) = (Origin::start().await, gateway.new_org("acme").await);
    for mode in MODES {
        let ours = tool(&gateway, &origin.url(), mode).await;
        call(&ours, mode).await.outcome("ok");
        read(&acme, mode).await.refusal(404, "not_found");
        assert!(!replayed(&call(&tool(&acme, &origin.url(), mode).await, mode).await, "ok"));
        for session in [json!("other"), json!(null)] {
            assert!(!replayed(&ours.call_with(ids_and(mode, "session_id", session)).await, "ok"));
        }
    }
    cancel(&acme, "theirs").await;
    call(&tool(&gateway, &origin.url(), "at_most_once").await, "theirs").await.outcome("ok");
    assert_eq!(origin.requests().len(), 13);
}

#[tokio::test]
async fn only_outcomes_that_sent_something_are_stored() {
    let (gateway, closed) = (Gateway::start().await, net::closed_port());
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(500, json!({}))).await;
    for mode in MODES {
        let tool = tool(&gateway, &format!("https://{}/", closed.local_addr().unwrap()), mode).await;
        for (body, outcome) in [
            (ids_and(mode, "tool", "nothing"), "unknown_tool"),
            (ids_and(mode, "arguments", "[1]"), "invalid_arguments"),
            (ids(mode), "unreachable"),
        ] {
            tool.call_with(body).await.failure(outcome, false);
            read(&gateway, mode).await.refusal(404, "not_found");
        }
        patch(&gateway, &tool, json!({"url": origin.url()})).await;
        assert!(!replayed(&call(&tool, mode).await, "http_error"));
        assert!(replayed(&call(&tool, mode).await, "http_error"));
    }
    assert_eq!(origin.requests().len(), 3);
}

#[tokio::test]
async fn generated_ids_are_not_remembered() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let result = tool.call_with(json!({"session_id": "s"})).await.outcome("ok");
    let id = result["call_id"].as_str().unwrap();
    assert_eq!(gateway.metrics().await.sum("toolgate_replay_bytes", &[]), 0.0);
    read(&gateway, id).await.refusal(404, "not_found");
    assert!(!replayed(&call(&tool, id).await, "ok"));
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn a_confirmed_call_is_replayed_without_asking_again() {
    let mut gateway = Gateway::start().await;
    for mode in MODES {
        let origin = Origin::start().await;
        let tool = gateway.tool_with(&origin.url(), json!({"delivery": mode, "ask_first": true})).await;
        let asked = call(&tool, mode).await.outcome("needs_confirmation");
        assert!(!replayed(&call(&tool, mode).await, "needs_confirmation"));
        let confirmed = ids_and(mode, "confirmation_token", asked["confirmation_token"].clone());
        let replies = join_all((0..10).map(|_| tool.call_with(confirmed.clone()))).await;
        assert_eq!(replies.iter().filter(|reply| replayed(reply, "ok")).count(), 9, "{mode}");
        assert!(replayed(&call(&tool, mode).await, "ok"));
        if mode == "at_most_once" {
            gateway = gateway.restart().await;
            assert!(replayed(&tool.via(&gateway).call_with(confirmed).await, "ok"));
        }
        assert_eq!(origin.requests().len(), 1);
    }
}

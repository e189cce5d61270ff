//! `repeat_window_secs`: a call with the content of an earlier one, under another id.

use futures_util::future::join_all;

use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::{App, Grpc, Site, net, reply, tool_body};

/// Asserts that a reply is a repeat by the window, under its own id.
#[track_caller]
pub fn assert_repeats(reply: &Reply, call_id: &str, outcome: &str) {
    assert!(replayed(reply, outcome), "{}", reply.text);
    assert_eq!(reply.json["call_id"], call_id);
    assert!(reply.json["notice"].as_str().unwrap().contains("repeats an earlier call"), "{}", reply.text);
}

#[tokio::test]
async fn a_repeat_joins_or_is_replayed_under_its_own_id() {
    for mode in MODES {
        let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
        let tool = windowed(&gateway, &origin.url(), mode).await;
        let first = spawn(&tool, "first");
        origin.wait_for_requests(1).await;
        let joined = spawn(&tool, "joined");
        wait_for_in_flight(&gateway, 2).await;
        tool.call_with(ids_and("impatient", "timeout_ms", 100)).await.failure("timeout", true);
        gate.open();

        assert_eq!(first.await.unwrap().outcome("ok").get("notice"), None);
        assert_repeats(&joined.await.unwrap(), "joined", "ok");
        assert_repeats(&call(&tool, "later").await, "later", "ok");
        assert_repeats(&call(&tool, "impatient").await, "impatient", "ok");
        let request = CallRequest { tool: tool.id.clone(), session_id: "s".into(), ..Default::default() };
        let over_grpc = Grpc::connect(gateway.addr).await.call(request).await.unwrap();
        assert!(over_grpc.replayed && over_grpc.notice.contains("repeats"));

        // The repeat's id stays taken after the window has closed.
        patch(&gateway, &tool, json!({"repeat_window_secs": 0})).await;
        assert_repeats(&call(&tool, "later").await, "later", "ok");
        tool.call_with(ids_and("later", "arguments", json!({"a": 1}))).await.refusal(409, "conflict");
        let status = read(&gateway, "later").await.expect(200).json;
        assert_eq!([&status["response"]["call_id"], &status["response"]["outcome"]], ["later", "ok"]);
        assert_eq!(origin.requests().len(), 1, "{mode}");
        assert!(!replayed(&call(&tool, "new").await, "ok"));
    }
}

#[tokio::test]
async fn calls_that_differ_in_anything_but_their_id_are_never_joined() {
    for mode in ["standard", "at_most_once"] {
        let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).start().await;
        let (origin, acme) = (Origin::start().await, gateway.new_org("acme").await);
        let (tool, other) =
            (windowed(&gateway, &origin.url(), mode).await, windowed(&gateway, &origin.url(), mode).await);
        let theirs = windowed(&acme, &origin.url(), mode).await;
        for agent in ["a1", "a2"] {
            let tools = json!({"tool_ids": [tool.id, other.id]});
            gateway.put(&format!("/v1/agents/{agent}/tools"), tools).await.expect(200);
        }
        let body = json!({"session_id": "s1", "agent_id": "a1", "end_user_id": "u1",
            "arguments": {"a": 1, "b": "x"}, "variables": {"v": 1, "w": 2}});
        tool.call_with(body.clone()).await.outcome("ok");

        let changes = json!({"session_id": "s2", "agent_id": "a2", "end_user_id": "u2", "arguments": {"a": 2, "b": "x"},
            "variables": {"v": 2, "w": 2}});
        for (field, value) in changes.as_object().unwrap() {
            for value in [value.clone(), Value::Null] {
                let mut changed = body.clone();
                changed[field] = value;
                assert!(!replayed(&tool.call_with(changed).await, "ok"), "{mode} {field}");
            }
        }
        assert!(!replayed(&other.call_with(body.clone()).await, "ok"));
        for tool in [&tool, &theirs] {
            assert!(!replayed(&tool.call_with(json!({"session_id": "s3"})).await, "ok"));
            for _ in 0..2 {
                assert!(!replayed(&tool.call().await, "ok"), "there is no window without a session");
            }
        }
        let mut respelt = body;
        (respelt["arguments"], respelt["variables"]) =
            (json!(r#"{ "b": "\u0078", "a": 10.0e-1 }"#), json!({"w": 2, "v": 1}));
        assert!(replayed(&tool.call_with(respelt).await, "ok"));
    }
}

#[tokio::test]
async fn only_what_is_sent_counts() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fields = json!({"repeat_window_secs": 3600, "request": {"method": "POST", "body": {"a": {"variable": "account"}}},
        "parameters": {"type": "object", "properties": {"sum": {"type": "integer"}}}});
    let tool = gateway.tool_with(&origin.url(), fields).await;
    for (arguments, variables, repeats) in [
        (r#"{"sum": 5}"#, json!({"account": 1, "turn": 1}), false),
        (r#"{"sum": 5.0}"#, json!({"account": 1, "turn": 2}), true),
        (r#"{"sum": 5}"#, json!({"account": 2, "turn": 2}), false),
        (r#"{"sum": 5}"#, json!({"account": 2, "caller_number": "+15555550123"}), false),
    ] {
        let body = json!({"session_id": "s", "arguments": arguments, "variables": variables});
        assert_eq!(replayed(&tool.call_with(body).await, "ok"), repeats, "{variables}");
    }
}

#[tokio::test]
async fn a_call_that_sent_nothing_or_got_a_4xx_opens_none() {
    let (gateway, closed) = (Gateway::start().await, net::closed_port());
    for mode in MODES {
        let down = windowed(&gateway, &format!("https://{}/", closed.local_addr().unwrap()), mode).await;
        for _ in 0..2 {
            assert!(!replayed(&down.call_with(json!({"session_id": "s"})).await, "unreachable"));
        }
        for (status, opens) in [(400, false), (499, false), (500, true)] {
            let origin = Origin::on(Protocol::Http1).reply(move |_| reply::json(status, json!({}))).await;
            let tool = windowed(&gateway, &origin.url(), mode).await;
            let ask = async || replayed(&tool.call_with(json!({"session_id": "s"})).await, "http_error");
            assert_eq!([ask().await, ask().await], [false, opens], "{mode} {status}");
        }
    }
}

#[tokio::test]
async fn it_closes_after_its_length_however_often_it_is_used() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for mode in ["standard", "at_most_once"] {
        let tool = windowed(&gateway, &origin.url(), mode).await;
        let is_new = async || !replayed(&tool.call_with(json!({"session_id": "s"})).await, "ok");
        assert_eq!([is_new().await, is_new().await], [true, false]);
        patch(&gateway, &tool, json!({"repeat_window_secs": 1})).await;
        eventually("the window to be shortened", is_new).await;
        eventually("the window to close", is_new).await;
    }
    assert_eq!(origin.requests().len(), 6);
}

#[tokio::test]
async fn a_fresh_token_makes_a_new_call_and_a_repeat_asks_nobody() {
    for mode in ["standard", "at_most_once"] {
        let (gateway, origin) = (Gateway::start().await, Origin::start().await);
        let tool = windowed(&gateway, &origin.url(), mode).await;
        patch(&gateway, &tool, json!({"ask_first": true})).await;
        let token = async |id| call(&tool, id).await.outcome("needs_confirmation")["confirmation_token"].clone();
        let (one, two) = (token("a").await, token("b").await);
        let confirm = async |id, token: &Value| tool.call_with(ids_and(id, "confirmation_token", token.clone())).await;

        assert!(!replayed(&confirm("a", &one).await, "ok"));
        assert_repeats(&call(&tool, "c").await, "c", "ok");
        assert_repeats(&confirm("d", &one).await, "d", "ok");
        assert!(!replayed(&confirm("b", &two).await, "ok"));
        assert_eq!(origin.requests().len(), 2);
    }
}

#[tokio::test]
async fn one_callers_leaving_or_cancelling_ends_no_others_call() {
    let (gateway, (origin, gate)) = (Gateway::start().await, stalled().await);
    let tool = windowed(&gateway, &origin.url(), "idempotent").await;
    let first = dial(&gateway, &tool, "first").await;
    origin.wait_for_requests(1).await;
    let (unwanted, wanted) = (spawn(&tool, "unwanted"), spawn(&tool, "wanted"));
    wait_for_in_flight(&gateway, 3).await;
    drop(first);
    cancel(&gateway, "unwanted").await;
    unwanted.await.unwrap().failure("cancelled", false);
    assert_eq!((&read(&gateway, "first").await.json["state"], origin.requests().len()), (&json!("running"), 1));

    cancel(&gateway, "first").await;
    origin.wait_for_requests(2).await;
    gate.open();
    assert!(!replayed(&wanted.await.unwrap(), "ok"));
    let [aborted, again] = &origin.requests()[..] else { panic!("two requests") };
    assert_eq!(aborted.header("idempotency-key").unwrap(), again.header("idempotency-key").unwrap());
}

#[tokio::test]
async fn of_many_equal_calls_on_several_workers_one_runs() {
    let (gateway, origin) = (Site::new().await.set("server.workers", 3).start().await, Origin::start().await);
    for (sent, mode) in (1..).zip(MODES) {
        let tool = windowed(&gateway, &origin.url(), mode).await;
        let replies = join_all((0..30).map(|number| spawn(&tool, &format!("{mode}{number}")))).await;
        assert_eq!(replies.iter().filter(|reply| !replayed(reply.as_ref().unwrap(), "ok")).count(), 1);
        assert_eq!(origin.requests().len(), sent);
    }
}

#[tokio::test]
async fn an_app_is_told_once() {
    let gateway = Gateway::start().await;
    let fields = json!({"name": "show", "kind": "app", "url": null, "repeat_window_secs": 3600});
    gateway.post("/v1/tools", tool_body("", fields)).await.expect(201);
    let mut app = App::connect(&gateway, "s").await;
    tokio::join!(gateway.post("/v1/calls", ids_and("a", "tool", "show")), app.echo()).0.outcome("ok");
    assert_repeats(&gateway.post("/v1/calls", ids_and("b", "tool", "show")).await, "b", "ok");
    app.assert_quiet().await;
}

#[tokio::test]
async fn the_length_is_checked_on_save() {
    let gateway = Gateway::start().await;
    for length in [json!(-1), json!(3601), json!(1.5), json!("60")] {
        let body = tool_body("https://127.0.0.1/", json!({"repeat_window_secs": length}));
        assert_eq!(gateway.post("/v1/tools", body).await.refusal(422, "validation")["field"], "repeat_window_secs");
    }
}

//! Calls to an app that behaves.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::join;

use super::{app_tool, assert_serves, call, text};
use crate::support::{App, Gateway, Reply, Site, eventually};

async fn connected() -> (Gateway, App) {
    let gateway = Site::new().await.set("limits.result_max_bytes", 1024).start().await;
    app_tool(&gateway, "show", json!({})).await;
    let app = App::connect(&gateway, "s1").await;
    (gateway, app)
}

/// The result of a call whose answer has these further members.
async fn answered_with(gateway: &Gateway, app: &mut App, members: &str) -> Reply {
    let answer = async {
        let id = &app.frame().await["call_id"];
        app.send(format!(r#"{{"type":"tool_result","call_id":{id}{members}}}"#)).await;
    };
    join!(call(gateway, "show", "s1"), answer).0
}

#[tokio::test]
async fn the_app_gets_the_call_without_variables_and_numbers_keep_their_digits() {
    let (gateway, mut app) = connected().await;
    let body = r#"{"tool":"show","session_id":"s1","call_id":"c1","arguments":{"n":123456789012345678901234567890},
        "variables":{"pin":"1234"}}"#;
    let (reply, ()) = join!(gateway.post_raw("/v1/calls", body), async {
        let frame = concat!(
            r#"{"type":"tool_call","call_id":"c1","tool":"show","#,
            r#""arguments":{"n":123456789012345678901234567890},"action_only":false}"#
        );
        assert_eq!(app.message().await.to_text().unwrap(), frame);
        app.send(r#"{"type":"tool_result","call_id":"c1","result":[0.10,98765432109876543210987654321]}"#).await;
    });
    assert_eq!(reply.outcome("ok")["status"], Value::Null);
    assert!(reply.text.contains("[0.10,98765432109876543210987654321]"), "{}", reply.text);
    assert_eq!(gateway.metrics().await.sum("toolgate_calls_total", &[("kind", "app"), ("outcome", "ok")]), 1.0);
}

#[tokio::test]
async fn an_answer_is_a_result_or_an_error() {
    let (gateway, mut app) = connected().await;
    for (members, result) in [
        (r#","result":"shown""#, json!("shown")),
        (r#","result":null"#, Value::Null),
        ("", Value::Null),
        (r#","result":false,"error":null"#, json!(false)),
    ] {
        assert_eq!(answered_with(&gateway, &mut app, members).await.outcome("ok")["result"], result, "{members}");
    }
    let long = format!(r#","error":"no camera{}""#, "!".repeat(5000));
    for members in [r#","error":"no camera""#, r#","result":1,"error":{"why":"no camera"}"#, &long] {
        let error = answered_with(&gateway, &mut app, members).await.failure("app_error", false);
        assert!(error.contains("no camera") && error.len() < 1000, "{error}");
    }
}

#[tokio::test]
async fn a_long_answer_is_cut_between_characters() {
    let (gateway, mut app) = connected().await;
    let answer = json!({"ab": "é".repeat(2000)}).to_string();
    let result = answered_with(&gateway, &mut app, &format!(r#","result":{answer}"#)).await.outcome("ok");
    assert_eq!((text(&result["result"]).as_str(), &result["truncated"]), (&answer[..1023], &json!(true)));
}

#[tokio::test]
async fn what_cannot_be_sent_never_reaches_an_app() {
    let (gateway, mut app) = connected().await;
    let refusal = gateway.post("/v1/calls", json!({"tool": "show"})).await.refusal(422, "validation");
    assert_eq!(refusal["field"], "session_id");
    call(&gateway, "show", "another").await.failure("app_unavailable", false);
    let unfinished = json!({"tool": "show", "session_id": "s1", "arguments": "{\"a\":"});
    gateway.post("/v1/calls", unfinished).await.failure("invalid_arguments", false);
    app.assert_quiet().await;
}

#[tokio::test]
async fn action_only_waits_for_no_answer() {
    let (gateway, mut app) = connected().await;
    app_tool(&gateway, "beep", json!({"action_only": true})).await;
    assert_eq!(call(&gateway, "beep", "s1").await.outcome("ok")["result"], Value::Null);
    call(&gateway, "beep", "another").await.failure("app_unavailable", false);
    let frame = app.frame().await;
    assert_eq!((&frame["tool"], &frame["action_only"]), (&json!("beep"), &json!(true)));
    app.answer(&frame["call_id"], json!("unasked")).await;
    app.assert_quiet().await;
}

#[tokio::test]
async fn a_timeout_is_cancelled_in_the_app_and_a_late_answer_is_ignored() {
    let (gateway, mut app) = connected().await;
    let body = json!({"tool": "show", "session_id": "s1", "call_id": "c1", "timeout_ms": 1000});
    gateway.post("/v1/calls", body).await.failure("timeout", true);
    assert_eq!(app.frame().await["type"], "tool_call");
    assert_eq!(app.frame().await, json!({"type": "tool_cancel", "call_id": "c1"}));
    app.answer(&json!("c1"), json!("late")).await;
    assert_serves(&gateway, &mut app, "s1").await;
}

#[tokio::test]
async fn many_answers_in_any_order_reach_their_own_calls() {
    // More than an app may send that answer no call: real answers are not a flood.
    const CALLS: usize = 250;
    let (gateway, mut app) = connected().await;
    let body = |n| json!({"tool": "show", "session_id": "s1", "arguments": {"n": n}});
    let (replies, ()) =
        join!(join_all((0..CALLS).map(|n| gateway.post("/v1/calls", body(n)))), app.answer_in_reverse(CALLS));
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!(reply.outcome("ok")["result"], n);
    }
}

#[tokio::test]
async fn only_the_sessions_own_app_can_answer() {
    let (gateway, mut app) = connected().await;
    let acme = gateway.new_org("acme").await;
    let strangers = [App::connect(&gateway, "s2").await, App::connect(&acme, "s1").await];
    let (reply, ()) = join!(call(&gateway, "show", "s1"), async {
        let id = &app.frame().await["call_id"];
        for mut stranger in strangers {
            stranger.answer(id, json!("a stranger's")).await;
            stranger.assert_quiet().await;
        }
        app.answer(id, json!("its own")).await;
    });
    assert_eq!(reply.outcome("ok")["result"], "its own");
}

#[tokio::test]
async fn a_dropped_socket_ends_its_calls_without_waiting_for_their_timeout() {
    let (gateway, mut app) = connected().await;
    let (first, second, ()) = join!(call(&gateway, "show", "s1"), call(&gateway, "show", "s1"), async move {
        app.frame().await;
        app.frame().await;
    });
    first.failure("app_unavailable", true);
    second.failure("app_unavailable", true);
    call(&gateway, "show", "s1").await.failure("app_unavailable", false);
    assert_serves(&gateway, &mut App::connect(&gateway, "s1").await, "s1").await;
}

#[tokio::test]
async fn a_newer_socket_replaces_the_older_and_ends_its_calls() {
    let (gateway, mut older) = connected().await;
    let (reply, mut newer) = join!(call(&gateway, "show", "s1"), async {
        older.frame().await;
        App::connect(&gateway, "s1").await
    });
    reply.failure("app_unavailable", true);
    assert_eq!(older.closed().await.0, 4000);
    assert_serves(&gateway, &mut newer, "s1").await;
}

#[tokio::test]
async fn a_stopping_gateway_lets_the_app_answer_before_it_closes_the_socket() {
    let (gateway, mut app) = connected().await;
    let (reply, ()) = join!(call(&gateway, "show", "s1"), async {
        let frame = app.frame().await;
        gateway.process.signal("TERM");
        eventually("the drain", async || gateway.ops.get("/readyz").await.status == 503).await;
        app.answer(&frame["call_id"], json!("in time")).await;
    });
    assert_eq!(reply.outcome("ok")["result"], "in time");
    assert_eq!(app.closed().await.0, 1001);
}

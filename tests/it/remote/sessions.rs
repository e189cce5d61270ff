//! Revisions and sessions, and when a call is sent a second time.

use futures_util::future::join_all;

use super::server::{HANDSHAKE, STATELESS, error, events};
use super::*;
use crate::jobs::ended;
use crate::support::{Protocol, Site, reply};

#[tokio::test]
async fn each_revision_is_spoken_and_a_warm_call_is_one_request() {
    for (protocol, revision) in [STATELESS, HANDSHAKE, "2025-06-18", "2025-03-26"].into_iter().enumerate() {
        let (gateway, server) = (Gateway::start().await, McpServer::on(Protocol::TLS[protocol % 2], revision).await);
        let tool = connect(&gateway, &server, json!({})).await;
        join_all((0..5).map(|_| tool.call())).await.iter().for_each(|reply| drop(reply.outcome("ok")));
        let handshake: &[_] = if revision == STATELESS { &[] } else { &["initialize", "notifications/initialized"] };
        assert_eq!(server.methods(), [&["server/discover"], handshake, &["tools/call"; 5]].concat(), "{revision}");
    }
}

#[tokio::test]
async fn a_revision_that_is_not_spoken_is_named_and_nothing_is_sent() {
    let (gateway, server) = (Gateway::start().await, McpServer::start("2024-11-05").await);
    let error = connect(&gateway, &server, json!({})).await.call().await.failure("bad_response", false);
    assert!(error.contains("\"2024-11-05\"") && error.contains("2025-03-26"), "{error}");
    assert_eq!(server.runs(), 0);
}

#[tokio::test]
async fn a_server_that_changes_its_revision_is_followed() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let tool = connect(&gateway, &server, json!({"delivery": "at_most_once"})).await;
    for (calls, revision) in [HANDSHAKE, STATELESS, "2025-06-18"].into_iter().enumerate() {
        server.state().revision = revision;
        tool.call().await.outcome("ok");
        assert_eq!(server.runs(), calls + 1);
    }
}

#[tokio::test]
async fn an_expired_session_is_opened_again_once_and_each_call_runs_once() {
    for status in [404, 400] {
        let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
        let tool = connect(&gateway, &server, json!({"delivery": "at_most_once"})).await;
        tool.call().await.outcome("ok");
        server.state().sessions.clear();
        server.state().unknown_session_status = status;
        join_all((0..5).map(|_| tool.call())).await.iter().for_each(|reply| drop(reply.outcome("ok")));
        assert_eq!((server.runs(), server.state().sessions.len()), (6, 1), "{status}");
    }
}

#[tokio::test]
async fn no_session_is_shared_between_people_or_organisations() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).set("server.workers", 2).start().await;
    let (server, other) = (McpServer::start(HANDSHAKE).await, gateway.new_org("other").await);
    let (ours, theirs) = (connect(&gateway, &server, json!({})).await, connect(&other, &server, json!({})).await);
    for _ in 0..2 {
        for (tool, end_user) in
            [(&ours, json!("ann")), (&ours, json!("bob")), (&ours, json!(null)), (&theirs, json!("ann"))]
        {
            let call = json!({"end_user_id": end_user, "session_id": "talk-7", "call_id": null, "variables": {"pin": "pin-4711"}});
            tool.call_with(call).await.outcome("ok");
        }
    }
    let sessions: Vec<_> =
        server.state().ran.iter().map(|seen| seen.header("mcp-session-id").unwrap().to_owned()).collect();
    assert_eq!(sessions, [1, 2, 3, 4, 1, 2, 3, 4].map(|number| format!("session-{number}")));
    let all_sent = format!("{:?}", server.origin.requests());
    for hidden in ["ann", "talk-7", "pin-4711", "call_", "idempotency", "signature"] {
        assert!(!all_sent.contains(&format!("\"{hidden}")) && !all_sent.contains(&format!("-{hidden}")), "{hidden}");
    }
}

#[tokio::test]
async fn sessions_stay_within_their_budget() {
    let gateway = Site::new().await.set("limits.org_remote_cache_bytes", 2000).start().await;
    let server = McpServer::start(HANDSHAKE).await;
    let tool = connect(&gateway, &server, json!({})).await;
    for person in 0..20 {
        tool.call_with(json!({"end_user_id": format!("p{person}")})).await.outcome("ok");
    }
    assert!((1.0..=2000.0).contains(&gateway.metrics().await.sum("toolgate_remote_cache_bytes", &[])));
}

#[tokio::test]
async fn a_call_that_may_have_run_is_sent_again_only_if_it_is_idempotent() {
    type Fault = fn(&crate::support::Seen) -> reply::Response;
    let faults: [(Fault, _, _); 4] = [
        (|_| events(futures_util::stream::empty()), "bad_response", 4),
        (|_| reply::bytes(502, &[], ""), "http_error", 4),
        // The session answers a ping, so these two are about the call.
        (|seen| error(400, seen, -32602), "tool_error", 1),
        (|seen| error(404, seen, -32002), "tool_error", 1),
    ];
    for revision in [HANDSHAKE, STATELESS] {
        let (gateway, server) = (Gateway::start().await, McpServer::start(revision).await);
        let tool = connect(&gateway, &server, json!({})).await;
        for (fault, outcome, idempotent_runs) in faults {
            server.on_call(fault);
            for (delivery, runs) in [("standard", 1), ("at_most_once", 1), ("idempotent", idempotent_runs)] {
                gateway.patch(&tool.path(), json!({"delivery": delivery})).await.expect(200);
                server.state().ran.clear();
                tool.call().await.outcome(outcome);
                assert_eq!(server.runs(), runs, "{revision} {outcome} {delivery}");
            }
        }
    }
}

#[tokio::test]
async fn a_server_without_ping_has_not_lost_its_session() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(HANDSHAKE).await);
    let tool = connect(&gateway, &server, json!({})).await;
    server.intercept(|seen| (seen.json()["method"] == "ping").then(|| error(400, seen, -32601)));
    for (calls, code) in [(1, -32602), (2, -32601)] {
        server.on_call(move |seen| error(400, seen, code));
        tool.call().await.outcome("tool_error");
        assert_eq!(server.runs(), calls);
    }
}

#[tokio::test]
async fn a_job_is_retried_only_if_it_did_not_run_or_is_idempotent() {
    let gateway = Site::new().await.set("background.retry_schedule_secs", vec![0.01, 0.01]).start().await;
    let server = McpServer::start(HANDSHAKE).await;
    let tool = connect(&gateway, &server, json!({})).await;
    let queue = async |id: &str| tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);

    let mut is_down = true;
    server.intercept(move |_| std::mem::take(&mut is_down).then(|| reply::bytes(503, &[], "")));
    queue("unopened").await;
    assert_eq!(ended(&gateway, "unopened", "done", "ok").await["attempts"].as_array().unwrap().len(), 2);

    server.on_call(|_| reply::bytes(500, &[], ""));
    queue("standard").await;
    ended(&gateway, "standard", "dead", "http_error").await;
    assert_eq!(server.runs(), 2);
    gateway.patch(&tool.path(), json!({"delivery": "idempotent"})).await.expect(200);
    queue("idempotent").await;
    ended(&gateway, "idempotent", "dead", "http_error").await;
    assert_eq!(server.runs(), 5);
}

#[tokio::test]
async fn repeats_confirmation_the_breaker_and_the_log_hold() {
    let gateway = Site::new().await.set("breaker.failures", 2).start().await;
    let server = McpServer::start(STATELESS).await;
    let tool = connect(&gateway, &server, json!({"ask_first": true, "repeat_window_secs": 60})).await;
    let asked = tool.call_with(json!({"session_id": "s"})).await.outcome("needs_confirmation");
    assert_eq!(server.origin.connections(), 0);
    tool.call_with(json!({"session_id": "s", "confirmation_token": asked["confirmation_token"]})).await.outcome("ok");
    assert_eq!(tool.call_with(json!({"session_id": "s"})).await.outcome("ok")["replayed"], true);
    assert_eq!(server.runs(), 1);

    gateway.patch(&tool.path(), json!({"ask_first": false})).await.expect(200);
    server.origin.close_connections().await;
    drop(server);
    for outcome in ["unreachable", "unreachable", "circuit_open"] {
        tool.call().await.outcome(outcome);
    }
    assert_eq!(gateway.metrics().await.sum("toolgate_calls_total", &[("kind", "mcp"), ("outcome", "ok")]), 1.0);
    let is_logged =
        async || gateway.get("/v1/log?outcome=circuit_open").await.json["data"][0]["outcome"] == "circuit_open";
    crate::support::eventually("the log", is_logged).await;
}

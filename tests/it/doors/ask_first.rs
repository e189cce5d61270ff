//! `ask_first`: nothing runs without a token, and a token runs one call.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::join;

use super::{app_tool, assign, full_schema, rpc, text};
use crate::support::grpc::proto::CallRequest;
use crate::support::{Api, App, Gateway, Grpc, Origin, Protocol, Tool, net, reply};

async fn guarded(api: &Api, url: &str, name: &str) -> Tool {
    let mut fields = full_schema(json!({"type": "object", "properties": {"sum": {"type": "integer"}}}));
    (fields["ask_first"], fields["name"]) = (json!(true), json!(name));
    api.tool_with(url, fields).await
}

async fn start() -> (Gateway, Origin, Tool) {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = guarded(&gateway, &origin.url(), "pay").await;
    (gateway, origin, tool)
}

/// Sends a call that must ask, and returns it with its token.
async fn confirmed(api: &Api, mut body: Value) -> Value {
    let reply = api.post("/v1/calls", body.clone()).await;
    let error = reply.failure("needs_confirmation", false);
    let token = text(&reply.json["confirmation_token"]);
    assert!(!error.contains(&token), "the model must not see the token");
    assert_ne!(body["confirmation_token"], token);
    body["confirmation_token"] = token.into();
    body
}

#[tokio::test]
async fn a_webhook_runs_once_for_each_token() {
    let (gateway, origin, _) = start().await;
    let mut body = confirmed(&gateway, json!({"tool": "pay", "call_id": "c1"})).await;
    let token = text(&body["confirmation_token"]);
    assert_eq!(origin.connections(), 0);
    assert!(!gateway.site.store_reveals(&token).await);

    let result = gateway.post("/v1/calls", body.clone()).await.outcome("ok");
    assert_eq!(result.get("confirmation_token"), None);
    assert!(!origin.last_request().text().contains(&token));
    body["call_id"] = json!("c2");
    confirmed(&gateway, body).await;
    for bad in ["", "yes", "tgc_0000", "é\0"] {
        confirmed(&gateway, json!({"tool": "pay", "confirmation_token": bad})).await;
    }
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn of_many_calls_with_one_token_over_both_doors_one_runs() {
    let (gateway, origin, _) = start().await;
    race_with_one_token(&gateway, Grpc::connect(gateway.addr).await, &origin).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_many_calls_with_one_token_over_two_replicas_one_runs() {
    let (gateway, origin, _) = start().await;
    let replica = gateway.site.start_replica().await;
    race_with_one_token(&gateway, Grpc::connect(replica.addr).await, &origin).await;
}

async fn race_with_one_token(gateway: &Gateway, grpc: Grpc, origin: &Origin) {
    for round in 1..=3 {
        let body = confirmed(gateway, json!({"tool": "pay"})).await;
        let request = CallRequest { confirmation_token: text(&body["confirmation_token"]), ..rpc("pay", "") };
        let (replies, responses) = join!(
            join_all((0..8).map(|_| gateway.post("/v1/calls", body.clone()))),
            join_all((0..8).map(|_| grpc.call(request.clone())))
        );
        let outcomes = replies.iter().map(|reply| text(&reply.json["outcome"]));
        let outcomes = outcomes.chain(responses.into_iter().map(|response| response.unwrap().outcome));
        assert_eq!(outcomes.filter(|outcome| outcome != "needs_confirmation").collect::<Vec<_>>(), ["ok"]);
        assert_eq!(origin.requests().len(), round);
    }
}

#[tokio::test]
async fn a_token_is_bound_to_all_of_a_call_but_its_id() {
    let (gateway, origin, tool) = start().await;
    let other = guarded(&gateway, &origin.url(), "refund").await;
    assign(&gateway, "a1", &[&tool, &other]).await;
    assign(&gateway, "a2", &[&tool]).await;
    let body = json!({"tool": "pay", "arguments": {"sum": 5}, "call_id": "c1", "agent_id": "a1", "session_id": "s1",
        "end_user_id": "u1", "variables": {"account": 1}});
    let mut body = confirmed(&gateway, body).await;
    let changes = json!({"tool": "refund", "arguments": {"sum": 500}, "agent_id": "a2", "session_id": "s2",
        "end_user_id": "u2", "variables": {"account": 2}});
    for (field, value) in changes.as_object().unwrap() {
        for value in [value.clone()].into_iter().chain((field != "tool").then_some(Value::Null)) {
            let mut changed = body.clone();
            changed[field] = value;
            confirmed(&gateway, changed).await;
        }
    }
    let acme = gateway.new_org("acme").await;
    assign(&acme, "a1", &[&guarded(&acme, super::URL, "pay").await]).await;
    confirmed(&acme, body.clone()).await;
    assert_eq!(origin.connections(), 0);

    (body["call_id"], body["tool"], body["arguments"]) = (json!("c2"), json!(tool.id), json!(r#"{"sum":5}"#));
    gateway.post("/v1/calls", body).await.outcome("ok");
}

#[tokio::test]
async fn a_change_to_the_tool_voids_its_tokens() {
    let (gateway, origin, tool) = start().await;
    let body = confirmed(&gateway, json!({"tool": "pay"})).await;
    gateway.patch(&format!("/v1/tools/{}", tool.id), json!({"description": "Pays twice."})).await.expect(200);
    let body = confirmed(&gateway, body).await;
    assert_eq!(origin.connections(), 0);
    gateway.post("/v1/calls", body).await.outcome("ok");
}

#[tokio::test]
async fn only_a_call_that_was_sent_spends_its_token() {
    let (gateway, closed) = (Gateway::start().await, net::closed_port());
    guarded(&gateway, &format!("https://{}/", closed.local_addr().unwrap()), "down").await;
    let body = confirmed(&gateway, json!({"tool": "down"})).await;
    for _ in 0..2 {
        gateway.post("/v1/calls", body.clone()).await.failure("unreachable", false);
    }
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(500, json!({}))).await;
    guarded(&gateway, &origin.url(), "broken").await;
    let body = confirmed(&gateway, json!({"tool": "broken"})).await;
    gateway.post("/v1/calls", body.clone()).await.failure("http_error", false);
    confirmed(&gateway, body).await;
}

#[tokio::test]
async fn nobody_is_asked_about_bad_arguments_or_a_test() {
    let (gateway, _origin, tool) = start().await;
    let result = tool.call_with(json!({"arguments": {"sum": "all"}})).await.outcome("invalid_arguments");
    assert_eq!(result.get("confirmation_token"), None);
    let tested = gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.expect(200);
    assert_eq!(tested.json["ok"], true);
}

#[tokio::test]
async fn an_app_tool_asks_too_and_an_absent_app_spends_no_token() {
    let gateway = Gateway::start().await;
    app_tool(&gateway, "show", json!({"ask_first": true})).await;
    let body = confirmed(&gateway, json!({"tool": "show", "session_id": "s1"})).await;
    gateway.post("/v1/calls", body.clone()).await.failure("app_unavailable", false);
    let mut app = App::connect(&gateway, "s1").await;
    join!(gateway.post("/v1/calls", body.clone()), app.echo()).0.outcome("ok");
    confirmed(&gateway, body).await;
    app.assert_quiet().await;
}

#[tokio::test]
async fn both_kinds_ask_over_grpc() {
    let (gateway, origin, _) = start().await;
    app_tool(&gateway, "show", json!({"ask_first": true})).await;
    let (grpc, mut app) = (Grpc::connect(gateway.addr).await, App::connect(&gateway, "s1").await);
    let calls = async {
        for tool in ["pay", "show"] {
            let mut request = CallRequest { session_id: "s1".into(), ..rpc(tool, r#"{"sum":5}"#) };
            let asked = grpc.call(request.clone()).await.unwrap();
            assert_eq!(asked.outcome, "needs_confirmation");
            request.confirmation_token = asked.confirmation_token;
            let changed = CallRequest { arguments_json: r#"{"sum":6}"#.into(), ..request.clone() };
            for (request, outcome) in
                [(changed, "needs_confirmation"), (request.clone(), "ok"), (request, "needs_confirmation")]
            {
                assert_eq!(grpc.call(request).await.unwrap().outcome, outcome, "{tool}");
            }
        }
    };
    join!(calls, app.echo());
    app.assert_quiet().await;
    assert_eq!(origin.requests().len(), 1);
}

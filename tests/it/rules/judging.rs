//! What rules do to live calls, jobs, tests and previews.

use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::{App, Grpc};

fn usual_rules() -> Value {
    json!({"rules": [ask("arguments.amount > 100"), deny("arguments.amount > 1000", "Refunds end at 1000.")]})
}

#[tokio::test]
async fn deny_wins_over_ask_and_no_token_or_spelling_gets_past_it() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), refund(usual_rules())).await;
    let asked = tool.call_with(of(100.5)).await.outcome("needs_confirmation");
    let with_token = |amount: f64| overlay(of(amount), json!({"confirmation_token": asked["confirmation_token"]}));
    assert_eq!(tool.call_with(with_token(1000.01)).await.failure("denied", false), "Refunds end at 1000.");
    tool.call_with(with_token(999.0)).await.outcome("needs_confirmation");
    for arguments in [r#"{"\u0061mount":1e4}"#, r#""{\"amount\":5000}""#, r#"{"amount":1000.000000000000000000001}"#] {
        tool.call_raw(arguments).await.failure("denied", false);
    }
    assert!(tool.call_with(of("5000")).await.failure("denied", false).contains("could not be evaluated"));
    assert!(
        tool.call_raw(r#"{"amount":1,"Amount":5000}"#).await.failure("invalid_arguments", false).contains("Amount")
    );
    tool.call_raw(r#"{"amount":1,"amount":5000}"#).await.outcome("invalid_arguments");
    tool.call_with(overlay(of(5000), json!({"background": true}))).await.failure("denied", false);
    let request =
        CallRequest { tool: tool.name.clone(), arguments_json: r#"{"amount":5000}"#.into(), ..Default::default() };
    assert_eq!(Grpc::connect(gateway.addr).await.call(request).await.unwrap().outcome, "denied");
    assert_eq!(origin.connections(), 0);

    tool.call_with(with_token(100.5)).await.outcome("ok");
    tool.call_with(of(100.0)).await.outcome("ok");
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn a_denial_is_audited_and_counted_without_values_and_is_no_failure_of_the_tool() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let rules = json!([deny("false", "No."), deny("arguments.amount == 'canary' || arguments.amount > 1", "No.")]);
    let tool = gateway.tool_with(&origin.url(), refund(json!({"rules": rules}))).await;
    tool.call_with(overlay(of("canary"), json!({"call_id": "c1"}))).await.outcome("denied");
    tool.call_with(of(json!(["canary"]))).await.outcome("denied");
    tool.call_raw(r#"{"amount":1,"canary":1}"#).await.outcome("invalid_arguments");

    let lines = gateway.audited("call.denied", 3).await;
    let first = ["tool", "call_id", "org", "owner", "index"].map(|field| lines[0][field].clone());
    assert_eq!(json!(first), json!([tool.name, "c1", "default", "tool", 1]));
    for (line, reason) in lines.iter().zip(["rule", "unevaluable", "undeclared_argument"]) {
        assert_eq!((&line["reason"], denials(&gateway, reason).await), (&json!(reason), 1.0));
    }
    assert_eq!(gateway.metrics().await.sum("toolgate_calls_total", &[("outcome", "denied")]), 2.0);
    assert!(!gateway.process.stderr().contains("canary"));
    let gateway = gateway.restart().await;
    assert_eq!(gateway.get(&tool.path()).await.json["recent_failures"], 0);
    assert_eq!(gateway.get("/v1/log?outcome=denied").await.json["data"].as_array().unwrap().len(), 2);
    assert!(!gateway.get("/v1/log").await.text.contains("canary"));
}

#[tokio::test]
async fn rules_read_the_runtimes_values_and_hold_for_every_kind() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let rules = json!({"rules": [deny("end_user_id == null || !variables.verified", "Sign in first.")]});
    gateway
        .post("/v1/integrations", json!({"name": "docs", "protocol": "mcp", "base_url": origin.url()}))
        .await
        .expect(201);
    let mut app = App::connect(&gateway, "s1").await;
    for (kind, arguments) in [
        (json!({"kind": "app", "url": null, "action_only": true, "name": "show"}), json!({})),
        (json!({"kind": "mcp", "url": null, "integration": "docs", "remote_name": "a"}), json!({})),
        (json!({"kind": "fetch", "url": null, "fetch": {"allow_hosts": ["127.0.0.1"]}}), json!({"url": origin.url()})),
    ] {
        let tool = gateway.tool_with("", overlay(kind, rules.clone())).await;
        for caller in
            [json!({}), json!({"end_user_id": "ann"}), json!({"end_user_id": "ann", "variables": {"verified": false}})]
        {
            let call = overlay(caller, json!({"session_id": "s1", "arguments": arguments}));
            tool.call_with(call.clone()).await.failure("denied", false);
            assert_eq!(preview(&gateway, &tool, call).await["rule"]["message"], "Sign in first.");
        }
    }
    app.assert_quiet().await;
    assert_eq!(origin.connections(), 0);
    let verified = json!({"tool": "show", "session_id": "s1", "end_user_id": "ann", "variables": {"verified": true}});
    gateway.post("/v1/calls", verified).await.outcome("ok");
}

#[tokio::test]
async fn an_integrations_rules_add_to_its_tools_and_a_preview_says_which_decided() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"rules": [deny("tool == 'refund' && arguments.amount < 0", "No charges.")]})).await;
    let tool = shop_tool(&gateway, "/refund", refund(overlay(usual_rules(), json!({"name": "refund"})))).await;
    assert_eq!(tool.call_with(of(-1)).await.failure("denied", false), "No charges.");

    assert!(preview(&gateway, &tool, of(1)).await.get("rule").is_none());
    let asks = preview(&gateway, &tool, of(101)).await;
    assert_eq!(
        (&asks["method"], &asks["rule"]),
        (&json!("GET"), &overlay(ask("arguments.amount > 100"), json!({"owner": "tool", "index": 0})))
    );
    for (amount, owner, index) in [(json!(1001), "tool", 1), (json!(-1), "integration", 0), (json!(null), "tool", 1)] {
        let shown = preview(&gateway, &tool, of(amount)).await;
        assert_eq!(
            json!([shown["outcome"], shown["rule"]["owner"], shown["rule"]["index"]]),
            json!(["denied", owner, index])
        );
    }
    assert_eq!(denials(&gateway, "rule").await, 1.0);

    let token = tool.call_with(of(101)).await.outcome("needs_confirmation")["confirmation_token"].clone();
    gateway.patch(SHOP, json!({"rules": null})).await.expect(200);
    tool.call_with(overlay(of(101), json!({"confirmation_token": token}))).await.outcome("needs_confirmation");
    assert_eq!(origin.connections(), 0);
    tool.call_with(of(-1)).await.outcome("ok");
}

#[tokio::test]
async fn a_test_and_a_waiting_job_obey_only_the_deny_rules_of_the_day() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let gateway = site.clone().set("background.concurrency", 0).start().await;
    let tool = gateway.tool_with(&origin.url(), refund(json!({}))).await;
    for (id, arguments) in [
        ("asks", json!({"amount": 500})),
        ("denied", json!({"amount": 5000})),
        ("odd", json!({"amount": 1, "Amount": 5000})),
    ] {
        tool.call_with(json!({"call_id": id, "background": true, "arguments": arguments})).await.expect(202);
    }
    gateway.patch(&tool.path(), usual_rules()).await.expect(200);
    tool.call_with(overlay(of(500), json!({"background": true}))).await.outcome("needs_confirmation");
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    ended(&gateway, "asks", "done", "ok").await;
    assert_eq!(ended(&gateway, "denied", "dead", "denied").await["response"]["error"], "Refunds end at 1000.");
    ended(&gateway, "odd", "dead", "invalid_arguments").await;
    for (amount, outcome) in [(500, "ok"), (5000, "denied")] {
        assert_eq!(gateway.post(&format!("{}/test", tool.path()), of(amount)).await.json["outcome"], outcome);
    }
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn rules_that_had_to_make_room_or_need_another_thread_give_the_same_ruling() {
    let (gateway, origin) = (Site::new().await.set("limits.org_schema_bytes", 1).start().await, Origin::start().await);
    let rules = json!({"rules": [deny("arguments.amount.exists(n, n > 1)", "Too much.")]});
    let (first, second) = (
        gateway.tool_with(&origin.url(), refund(rules.clone())).await,
        gateway.tool_with(&origin.url(), refund(rules)).await,
    );
    for tool in [&first, &second, &first] {
        let mut amounts = vec![1; 5000];
        tool.call_with(of(amounts.clone())).await.outcome("ok");
        amounts.push(2);
        assert_eq!(tool.call_with(of(amounts)).await.failure("denied", false), "Too much.");
    }
    assert!(first.call_with(of(vec![1; 400_000])).await.failure("denied", false).contains("too large"));
}

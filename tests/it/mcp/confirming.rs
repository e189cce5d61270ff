//! `ask_first`, by elicitation and by a runtime that asks by itself.

use super::*;
use crate::support::JsonBody;

async fn start() -> (Gateway, Origin, Tool) {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fields = json!({"name": "refund", "ask_first": true, "confirm_prompt": "Refund it?"});
    let tool = offer(&gateway, &origin.url(), fields).await;
    (gateway, origin, tool)
}

async fn call_in_2026(api: &Api, capabilities: Value, mut params: Value) -> Reply {
    params["name"] = json!("refund");
    params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities});
    let client = Client::new(api).with("mcp-protocol-version", "2026-07-28");
    client.with("mcp-method", "tools/call").with("mcp-name", "refund").request("tools/call", params).await
}

#[tokio::test]
async fn only_a_client_that_takes_forms_gets_one() {
    let (gateway, origin, tool) = start().await;
    for modes in [json!({}), json!({"form": {}}), json!({"form": {}, "url": {}})] {
        let reply = call_in_2026(&gateway, json!({"elicitation": modes}), json!({})).await.expect(200);
        assert_eq!(reply.json["result"]["inputRequests"]["confirm"]["params"]["message"], "Refund it?");
    }
    let older = json!({"code": "needs_confirmation", "confirmation_prompt": "Refund it?"});
    let mut newer = older.clone();
    newer["requiredCapabilities"] = json!({"elicitation": {"form": {}}});
    for capabilities in [json!({}), json!({"elicitation": {"url": {}}})] {
        assert_eq!(error(&call_in_2026(&gateway, capabilities, json!({})).await.expect(400), -32021), &newer);
    }
    assert_eq!(error(&Client::new(&gateway).call(&tool, json!({})).await.expect(200), -32600), &older);
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_yes_counts_only_with_the_state_that_was_given_out() {
    let (gateway, origin, _) = start().await;
    let call = async |params| call_in_2026(&gateway, json!({"elicitation": {}}), params).await;
    let accept = async |state: &str| {
        call(json!({"inputResponses": {"confirm": {"action": "accept"}}, "requestState": state})).await
    };
    let state = call(json!({})).await.json["result"]["requestState"].as_str().unwrap().to_owned();

    assert_eq!(error(&accept(&format!("{state}0")).await, -32602)["field"], "requestState");
    assert_eq!(accept(&format!("tgc_{}", "0".repeat(32))).await.json["result"]["resultType"], "input_required");
    outcome(&accept(&state).await, "ok");
    assert_eq!(accept(&state).await.json["result"]["resultType"], "input_required");
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_runtime_confirms_one_call_or_the_tools_that_it_names() {
    let (gateway, origin, tool) = start().await;
    let client = Client::new(&gateway);
    outcome(&client.call(&tool, json!({"toolgate/confirmed": true})).await, "ok");
    error(&client.call(&tool, json!({"toolgate/confirmed": false})).await, -32600);
    for names in ["refund", "cancel_order ,Refund,", &tool.id] {
        outcome(
            &client.with("toolgate-confirmed", "x").with("toolgate-confirmed", names).call(&tool, json!({})).await,
            "ok",
        );
    }
    for names in ["", "*", "true", "refunds, efund", "cancel_order"] {
        error(&client.with("toolgate-confirmed", names).call(&tool, json!({})).await, -32600);
    }
    let over_http = gateway.request(Method::POST, "/v1/calls").header("toolgate-confirmed", "refund");
    Reply::to(over_http.json(&json!({"tool": "refund"}))).await.outcome("needs_confirmation");
    assert_eq!(origin.requests().len(), 4);
}

#[tokio::test]
async fn an_ask_rule_is_lifted_only_by_a_yes_to_this_call_and_a_deny_rule_by_none() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let rules =
        json!([{"when": "true", "action": "ask"}, {"when": "end_user_id != null", "action": "deny", "message": "No."}]);
    let fields = json!({"name": "refund", "confirm_prompt": "Refund it?", "rules": rules, "rate_limits": [{"calls": 1, "per_secs": 600}]});
    let (tool, client) = (offer(&gateway, &origin.url(), fields).await, Client::new(&gateway));
    let asked = client.with("toolgate-confirmed", "refund").call(&tool, json!({})).await;
    assert_eq!(error(&asked, -32600)["confirmation_prompt"], "Refund it?");
    let denied = client.call(&tool, json!({"toolgate/confirmed": true, "toolgate/end_user_id": "ann"})).await;
    assert_eq!(
        (&outcome(&denied, "denied")["error"], &denied.json["result"]["isError"]),
        (&json!("No."), &json!(true))
    );
    assert_eq!(origin.connections(), 0);
    outcome(&client.call(&tool, json!({"toolgate/confirmed": true})).await, "ok");
    assert!(
        outcome(&client.call(&tool, json!({"toolgate/confirmed": true})).await, "rate_limited")["retry_after_secs"]
            .is_u64()
    );
}

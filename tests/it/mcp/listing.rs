//! What `tools/list` says of a tool beside its schema.

use super::*;
use crate::support::tool_body;

const URL: &str = "https://127.0.0.1:9/";

async fn listed(gateway: &Gateway, fields: Value) -> Value {
    let name = offer(gateway, URL, fields).await.name;
    let reply = Client::new(gateway).request("tools/list", json!({})).await;
    reply.json["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap().clone()
}

#[tokio::test]
async fn annotations_are_the_tools_own_or_follow_from_its_method_and_delivery() {
    let gateway = Gateway::start().await;
    for (method, delivery, expected) in [
        ("GET", "standard", json!({"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true})),
        ("GET", "at_most_once", json!({"readOnlyHint": false, "idempotentHint": false})),
        ("POST", "standard", json!({"readOnlyHint": false, "idempotentHint": false})),
        ("POST", "idempotent", json!({"readOnlyHint": false, "idempotentHint": true})),
        ("PUT", "standard", json!({"readOnlyHint": false, "idempotentHint": true})),
        ("DELETE", "standard", json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": true})),
    ] {
        let tool = listed(&gateway, json!({"request": {"method": method}, "delivery": delivery})).await;
        assert_eq!(tool["annotations"], expected, "{method} {delivery}");
    }
    let own = json!({"title": "Search", "readOnlyHint": true, "openWorldHint": false});
    assert_eq!(listed(&gateway, json!({"annotations": own})).await["annotations"], own);
}

#[tokio::test]
async fn bad_annotations_are_refused_on_save() {
    let gateway = Gateway::start().await;
    for (name, value) in
        [("readOnlyHint", json!("yes")), ("read_only_hint", json!(true)), ("title", json!("x".repeat(201)))]
    {
        let reply = gateway.post("/v1/tools", tool_body(URL, json!({"annotations": {name: value}}))).await;
        assert_eq!(reply.refusal(422, "validation")["field"], format!("annotations.{name}"));
    }
}

#[tokio::test]
async fn meta_has_what_a_runtime_acts_on() {
    let facts = json!({"ask_first": true, "filler": "One moment.", "timeout_ms": 4000, "delivery": "at_most_once"});
    assert_eq!(listed(&Gateway::start().await, facts.clone()).await["_meta"], json!({"toolgate/tool": facts}));
}

#[tokio::test]
async fn no_client_is_told_to_copy_an_argument_into_a_header() {
    let parameters = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let tool = listed(&Gateway::start().await, json!({"parameters": parameters})).await;
    assert_eq!(tool["inputSchema"]["properties"], json!({"region": {"type": "string"}}));
}

//! A tool that the first release would misread is kept from it. `side_by_side` has the same with that release itself.

use sqlx::Connection;

use super::*;
use crate::support::{Site, tool_body};

const URL: &str = "https://127.0.0.1:8443/";

/// Each with the field that makes it so.
pub fn newer_tools() -> Vec<(&'static str, Value)> {
    let auth = |field: &str, value: Value| json!({"auth": {"type": "oauth2_client_credentials", "token_url": URL, "client_id": "a", "client_secret": "b", field: value}});
    let schema = |schema: Value| ("parameters", json!({"parameters_dialect": "json_schema", "parameters": schema}));
    let repeated = Value::from_iter((0..65).map(|n| (format!("p{n}"), json!({"pattern": "a"}))));
    let request = |field: &str, value: Value| ("request", json!({"request": {"method": "POST", field: value}}));
    vec![
        ("repeat_window_secs", json!({"repeat_window_secs": 0})),
        ("confirm_prompt", json!({"confirm_prompt": "Sure?"})),
        ("rules", json!({"rules": [{"when": "false", "action": "deny"}]})),
        ("rate_limits", json!({"rate_limits": [{"calls": 100, "per_secs": 1}]})),
        ("signature_scheme", json!({"signature_scheme": "standard_webhooks_ed25519"})),
        ("annotations", json!({"annotations": {"readOnlyHint": true}})),
        ("result_headers", json!({"result_headers": ["Link"]})),
        ("result_variables", json!({"result_variables": {"a": "b"}})),
        ("error_fields", json!({"error_fields": ["a"]})),
        ("send_variables", json!({"send_variables": []})),
        ("auth.type", json!({"auth": {"type": "bearer", "token": "a"}})),
        request("caller_headers", json!(false)),
        request("content_type", json!("application/merge-patch+json")),
        request("encoding", json!("multipart")),
        request("whole_body", json!({"constant": 1})),
        request("body", json!({"a": {"call": "call_id"}})),
        request("body", json!({"a": {"array": []}})),
        request("body", json!({"a": {"variable": "a", "optional": true}})),
        request("query", json!({"a": {"variable": "a", "style": "repeat"}})),
        ("auth.params", auth("params", json!({"audience": "shop"}))),
        ("auth.client_auth", auth("client_auth", json!("form"))),
        schema(json!({"$ref": "#/$defs/a", "$defs": {"a": {"type": "object"}}})),
        schema(json!({"type": "object", "properties": {"a": {"pattern": "a(?=b)"}}})),
        schema(json!({"type": "object", "$schema": "http://json-schema.org/draft-04/schema#"})),
        schema(json!({"type": "object", "properties": repeated})),
    ]
}

#[tokio::test]
async fn it_is_stored_under_a_kind_that_the_first_release_cannot_read_until_it_is_plain_again() {
    let gateway = Site::new().await.start().await;
    for (_, fields) in newer_tools() {
        let tool = gateway.tool_with(URL, fields).await;
        let kind = async || {
            let stored = gateway.site.select(&format!("SELECT definition FROM tools WHERE id = '{}'", tool.id)).await;
            serde_json::from_str::<Value>(&stored).unwrap()["kind"].clone()
        };
        assert_eq!(kind().await, "needs a later toolgate");
        let leading_lookahead = json!({"type": "object", "properties": {"a": {"pattern": "^(?!b)a"}}});
        let plain = json!({"auth": null, "parameters_dialect": "json_schema", "parameters": leading_lookahead,
            "repeat_window_secs": null, "confirm_prompt": null, "annotations": null, "result_headers": null,
            "result_variables": null, "error_fields": null, "send_variables": null,
            "rules": [], "rate_limits": null, "signature_scheme": "standard_webhooks",
            "request": {"method": "GET", "caller_headers": true, "query": {"a": {"variable": "a", "optional": false}}}});
        gateway.patch(&tool.path(), plain).await.expect(200);
        assert_eq!(kind().await, "webhook");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_is_refused_while_a_connection_looks_like_the_first_releases() {
    let site = Site::new().await;
    let (gateway, _other) = (site.start_replica().await, site.start_replica().await);
    let save = async |fields: &Value| gateway.post("/v1/tools", tool_body(URL, fields.clone())).await;
    for statement in [r#"LISTEN "replica_1""#, "SELECT value FROM revision"] {
        let mut old = site.connect_to_store().await;
        sqlx::raw_sql(statement).execute(&mut old).await.unwrap();
        for (field, fields) in newer_tools() {
            assert_eq!(save(&fields).await.refusal(409, "conflict")["field"], field);
        }
        let integration =
            gateway.post("/v1/integrations", json!({"name": format!("i{}", statement.len()), "base_url": URL}));
        let joined = json!({"integration": integration.await.expect(201).json["id"], "url": "/"});
        assert_eq!(save(&joined).await.refusal(409, "conflict")["field"], "integration");
        assert_eq!(save(&json!({"kind": "fetch", "url": null})).await.refusal(409, "conflict")["field"], "kind");
        let narrowed = gateway.patch("/v1/orgs/default", json!({"egress": {"deny_hosts": ["a.test"]}})).await;
        assert_eq!(narrowed.refusal(409, "conflict")["field"], "egress");
        save(&json!({})).await.expect(201);
        old.close().await.unwrap();
        eventually("the save to be taken", async || save(&newer_tools()[0].1).await.status == 201).await;
    }
}

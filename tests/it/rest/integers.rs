//! A model's `42.0` for an integer is `42` wherever a mapping puts it.

use super::*;
use crate::support::Gateway;

#[tokio::test]
async fn in_every_place_and_both_dialects() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let integer = json!({"type": "integer"});
    let line = json!({"type": "object", "properties": {"count": integer, "price": {"type": "number"}}});
    let properties = json!({"id": integer, "ids": {"type": "array", "items": integer}, "line": line});
    let arguments = r#"{"id": 42.0, "ids": [4.2e1, -0.0, 9007199254740993.0], "line": {"count": 1E2, "price": 5.0}}"#;
    for dialect in ["basic", "json_schema"] {
        for (encoding, body) in [
            ("json", r#"{"line":{"count":100,"price":5.0}}"#),
            ("form", "line=%7B%22count%22%3A100%2C%22price%22%3A5.0%7D"),
        ] {
            let request = json!({
                "method": "POST", "encoding": encoding, "path": {"id": argument("id")},
                "query": {"ids": argument("ids")}, "headers": {"X-Id": argument("id")},
            });
            let parameters = json!({"type": "object", "properties": properties});
            let fields = json!({"request": request, "parameters": parameters, "parameters_dialect": dialect});
            gateway.tool_with(&(origin.url() + "/{id}"), fields).await.call_raw(arguments).await.outcome("ok");
            let seen = origin.last_request();
            assert_eq!(seen.target(), "/hook/42?ids=42&ids=0&ids=9007199254740993", "{dialect}");
            assert_eq!((seen.header("x-id"), seen.text()), (Some("42"), body), "{dialect}");
        }
    }
}

#[tokio::test]
async fn behind_references_and_unions_but_never_for_a_number() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (schema, given, sent) in [
        (json!({"$ref": "#/$defs/id"}), "42.0", "42"),
        (json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}), "42.0", "42"),
        (json!({"type": ["integer", "null"]}), "42.0", "42"),
        (json!({"prefixItems": [{"type": "integer"}, {"type": "number"}]}), "[1.0,2.0]", "1&x=2.0"),
        (json!({"enum": [1, 42, "a"]}), "42.0", "42"),
        (json!({"type": "integer"}), "1e400", "1e400"),
        (json!({"type": ["number", "null"]}), "42.0", "42.0"),
        (json!({"type": "number", "multipleOf": 2, "minimum": 1}), "42.0", "42.0"),
        (json!({}), "42.0", "42.0"),
    ] {
        let parameters = json!({"type": "object", "properties": {"x": schema}, "$defs": {"id": {"type": "integer"}}});
        let fields =
            json!({"request": {"method": "GET"}, "parameters": parameters, "parameters_dialect": "json_schema"});
        gateway.tool_with(&origin.url(), fields).await.call_raw(&format!(r#"{{"x":{given}}}"#)).await.outcome("ok");
        assert_eq!(origin.last_request().target(), format!("/hook?x={sent}"), "{schema}");
    }
}

#[tokio::test]
async fn in_a_job_and_a_test_too() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let tool = gateway.tool_with(&origin.url(), json!({"request": {"method": "GET"}, "parameters": parameters})).await;
    tool.call_with(json!({"arguments": {"id": 42.0}, "background": true})).await.expect(202);
    origin.wait_for_requests(1).await;
    assert_eq!(origin.last_request().target(), "/hook?id=42");
    gateway.post(&format!("{}/test", tool.path()), json!({"arguments": {"id": 7.0}})).await.expect(200);
    assert_eq!(origin.last_request().target(), "/hook?id=7");
}

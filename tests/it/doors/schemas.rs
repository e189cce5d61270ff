//! `parameters_dialect: "json_schema"`: wholly enforced, offline, and at a bounded cost.

use serde_json::{Map, Value, json};

use super::{URL, full_schema, text};
use crate::support::{Gateway, Origin, tool_body};

/// Takes one argument, `x`.
fn taking(x: Value) -> Value {
    json!({"type": "object", "properties": {"x": x}})
}

fn numbered(count: usize, schema: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..count).map(|n| (format!("p{n}"), schema(n))).collect()
}

#[tokio::test]
async fn pydantics_optional_nested_model_is_enforced() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let schema = json!({
        "$defs": {"Address": {"title": "Address", "type": "object", "required": ["city"], "properties": {
            "city": {"title": "City", "type": "string"},
            "floors": {"title": "Floors", "type": "array", "items": {"type": "integer", "minimum": 0}}}}},
        "title": "Order", "type": "object", "required": ["id"],
        "properties": {"id": {"title": "Id", "type": "integer"},
            "address": {"anyOf": [{"$ref": "#/$defs/Address"}, {"type": "null"}], "default": null}},
    });
    let as_basic = gateway.post("/v1/tools", tool_body(URL, json!({"parameters": schema}))).await;
    assert!(text(&as_basic.refusal(422, "invalid_tool_params")["message"]).contains("parameters_dialect"));

    let tool = gateway.tool_with(&origin.url(), full_schema(schema)).await;
    for (arguments, place) in [
        (json!({}), "\"id\" is required"),
        (json!({"id": "7"}), "\"id\""),
        (json!({"id": 7, "address": "Brno"}), "\"address\""),
        (json!({"id": 7, "address": {}}), "\"address.city\" is required"),
        (json!({"id": 7, "address": {"city": "Brno", "floors": [1, -1]}}), "\"address.floors[1]\""),
    ] {
        let error = tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
        assert!(error.contains(place), "{error}");
    }
    assert_eq!(origin.connections(), 0);
    for arguments in [json!({"id": 7}), json!({"id": 7, "address": null}), json!({"id": 7, "address": {"city": ""}})] {
        tool.call_with(json!({"arguments": arguments})).await.outcome("ok");
        assert_eq!(origin.last_request().json()["arguments"], arguments, "no default is filled in");
    }
}

#[tokio::test]
async fn both_drafts_formats_and_recursion_are_enforced() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mut draft_7 = taking(json!({"items": [{"type": "string"}], "additionalItems": false}));
    draft_7["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    for (schema, good, bad) in [
        (draft_7, r#"["a"]"#, r#"["a",1]"#),
        (taking(json!({"prefixItems": [{"type": "string"}], "items": false})), r#"["a"]"#, r#"["a",1]"#),
        (taking(json!({"format": "date"})), r#""2024-02-29""#, r#""2023-02-29""#),
        (taking(json!({"format": "no-such-format", "maxLength": 2})), r#""éé""#, r#""abc""#),
        (taking(json!({"uniqueItems": true})), r#"[9007199254740992,9007199254740993,"1",1,1.5]"#, "[1e2,100]"),
        (
            taking(json!({"uniqueItems": true})),
            r#"[{"a":[1]},{"a":1},[],{}]"#,
            r#"[{"a":0,"b":1},{"b":1.0,"\u0061":-0.0}]"#,
        ),
        (taking(json!({"enum": [[1, {"a": 2}], 3]})), r#"[1.0,{"\u0061":2}]"#, r#"[1,{"a":2,"b":2}]"#),
        (taking(json!({"enum": [[1, {"a": 2}], 3]})), "3", "[1,{}]"),
        (taking(json!({"enum": [[1], 3]})), "[1]", "[1,1]"),
        (taking(json!({"pattern": r"^\d{3}$"})), r#""123""#, r#""1234""#),
        (taking(json!({"maximum": 9_007_199_254_740_992_u64})), "9007199254740992", "9007199254740993"),
        (taking(json!({"type": "integer"})), "1.0", "1.5"),
        (taking(json!({"$ref": "#"})), r#"{"x":{"x":{}}}"#, r#"{"x":{"x":1}}"#),
        (taking(json!({"properties": {"a": true}, "additionalProperties": false})), r#"{"a":1}"#, r#"{"b":1}"#),
    ] {
        let tool = gateway.tool_with(&origin.url(), full_schema(schema)).await;
        tool.call_raw(&format!(r#"{{"x":{good}}}"#)).await.outcome("ok");
        tool.call_raw(&format!(r#"{{"x":{bad}}}"#)).await.failure("invalid_arguments", false);
    }
}

#[tokio::test]
async fn an_unusable_schema_is_refused_and_nothing_is_fetched() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let file = format!("file://{}", gateway.site.write("schema.json", "{}"));
    let patterns =
        |count| json!({"type": "object", "properties": numbered(count, |n| json!({"pattern": format!("a{n}")}))});
    let objects = |count: usize| json!({"type": "object", "$defs": numbered(count - 2, |_| json!({}))});
    for (schema, problem) in [
        (taking(json!({"$ref": origin.url()})), "nothing is fetched"),
        (taking(json!({"$dynamicRef": origin.url()})), "nothing is fetched"),
        (taking(json!({"$ref": file})), "nothing is fetched"),
        (json!({"type": "object", "$id": origin.url(), "$ref": "other.json"}), "nothing is fetched"),
        (json!({"type": "object", "$schema": origin.url()}), "must name JSON Schema 2020-12"),
        (json!({"type": "object", "$schema": 7}), "must name JSON Schema 2020-12"),
        (taking(json!({"$ref": "#/$defs/missing"})), "missing"),
        (json!({"type": "array"}), "object"),
        (json!(true), "object"),
        (taking(json!({"type": "text"})), "properties.x.type"),
        (taking(json!({"pattern": "("})), "regular expression"),
        (json!({"anyOf": [{"type": "string"}]}), "object"),
        (taking(json!({"pattern": r"(?=a)(a)\1"})), "backreferences"),
        (taking(json!({"patternProperties": {"a(?=b)": true}})), "lookaround"),
        (taking(json!({"pattern": "((a{100}){100}){100}"})), "modest size"),
        (taking(json!({"description": "x".repeat(65_536)})), "65536"),
        (patterns(65), "64 patterns"),
        (objects(2001), "2000 subschemas"),
    ] {
        let error = gateway.post("/v1/tools", tool_body(URL, full_schema(schema))).await;
        let error = error.refusal(422, "invalid_tool_params");
        assert!(text(&error["message"]).contains(problem), "{problem}: {error}");
        assert!(text(&error["field"]).starts_with("parameters"), "{error}");
    }
    let too_large = tool_body(URL, full_schema(taking(json!({"pattern": "((a{100}){100}){100}"}))));
    let field = text(&gateway.post("/v1/tools", too_large).await.refusal(422, "invalid_tool_params")["field"]);
    assert!(field.starts_with("parameters.properties.") && field.ends_with(".pattern"), "{field}");
    for at_the_limit in [patterns(64), objects(2000), json!({"type": "object", "$id": origin.url()})] {
        gateway.tool_with(URL, full_schema(at_the_limit)).await;
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_costly_check_is_given_up_and_the_tool_still_works() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let many_patterns = taking(json!({"allOf": vec![json!({"pattern": "^a"}); 60]}));
    let tool = gateway.tool_with(&origin.url(), full_schema(many_patterns)).await;
    let reply = tool.call_with(json!({"arguments": {"x": "a".repeat(500_000)}})).await;
    assert!(reply.failure("invalid_arguments", false).contains("steps"), "{}", reply.text);
    assert_eq!(origin.connections(), 0);
    // Too many steps for a worker's own thread, and few enough in all.
    tool.call_with(json!({"arguments": {"x": "a".repeat(1000)}})).await.outcome("ok");
}

#[tokio::test]
async fn a_schema_with_a_trillion_paths_gets_the_right_verdict() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let next = |n: usize| json!({"$ref": format!("#/$defs/p{}", n + 1)});
    for keyword in ["allOf", "anyOf"] {
        let level = |n| if n < 40 { json!({keyword: [next(n), next(n)]}) } else { json!({"type": "integer"}) };
        let mut doubling = taking(next(0));
        doubling["$defs"] = numbered(41, level).into();
        let tool = gateway.tool_with(&origin.url(), full_schema(doubling)).await;
        tool.call_raw(r#"{"x":"a"}"#).await.failure("invalid_arguments", false);
        tool.call_raw(r#"{"x":1}"#).await.outcome("ok");
    }
}

#[tokio::test]
async fn loops_long_chains_and_backtracking_patterns_end_in_a_verdict() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let link = |n: usize| json!({"$ref": format!("#/$defs/p{}", n + 1)});
    let mut chain = taking(link(0));
    chain["$defs"] = numbered(1501, |n| if n < 1500 { link(n) } else { json!({"type": "integer"}) }).into();
    let looping = taking(json!({"allOf": [{"$ref": "#/properties/x"}, {"type": "integer"}]}));
    for schema in [chain, looping, taking(json!({"pattern": "^(a+)+$"}))] {
        let tool = gateway.tool_with(&origin.url(), full_schema(schema)).await;
        let arguments = json!({"x": format!("{}!", "a".repeat(5000))});
        tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
    }
}

#[tokio::test]
async fn a_patch_checks_the_schema_and_the_dialect_together() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let (path, bounded) = (format!("/v1/tools/{}", tool.id), taking(json!({"type": "integer", "minimum": 1})));
    tool.call_raw(r#"{"x":0}"#).await.outcome("invalid_arguments");
    gateway.patch(&path, json!({"parameters": bounded})).await.refusal(422, "invalid_tool_params");
    gateway.patch(&path, json!({"parameters_dialect": "yaml"})).await.refusal(422, "validation");
    gateway.patch(&path, json!({"parameters_dialect": "json_schema"})).await.expect(200);
    tool.call_raw(r#"{"x":0}"#).await.outcome("ok");
    gateway.patch(&path, json!({"parameters": bounded})).await.expect(200);
    gateway.patch(&path, json!({"parameters_dialect": null})).await.refusal(422, "invalid_tool_params");
    let gateway = gateway.restart().await;
    tool.via(&gateway).call_raw(r#"{"x":0}"#).await.outcome("invalid_arguments");
    tool.via(&gateway).call_raw(r#"{"x":1}"#).await.outcome("ok");
}

#[tokio::test]
async fn lookaround_is_given_up_at_the_same_limit_as_any_other_check() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mut fields = full_schema(taking(json!({"pattern": "^(?:(?=(?:(?=a*b)a)*b)a)*b$"})));
    fields["timeout_ms"] = json!(30_000);
    let tool = gateway.tool_with(&origin.url(), fields).await;
    let call = async |length| tool.call_with(json!({"arguments": {"x": "a".repeat(length) + "b"}})).await;
    assert!(call(5000).await.failure("invalid_arguments", false).contains("send less"));
    call(20).await.outcome("ok");
}

//! An agent's tools as each model provider takes them.

use serde_json::{Value, json};

use super::{URL, assign, full_schema, text};
use crate::support::{Gateway, Origin, tool_body};

async fn exported(gateway: &Gateway, agent: &str, format: &str) -> Value {
    gateway.get(&format!("/v1/agents/{agent}/tools?format={format}")).await.expect(200).json
}

/// Zod writes both `$schema`, which providers refuse, and `additionalProperties`, which Gemini's `parameters` does.
#[tokio::test]
async fn a_zod_schema_is_kept_whole_and_exported_without_its_dialect() {
    let gateway = Gateway::start().await;
    let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}, "additionalProperties": false});
    let mut from_zod = schema.clone();
    from_zod["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    let mut fields = full_schema(from_zod.clone());
    (fields["ask_first"], fields["filler"]) = (json!(true), json!("One moment."));
    let tool = gateway.tool_with(URL, fields).await;
    assign(&gateway, "a1", &[&tool]).await;
    assert_eq!(gateway.get("/v1/agents/a1/tools").await.json["data"][0]["parameters"], from_zod);

    let (name, about) = (&tool.name, "A tool under test.");
    let expected = json!({
        "openai": {"type": "function", "function": {"name": name, "description": about, "parameters": schema}},
        "openai_responses":
            {"type": "function", "name": name, "description": about, "parameters": schema, "strict": false},
        "anthropic": {"name": name, "description": about, "input_schema": schema},
        "gemini": {"functionDeclarations": [{"name": name, "description": about, "parametersJsonSchema": schema}]},
    });
    for (format, tool) in expected.as_object().unwrap() {
        assert_eq!(exported(&gateway, "a1", format).await, json!({"tools": [tool]}));
        assert_eq!(exported(&gateway, "idle", format).await, json!({"tools": []}));
    }
}

#[tokio::test]
async fn exports_keep_order_and_digits_and_always_have_properties() {
    const LIMIT: &str = "123456789012345678901234567890";
    let gateway = Gateway::start().await;
    let (plain, open) = (gateway.tool(URL).await, gateway.tool_with(URL, full_schema(json!({"type": "object"}))).await);
    let body = tool_body(URL, full_schema(json!({"type": "object", "properties": {"n": {"maximum": "LIMIT"}}})));
    let saved = gateway.post_raw("/v1/tools", body.to_string().replace("\"LIMIT\"", LIMIT)).await.expect(201).json;
    let mut bounded = plain.clone();
    (bounded.id, bounded.name) = (text(&saved["id"]), text(&saved["name"]));
    assign(&gateway, "a1", &[&open, &bounded, &plain]).await;

    let reply = gateway.get("/v1/agents/a1/tools?format=gemini").await.expect(200);
    assert!(reply.text.contains(LIMIT), "{}", reply.text);
    let declared = reply.json["tools"][0]["functionDeclarations"].as_array().unwrap();
    let names: Vec<_> = declared.iter().map(|tool| text(&tool["name"])).collect();
    assert_eq!(names, [open.name, bounded.name, plain.name]);
    assert!(declared.iter().all(|tool| tool["parametersJsonSchema"]["properties"].is_object()));
}

#[tokio::test]
async fn an_unknown_format_is_refused_with_the_known_ones() {
    let gateway = Gateway::start().await;
    let error = gateway.get("/v1/agents/a1/tools?format=cohere").await.refusal(422, "validation");
    assert_eq!(error["field"], "format");
    assert!(text(&error["message"]).contains("openai, openai_responses, anthropic, gemini"), "{error}");
}

#[tokio::test]
async fn a_key_that_a_provider_refuses_gets_an_alias_and_a_call_may_use_either() {
    let (gateway, origin, long) = (Gateway::start().await, Origin::start().await, "k".repeat(70));
    let names = ["filter[state]", "filter_state", "$top", "a.b", "2fa", "město", "", &long];
    let parameters = json!({
        "type": "object", "required": ["$top"],
        "properties": Value::from_iter(names.map(|name| (name, json!({"type": "integer"})))),
    });
    let tool = gateway.tool_with(&origin.url(), json!({"parameters": parameters})).await;
    assign(&gateway, "a1", &[&tool]).await;

    for (format, pointer, expected) in [
        ("openai", "/function/parameters", names),
        (
            "anthropic",
            "/input_schema",
            ["filter_state_2", "filter_state", "top", "a.b", "2fa", "mesto", "_", &long[..56]],
        ),
        (
            "gemini",
            "/functionDeclarations/0/parametersJsonSchema",
            ["filter_state_2", "filter_state", "top", "a_b", "_2fa", "mesto", "_", &long[..56]],
        ),
    ] {
        let schema = exported(&gateway, "a1", format).await["tools"][0].pointer(pointer).unwrap().clone();
        assert_eq!(Vec::from_iter(schema["properties"].as_object().unwrap().keys()), expected);
        assert_eq!(schema["required"], json!([expected[2]]));
        tool.call_with(json!({"arguments": Value::from_iter(expected.into_iter().zip(0..))})).await.outcome("ok");
        assert_eq!(origin.last_request().json()["arguments"], Value::from_iter(names.into_iter().zip(0..)));
    }
    for (arguments, problem) in
        [(json!({"top": "1"}), r#""top" must be an integer"#), (json!({"top": 1, "$top": 1}), "are the same one")]
    {
        let error = tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
        assert!(error.contains(problem), "{error}");
    }
}

async fn exported_schema(gateway: &Gateway, saved: Value) -> Value {
    assign(gateway, "a1", &[&gateway.tool_with(URL, full_schema(saved)).await]).await;
    exported(gateway, "a1", "openai").await["tools"][0]["function"]["parameters"].take()
}

#[tokio::test]
async fn what_is_left_out_of_an_export_never_makes_it_stricter() {
    let gateway = Gateway::start().await;
    let branch = |name| json!({"allOf": [{"$ref": "#/$defs/base"}, {"required": [name]}]});
    let saved = json!({
        "oneOf": [branch("a"), branch("b")], "patternProperties": {"^x": {}}, "additionalProperties": false,
        "$defs": {"base": {"type": "object", "required": ["id"], "properties": {"id": {"not": {"pattern": r"\p{Lu}"}}}}},
    });
    let expected = json!({
        "type": "object", "properties": {"id": {}, "a": {}, "b": {}}, "required": ["id"],
        "description": "Give one of these sets of arguments: a; or b.",
    });
    assert_eq!(exported_schema(&gateway, saved).await, expected);
}

#[tokio::test]
async fn a_long_chain_of_references_is_exported_whole() {
    let link =
        |n: usize| json!({"type": "object", "properties": {"next": {"$ref": format!("#/$defs/m{}", (n + 1) % 80)}}});
    let mut saved = link(79);
    saved["$defs"] = Value::from_iter((0..80).map(|n| (format!("m{n}"), link(n))));
    assert_eq!(exported_schema(&Gateway::start().await, saved.clone()).await, saved);
}

#[tokio::test]
async fn references_to_every_level_of_a_nest_do_not_multiply_it() {
    let gateway = Gateway::start().await;
    for step in ["/unknown", "/items", "/properties/k"] {
        let wrap = |inner, _| {
            step.rsplit('/').take_while(|key| !key.is_empty()).fold(inner, |inner: Value, key| json!({key: inner}))
        };
        let mut saved = (0..25).fold(json!({"description": "a".repeat(10_000)}), wrap);
        saved["type"] = json!("object");
        saved["allOf"] = (1..=25).map(|depth| json!({"$ref": format!("#{}", step.repeat(depth))})).collect();
        saved["additionalProperties"] = json!({"anyOf": saved["allOf"]});
        let size = exported_schema(&gateway, saved).await.to_string().len();
        assert!((10_000..40_000).contains(&size), "{step}: {size}");
    }
}

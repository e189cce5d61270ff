//! The model's arguments: their accepted forms, and the check against the tool's schema.

use serde_json::{Map, Value, json};

use crate::support::{Gateway, Origin, Tool};

async fn order_tool(gateway: &Gateway, origin: &Origin) -> Tool {
    let parameters = json!({
        "type": "object",
        "properties": {
            "order_id": {"type": "integer"},
            "weight": {"type": "number"},
            "gift": {"type": "boolean"},
            "speed": {"type": "string", "enum": ["slow", "express"]},
            "lines": {
                "type": "array",
                "items": {"type": "object", "properties": {"sku": {"type": "string"}, "note": {"type": "string"}}, "required": ["sku"]},
            },
        },
        "required": ["order_id"],
    });
    gateway.tool_with(&origin.url(), json!({"parameters": parameters})).await
}

#[tokio::test]
async fn no_arguments_in_any_form_are_an_empty_object() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    for fields in [json!({}), json!({"arguments": ""}), json!({"arguments": null}), json!({"arguments": "{}"})] {
        tool.call_with(fields.clone()).await.outcome("ok");
        assert_eq!(origin.last_request().json()["arguments"], json!({}), "{fields}");
    }
}

#[tokio::test]
async fn an_object_arrives_as_an_object_even_from_a_string() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    let arguments = json!({"order_id": 7, "weight": 1.5, "gift": true, "speed": "slow", "lines": [{"sku": "ž\"\n😀"}]});
    for form in [arguments.clone(), json!(arguments.to_string())] {
        tool.call_with(json!({"arguments": form})).await.outcome("ok");
        assert_eq!(origin.last_request().json()["arguments"], arguments);
    }
}

#[tokio::test]
async fn a_mistake_is_named_with_what_was_expected_and_nothing_is_sent() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    let cases: [(_, &[&str]); 11] = [
        (json!(r#"{"order_id": 7, "spe"#), &["JSON"]),
        (json!("[7]"), &["object"]),
        (json!({}), &["order_id"]),
        (json!(null), &["order_id"]),
        (json!({"order_id": "7"}), &["order_id", "integer"]),
        (json!({"order_id": 7.5}), &["order_id", "integer"]),
        (json!({"order_id": 7, "gift": "yes"}), &["gift", "boolean"]),
        (json!({"order_id": 7, "speed": "warp"}), &["speed", "express"]),
        (json!({"order_id": 7, "lines": [{"sku": "a"}, {"sku": 2}]}), &["lines", "1", "sku", "string"]),
        (json!({"order_id": 7, "lines": [{}]}), &["lines", "sku"]),
        (json!({"order_id": 7, "undeclared": 1}), &["undeclared"]),
    ];
    for (arguments, words) in cases {
        let error = tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
        assert!(words.iter().all(|word| error.contains(word)), "{arguments}: {error}");
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn duplicate_keys_are_invalid() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    for arguments in [
        r#"{"order_id":1,"order_id":2}"#,
        r#"{"order_id":1,"order_\u0069d":2}"#,
        r#"{"order_id":1,"lines":[{"sku":"a","sku":"b"}]}"#,
    ] {
        tool.call_raw(arguments).await.failure("invalid_arguments", false);
        tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn nesting_hidden_in_a_string_is_bounded_too() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let arguments = format!(r#"{{"order_id":1,"lines":[{{"sku":"a","more":{deep}}}]}}"#);
    tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false);
}

#[tokio::test]
async fn numbers_keep_their_digits() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    let arguments = r#"{"order_id":9007199254740993,"weight":0.10000000000000000001}"#;
    for form in [arguments.to_owned(), json!(arguments).to_string()] {
        tool.call_raw(&form).await.outcome("ok");
        let seen = origin.last_request();
        assert!(seen.text().contains(arguments), "{}", seen.text());
    }
}

#[tokio::test]
async fn the_basic_dialect_words_each_mistake_plainly() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    for (arguments, sentence) in [
        (json!({}), "The argument \"order_id\" is required but missing."),
        (json!({"order_id": "7"}), "The argument \"order_id\" must be an integer, not a string."),
        (json!({"order_id": 7.5}), "The argument \"order_id\" must be an integer, without a fraction."),
        (json!({"order_id": null}), "The argument \"order_id\" must be an integer, not null."),
        (json!({"order_id": 7, "lines": [null]}), "The argument \"lines[0]\" must be an object, not null."),
        (json!({"order_id": 7, "speed": "warp"}), "The argument \"speed\" must be one of \"slow\", \"express\"."),
        (json!({"order_id": 7, "lines": [{}]}), "The argument \"lines[0].sku\" is required but missing."),
    ] {
        assert_eq!(tool.call_with(json!({"arguments": arguments})).await.failure("invalid_arguments", false), sentence);
    }
}

#[tokio::test]
async fn many_required_properties_in_many_rows_are_checked_in_either_dialect() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let names: Vec<_> = (0..1900).map(|n| format!("p{n}")).collect();
    let each = |value: Value| names.iter().map(|name| (name.clone(), value.clone())).collect::<Map<_, _>>();
    let (whole, mut lacking) = (each(json!(1)), each(json!(1)));
    lacking.remove("p1899");
    lacking.insert("other".into(), json!(1));
    // Only the basic dialect lets a name be required twice.
    for (dialect, required) in [("basic", [&names[..], &names[..1]].concat()), ("json_schema", names.clone())] {
        let row = json!({"type": "object", "properties": each(json!({"type": "number"})), "required": required});
        let parameters = json!({"type": "object", "properties": {"rows": {"type": "array", "items": row}}});
        let tool =
            gateway.tool_with(&origin.url(), json!({"parameters": parameters, "parameters_dialect": dialect})).await;
        tool.call_with(json!({"arguments": {"rows": vec![&whole; 50]}})).await.outcome("ok");
        let error =
            tool.call_with(json!({"arguments": {"rows": [whole, lacking]}})).await.failure("invalid_arguments", false);
        assert!(error.contains("rows[1].p1899"), "{error}");
    }
}

#[tokio::test]
async fn a_key_of_digits_or_slashes_is_named_as_it_was_written() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let object = |name: &str, inner: Value| json!({"type": "object", "properties": {name: inner}});
    let parameters = object("007", json!({"type": "array", "items": object("a/~b", json!({"type": "string"}))}));
    for dialect in ["basic", "json_schema"] {
        let tool =
            gateway.tool_with(&origin.url(), json!({"parameters": parameters, "parameters_dialect": dialect})).await;
        let error =
            tool.call_with(json!({"arguments": {"007": [{}, {"a/~b": 1}]}})).await.failure("invalid_arguments", false);
        assert!(error.starts_with(r#"The argument "007[1].a/~b" "#), "{error}");
    }
}

#[tokio::test]
async fn null_for_an_optional_argument_is_left_out_only_in_the_basic_dialect() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = order_tool(&gateway, &origin).await;
    let given =
        r#"{"gift": null, "order_id": 42.0, "lines": [{"sku": "a", "note": null, "own": null}], "speed": null}"#;
    tool.call_raw(given).await.outcome("ok");
    let seen = origin.last_request();
    assert!(seen.text().contains(r#"{"order_id":42.0,"lines":[{"sku":"a","own":null}]}"#), "{}", seen.text());

    gateway.patch(&tool.path(), json!({"parameters_dialect": "json_schema"})).await.expect(200);
    tool.call_raw(given).await.failure("invalid_arguments", false);
}

#[tokio::test]
async fn a_tool_is_found_in_any_letter_case_and_between_spaces() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), json!({"name": "lookup_order"})).await;
    for name in [" Lookup_Order ", "LOOKUP_ORDER\r\n", "\u{feff}lookup_order\u{a0}", &tool.id.to_uppercase()] {
        tool.call_with(json!({"tool": name})).await.outcome("ok");
        assert_eq!(origin.last_request().json()["tool"], "lookup_order");
    }
    tool.call_with(json!({"tool": "lookup order"})).await.failure("unknown_tool", false);
}

//! What a person is asked: a model can neither hide nor forge any of it.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{URL, full_schema, rpc, text};
use crate::support::{Api, Gateway, Grpc, Tool, tool_body};

fn fields(sentence: Value) -> Value {
    let mut fields = full_schema(
        json!({"type": "object", "properties": {"id": {}, "amount": {}, "payment": {"properties": {"iban": {}}}, "short_note": {}}}),
    );
    (fields["ask_first"], fields["confirm_prompt"]) = (json!(true), sentence);
    fields
}

async fn asking(api: &Api, name: &str, sentence: Value) -> Tool {
    let mut fields = fields(sentence);
    fields["name"] = json!(name);
    api.tool_with("https://127.0.0.1:9/", fields).await
}

async fn prompt(tool: &Tool, arguments: impl ToString) -> String {
    text(&tool.call_raw(&arguments.to_string()).await.outcome("needs_confirmation")["confirmation_prompt"])
}

#[tokio::test]
async fn the_sentence_is_filled_and_what_it_omits_follows() {
    let gateway = Gateway::start().await;
    let worded = asking(&gateway, "refund", json!(" Refund order { id }?\r\n")).await;
    let plain = asking(&gateway, "cancel_order", json!(" ")).await;
    for (tool, arguments, expected) in [
        (&worded, r#"{"id": 9007199254740993}"#, "Refund order 9007199254740993?"),
        (&worded, r#"{"id": "{amount}"}"#, r#"Refund order "{amount}"?"#),
        (&worded, r#"{"amount": 5.10}"#, "Refund order (not given)? With amount 5.10."),
        (
            &worded,
            r#"{"it_is_free": true, "short_note": "José's", "id": 7, "amount": null}"#,
            r#"Refund order 7? With short note "José's", amount none and "it_is_free" true."#,
        ),
        (&worded, &format!(r#"{{"id": 5.{}e6}}"#, "0".repeat(300)), "Refund order 5000000?"),
        (&worded, &format!(r#"{{"id": -{}}}"#, "12".repeat(150)), "Refund order about -1.212121212121212e299?"),
        (&worded, r#"{"id": "a\u3164\ufe01❞"}"#, r#"Refund order "a\u{3164}\u{fe01}\❞"?"#),
        (&plain, "{}", "Run cancel order?"),
        (&plain, r#"{"id": [1, {"a": "b"}, []]}"#, r#"Run cancel order with id (1, ("a" "b") and (empty))?"#),
        (
            &worded,
            r#"{"id": "7\"? No.\n\u202e\u200b\u2028” \\"}"#,
            r#"Refund order "7\"? No.\n\u{202e}\u{200b}\u{2028}\” \\"?"#,
        ),
    ] {
        assert_eq!(prompt(tool, arguments).await, expected);
    }
    let over_grpc = Grpc::connect(gateway.addr).await.call(rpc("refund", r#"{"id": 7}"#)).await.unwrap();
    assert_eq!(over_grpc.confirmation_prompt, "Refund order 7?");
}

#[tokio::test]
async fn no_padding_pushes_a_declared_argument_out_or_goes_unsaid() {
    let gateway = Gateway::start().await;
    let tool = asking(&gateway, "refund", Value::Null).await;
    let many = Value::from_iter((0..5000).map(|number| (format!("key{number}"), "x".repeat(50))));
    let deep = (0..55).fold(json!(1), |inner, _| json!({"k".repeat(100): inner}));
    for mut arguments in [
        json!({"short_note": " ".repeat(100_000)}),
        json!({"short_note": vec![deep; 100]}),
        json!({"short_note": many}),
        many.clone(),
    ] {
        arguments["amount"] = json!(1_000_000);
        let prompt = prompt(&tool, arguments).await;
        assert!(prompt.contains("amount 1000000") && prompt.contains("not shown"), "{prompt}");
        assert!(prompt.len() < 12_000, "{}", prompt.len());
    }
    let repeating = asking(&gateway, "repeating", json!("{id}".repeat(125))).await;
    assert!(prompt(&repeating, json!({"id": vec!["x".repeat(200); 100]})).await.len() < 20_000);
}

#[tokio::test]
async fn all_that_fits_is_shown_and_declared_members_come_first() {
    let gateway = Gateway::start().await;
    let tool = asking(&gateway, "order", Value::Null).await;
    let items = vec![json!({"note": "", "colour": "red", "sku": "A-1", "qty": 900}); 50];
    let whole = prompt(&tool, json!({"id": items, "amount": 1, "short_note": "x", "payment": {}})).await;
    assert_eq!((whole.matches("900").count(), whole.contains("not shown")), (50, false), "{whole}");

    let mut payment = Value::from_iter((0..5000).map(|number| (number.to_string(), 0)));
    payment["iban"] = json!("X".repeat(100));
    let crowded = prompt(&tool, json!({"payment": payment})).await;
    assert!(crowded.starts_with(&format!(r#"Run order with payment ("iban" "{}", "#, "X".repeat(100))), "{crowded}");
}

#[tokio::test]
async fn no_text_of_the_models_stands_outside_quotes() {
    let gateway = Gateway::start().await;
    let tool = asking(&gateway, "refund", json!("Refund {id}?")).await;
    let (mut runner, texts) = (TestRunner::deterministic(), r#"[Z"\\'{}\n\r\u{202e}\u{301} ]{0,300}"#);
    for _ in 0..100 {
        let [a, b, c] = [(); 3].map(|()| texts.new_tree(&mut runner).unwrap().current());
        let prompt = prompt(&tool, json!({"id": a, "amount": {b.clone(): [c]}, b: 1})).await;
        assert!(!prompt.contains(['\n', '\r', '\u{202e}']), "{prompt}");
        let unescaped = prompt.replace(r"\\", "").replace(r#"\""#, "");
        assert!(unescaped.split('"').step_by(2).all(|outside| !outside.contains('Z')), "{prompt}");
    }
}

#[tokio::test]
async fn a_sentence_may_name_only_declared_arguments() {
    let gateway = Gateway::start().await;
    for (sentence, cause) in [
        ("Refund {order}?", "\"order\""),
        ("Refund {}?", "\"\""),
        ("Refund {id?", "brace"),
        ("Refund {{id}}?", "brace"),
        (&"x".repeat(501), "500"),
    ] {
        let error = gateway.post("/v1/tools", tool_body(URL, fields(json!(sentence)))).await.refusal(422, "validation");
        assert_eq!(error["field"], "confirm_prompt");
        assert!(text(&error["message"]).contains(cause), "{error}");
    }
    let tool = asking(&gateway, "refund", json!("Refund {id}?")).await;
    let error = gateway.patch(&tool.path(), json!({"parameters": null})).await.refusal(422, "validation");
    assert_eq!(error["field"], "confirm_prompt");
}

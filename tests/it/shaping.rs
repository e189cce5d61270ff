//! Fitting an answer to the model: `result_fields`, `result_overflow` and `result_max_bytes`.

use std::sync::{Arc, Mutex};

use http::Method;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::grpc::proto::CallRequest;
use crate::support::{App, Gateway, Grpc, Origin, Protocol, Reply, Site, Tool, reply, tool_body};

/// A tool whose endpoint answers whatever the test says next.
struct Shaped {
    tool: Tool,
    next: Arc<Mutex<(u16, String)>>,
    origin: Origin,
}

impl Shaped {
    async fn new(gateway: &Gateway, fields: Value) -> Shaped {
        let next = Arc::new(Mutex::new((200, String::new())));
        let shared = next.clone();
        let origin = Origin::on(Protocol::Http1).reply(move |_| {
            let (status, body) = shared.lock().unwrap().clone();
            reply::bytes(status, &[("content-type", "application/json")], body)
        });
        let origin = origin.await;
        Shaped { tool: gateway.tool_with(&origin.url(), fields).await, next, origin }
    }

    async fn answered(&self, status: u16, body: impl ToString) -> Reply {
        *self.next.lock().unwrap() = (status, body.to_string());
        self.tool.call().await
    }
}

async fn patch(gateway: &Gateway, tool: &Tool, fields: Value) -> Reply {
    let request = gateway.request(Method::PATCH, &format!("/v1/tools/{}", tool.id));
    Reply::to(request.header("content-type", "application/json").body(fields.to_string())).await
}

fn shrink_to(cap: usize) -> Value {
    json!({"result_overflow": "shrink", "result_max_bytes": cap})
}

fn loss(path: &str, unit: &str, kept: usize, dropped: usize) -> Value {
    json!({"path": path, "unit": unit, "kept": kept, "dropped": dropped})
}

#[tokio::test]
async fn result_fields_keeps_the_named_paths_and_nothing_else() {
    let gateway = Gateway::start().await;
    for (paths, answer, kept) in [
        (json!(["b", "a"]), r#"{"a": 1, "x": 0, "b": {"c": [2]}}"#, r#"{"a":1,"b":{"c":[2]}}"#),
        (json!(["a.b"]), r#"{"a": [{"b": 1, "x": 0}, [{"b": 2}], {"x": 0}]}"#, r#"{"a":[{"b":1},[{"b":2}],{}]}"#),
        (json!(["a"]), r#"[{"a": 1, "x": 0}, "hidden", 7]"#, r#"[{"a":1}]"#),
        (json!(["a.b", "a"]), r#"{"a": {"b": 1, "c": 2}}"#, r#"{"a":{"b":1,"c":2}}"#),
        (json!(["a.b", "c.d"]), r#"{"a": "hidden", "c": null}"#, r#"{"c":null}"#),
        (json!(["a.b"]), r#"{"a.b": "hidden", "A": {"b": 0}, "b": 0}"#, "{}"),
        (json!(["a.b"]), r#"{"a": {"b": 1}, "\u0061": {"x": "hidden"}}"#, r#"{"a":{"b":1},"\u0061":{}}"#),
        (json!(["a.0"]), r#"{"a": ["hidden"]}"#, r#"{"a":[]}"#),
        (json!(["n"]), r#"{"n": [12345678901234567890123, 1.10]}"#, r#"{"n":[12345678901234567890123,1.10]}"#),
        (json!(["a"]), "\u{feff}{\"a\": 1, \"x\": 0}", r#"{"a":1}"#),
        (json!(["a"]), r#""hidden""#, "null"),
        (json!(["a"]), "", "null"),
    ] {
        let reply = Shaped::new(&gateway, json!({"result_fields": paths})).await.answered(200, answer).await;
        assert_eq!(reply.outcome("ok")["truncated"], false, "{answer}");
        assert!(reply.text.contains(&format!(r#""result":{kept},"#)), "{paths} of {answer}: {}", reply.text);
    }
}

#[tokio::test]
async fn the_filter_comes_before_the_cut_and_the_shrink() {
    let gateway = Gateway::start().await;
    let answer = json!({"hidden": "x".repeat(100_000), "id": 7, "note": "abcdefghij"});
    for (cap, overflow, result, truncated) in [
        (28, "cut", json!({"id": 7, "note": "abcdefghij"}), false),
        (20, "cut", json!(r#"{"id":7,"note":"abcd"#), true),
        (20, "shrink", json!({"id": 7, "note": "ab"}), true),
    ] {
        let fields = json!({"result_fields": ["id", "note"], "result_max_bytes": cap, "result_overflow": overflow});
        let reply = Shaped::new(&gateway, fields).await.answered(200, &answer).await;
        assert_eq!((&reply.outcome("ok")["result"], &reply.json["truncated"]), (&result, &json!(truncated)));
        assert!(!reply.text.contains("hidden"), "{}", reply.text);
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_filtered_is_not_shown() {
    let gateway = Gateway::start().await;
    let shaped = Shaped::new(&gateway, json!({"result_fields": ["id"]})).await;
    let deep = format!(r#"{}"hidden"{}"#, "[".repeat(100), "]".repeat(100));
    for (status, answer) in
        [(200, "hidden"), (200, r#"{"id": 7, "x": "hidden""#), (200, "{}\n\"hidden\""), (200, &deep), (500, &deep)]
    {
        let reply = shaped.answered(status, answer).await;
        reply.failure("bad_response", false);
        assert!(!reply.text.contains("hidden"), "{}", reply.text);
    }
}

#[tokio::test]
async fn an_error_is_filtered_when_it_is_json_and_passed_on_when_it_is_a_page() {
    let gateway = Gateway::start().await;
    let shaped = Shaped::new(&gateway, json!({"result_fields": ["detail"]})).await;
    let refused = shaped.answered(409, json!({"detail": "taken", "owner": "hidden"})).await;
    assert_eq!(refused.outcome("http_error")["result"], json!({"detail": "taken"}));
    assert_eq!(shaped.answered(502, "Bad gateway").await.outcome("http_error")["result"], "Bad gateway");
}

#[tokio::test]
async fn no_more_than_response_max_bytes_is_shaped() {
    const MOST: usize = 50_000;
    let gateway = Site::new().await.set("limits.response_max_bytes", MOST as i64).start().await;
    let of_length = |length: usize| format!(r#"{{"id":7,"pad":"{}"}}"#, "x".repeat(length - 17));

    let filtered = Shaped::new(&gateway, json!({"result_fields": ["id"]})).await;
    assert_eq!(filtered.answered(200, of_length(MOST)).await.outcome("ok")["result"], json!({"id": 7}));
    assert_eq!(filtered.answered(200, of_length(MOST + 1)).await.outcome("bad_response")["result"], Value::Null);

    let shrunk = Shaped::new(&gateway, shrink_to(20)).await;
    assert_eq!(shrunk.answered(200, of_length(MOST)).await.outcome("ok")["result"], json!({"id": 7, "pad": "xxx"}));
    let cut = shrunk.answered(200, of_length(MOST + 1)).await.outcome("ok");
    assert_eq!((&cut["result"], &cut["truncated"]), (&json!(of_length(MOST)[..20]), &json!(true)));
}

#[tokio::test]
async fn shrink_drops_the_ends_of_the_largest_values_and_says_what_went() {
    let gateway = Gateway::start().await;
    for (cap, answer, result, dropped) in [
        (7, "[ 1, 2,\n 3 ]", json!([1, 2, 3]), Value::Null),
        (6, "[1,2,3]", json!([1, 2]), json!([loss("", "items", 2, 1)])),
        (7, r#""žžžž""#, json!("žž"), json!([loss("", "characters", 2, 2)])),
        (7, r#""\n\n\n\n""#, json!("\n\n"), json!([loss("", "characters", 2, 2)])),
        (
            26,
            r#"{"a":{"b":[1,2,3,4,5,6]},"n":6}"#,
            json!({"a": {"b": [1, 2, 3]}, "n": 6}),
            json!([loss("a.b", "items", 3, 3)]),
        ),
        (12, r#"[{"a":"abcdef"}]"#, json!([{"a": "ab"}]), json!([loss("[0].a", "characters", 2, 4)])),
        (13, r#"{"a":1,"b":2,"c":3}"#, json!({"a": 1, "b": 2}), json!([loss("", "keys", 2, 1)])),
        (4, "123456", Value::Null, json!([loss("", "values", 0, 1)])),
    ] {
        let got = Shaped::new(&gateway, shrink_to(cap)).await.answered(200, answer).await.outcome("ok");
        assert_eq!((&got["result"], &got["dropped"]), (&result, &dropped), "{answer} in {cap} bytes");
        assert_eq!(got["truncated"], !dropped.is_null(), "{answer}");
    }
    let text = Shaped::new(&gateway, shrink_to(5)).await.answered(200, "plain text").await.outcome("ok");
    assert_eq!((&text["result"], &text["truncated"], &text["dropped"]), (&json!("plain"), &json!(true), &Value::Null));
}

#[tokio::test]
async fn dropped_comes_with_errors_repeats_tests_and_grpc() {
    let gateway = Gateway::start().await;
    let shaped = Shaped::new(&gateway, shrink_to(6)).await;
    let dropped = json!([loss("", "items", 2, 1)]);
    assert_eq!(shaped.answered(400, "[1,2,3]").await.outcome("http_error")["dropped"], dropped);

    shaped.answered(200, "[1,2,3]").await;
    for replayed in [false, true] {
        let got = shaped.tool.call_with(json!({"call_id": "c1", "session_id": "s1"})).await.outcome("ok");
        assert_eq!((&got["replayed"], &got["dropped"]), (&json!(replayed), &dropped));
    }

    let grpc = Grpc::connect(gateway.addr).await;
    let request = CallRequest { tool: shaped.tool.name.clone(), ..CallRequest::default() };
    let got = grpc.call(request.clone()).await.unwrap();
    assert_eq!((got.result_json.as_str(), got.truncated, got.dropped_json), ("[1,2]", true, dropped.to_string()));

    let tested = gateway.post(&format!("/v1/tools/{}/test", shaped.tool.id), json!({})).await.expect(200).json;
    assert_eq!((&tested["result"], &tested["dropped"]), (&json!([1, 2]), &dropped));

    shaped.answered(200, "[1]").await;
    assert_eq!(grpc.call(request).await.unwrap().dropped_json, "");
}

#[tokio::test]
async fn an_apps_result_is_shaped_too() {
    let gateway = Gateway::start().await;
    let mut app = App::connect(&gateway, "s1").await;
    let answer = json!({"ids": [1, 2, 3, 4], "x": "hidden"});
    for (fields, result, truncated) in [
        (json!({"result_fields": ["ids"]}), json!({"ids": [1, 2, 3, 4]}), false),
        (json!({"result_max_bytes": 9}), json!(r#"{"ids":[1"#), true),
        (shrink_to(20), json!({"ids": [1], "x": "hi"}), true),
    ] {
        let mut body = tool_body("", fields);
        (body["kind"], body["url"]) = (json!("app"), Value::Null);
        let name = gateway.post("/v1/tools", body).await.expect(201).json["name"].clone();
        let (reply, ()) = tokio::join!(gateway.post("/v1/calls", json!({"tool": name, "session_id": "s1"})), async {
            let call = app.frame().await;
            app.answer(&call["call_id"], answer.clone()).await;
        });
        assert_eq!((&reply.outcome("ok")["result"], &reply.json["truncated"]), (&result, &json!(truncated)));
    }
}

#[tokio::test]
async fn a_tool_may_only_lower_the_cap_and_null_resets_it() {
    let gateway = Site::new().await.set("limits.result_max_bytes", 2000).start().await;
    let shaped = Shaped::new(&gateway, json!({})).await;
    for (cap, kept) in [(json!(2000), 2000), (json!(5), 4), (Value::Null, 2000)] {
        patch(&gateway, &shaped.tool, json!({"result_max_bytes": cap})).await.expect(200);
        assert_eq!(shaped.answered(200, "ž".repeat(1500)).await.outcome("ok")["result"], "ž".repeat(kept / 2));
    }
    for (field, values) in [
        ("result_max_bytes", json!([2001, 0, -1, 1.5, "big", 1u64 << 40])),
        ("result_overflow", json!(["wrap", true])),
        (
            "result_fields",
            json!([[], "id", [""], [" "], ["a..b"], [".a"], [7], vec!["a"; 101], [(["a"; 17]).join(".")]]),
        ),
    ] {
        for value in values.as_array().unwrap() {
            let created = gateway.post("/v1/tools", tool_body(&shaped.origin.url(), json!({field: value}))).await;
            for reply in [created, patch(&gateway, &shaped.tool, json!({field: value})).await] {
                let error = reply.refusal(422, "validation");
                assert!(error["field"].as_str().unwrap().starts_with(field), "{value}: {error}");
            }
        }
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = |most| vec(any::<char>(), 0..most).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i8>().prop_map(|quarters| json!(f64::from(quarters) / 4.0)),
        text(40).prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 80, 6, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..8).prop_map(Value::from),
            vec((text(5), inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

/// Whether `part` is `whole` less the ends of some strings, arrays and objects.
fn is_start_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() <= whole.len() && part.iter().zip(whole).all(|(part, whole)| is_start_of(part, whole))
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.len() <= whole.len() && part.iter().zip(whole).all(|(a, b)| a.0 == b.0 && is_start_of(a.1, b.1))
        }
        _ => part == whole,
    }
}

#[tokio::test]
async fn any_json_under_any_cap_shrinks_to_a_start_of_itself_that_fits() {
    let gateway = Gateway::start().await;
    let shaped = Shaped::new(&gateway, json!({})).await;
    let mut runner = TestRunner::deterministic();
    let answers = vec((any_json(), any::<bool>()), 25);
    for cap in (1..=24).chain((25..1500).step_by(61)) {
        patch(&gateway, &shaped.tool, shrink_to(cap)).await.expect(200);
        for (answer, pretty) in answers.new_tree(&mut runner).unwrap().current() {
            let sent = if pretty { format!("{answer:#}") } else { answer.to_string() };
            let got = shaped.answered(200, sent).await.outcome("ok");
            let (result, fits) = (&got["result"], answer.to_string().len() <= cap);
            let case = format!("{answer} in {cap} bytes gave {got}");
            assert_eq!((got["truncated"] == false, got["dropped"].is_null()), (fits, fits), "{case}");
            if got["dropped"][0]["unit"] == "values" {
                let can_be_emptied = answer.is_string() || answer.is_array() || answer.is_object();
                assert!(result.is_null() && (cap < 2 || !can_be_emptied), "{case}");
            } else {
                assert!(result.to_string().len() <= cap && is_start_of(result, &answer), "{case}");
                assert_eq!(*result == answer, fits, "{case}");
            }
        }
    }
}

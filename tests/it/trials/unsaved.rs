//! `POST /v1/tools/test`.

use serde_json::{Value, json};

use super::{PHONE, roomy_site, try_unsaved};
use crate::support::{Gateway, Origin, Protocol, Site, net, reply};

fn llm(name: &str, kind: &str) -> Value {
    json!({"name": name, "type": kind, "source": "llm", "description": "Ask for it."})
}

fn constant(name: &str, kind: &str, value: &str) -> Value {
    json!({"name": name, "type": kind, "source": "constant", "constantValue": value})
}

#[tokio::test]
async fn a_post_sends_samples_as_json_unsigned_and_saves_nothing() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let params = json!([
        llm("text", "string"), llm("count", "number"), llm("flag", "boolean"),
        {"name": "from", "type": "string", "source": "caller_number"},
        {"name": "to", "type": "string", "source": "called_number"},
        constant("shop", "string", "12"), constant("rate", "number", "2.5"), constant("_live", "boolean", "false"),
    ]);
    let fields = json!({"label": "Find order", "description": "Finds it.", "params": params, "timeoutSecs": 5});
    let mut answer = try_unsaved(&gateway, &origin.url(), fields).await.expect(200).json;
    assert!(answer["durationMs"].take().is_number());
    let seen = origin.last_request();
    assert_eq!(answer["request"].take()["body"], seen.text());
    assert_eq!(answer["response_headers"].take()["content-type"], "application/json");
    let expected = json!({
        "status": 200, "durationMs": null, "body": r#"{"fine":true}"#, "note": null, "request": null, "response_headers": null,
    });
    assert_eq!(answer, expected);

    assert_eq!(seen.head.method, "POST");
    assert_eq!(seen.header("content-type"), Some("application/json"));
    assert_eq!(seen.header("x-tool-signature"), None);
    let expected = json!({
        "text": "test", "count": 1, "flag": true, "from": PHONE, "to": PHONE, "shop": "12", "rate": 2.5, "_live": false,
    });
    assert_eq!(seen.json(), expected);
    assert_eq!(gateway.get("/v1/tools").await.expect(200).json["data"], json!([]));
}

#[tokio::test]
async fn every_method_is_taken_and_saved_as_it_was_tried() {
    let (gateway, origin) = (roomy_site().await.start().await, Origin::start().await);
    for (method, target, body) in
        [("PUT", "/hook", r#"{"n":1}"#), ("patch", "/hook", r#"{"n":1}"#), ("DELETE", "/hook?n=1", "")]
    {
        let draft = json!({"label": method, "description": "d", "url": origin.url(), "method": method, "params": [llm("n", "number")]});
        gateway.post("/v1/tools/test", draft.clone()).await.expect(200);
        let saved = gateway.post("/v1/tools", draft).await.expect(201).json;
        gateway.post("/v1/calls", json!({"tool": saved["id"], "arguments": {"n": 1}})).await.outcome("ok");
        for seen in origin.requests().iter().rev().take(2) {
            assert_eq!(
                (seen.head.method.as_str(), seen.target(), seen.text()),
                (&*method.to_uppercase(), target, body)
            );
        }
    }
}

#[tokio::test]
async fn a_get_adds_its_params_to_the_query_and_arguments_replace_samples() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let params = json!([llm("text", "string"), llm("count", "number")]);
    let fields = json!({"method": "get", "params": params, "arguments": {"text": "a&b=č +"}, "timeoutSecs": 30});
    try_unsaved(&gateway, &format!("{}?v=2", origin.url()), fields).await.expect(200);

    let seen = origin.last_request();
    assert_eq!(seen.head.method, "GET");
    assert_eq!(seen.text(), "");
    let query = url::form_urlencoded::parse(seen.head.uri.query().unwrap().as_bytes());
    let mut pairs: Vec<_> = query.map(|(name, value)| format!("{name}: {value}")).collect();
    pairs.sort();
    assert_eq!(pairs, ["count: 1", "text: a&b=č +", "v: 2"]);
}

#[tokio::test]
async fn headers_are_sent_and_may_replace_content_type_and_user_agent() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let headers = json!({"X-Api-Key": "token", "Content-Type": "application/vnd.shop+json", "User-Agent": "shop/1"});
    try_unsaved(&gateway, &origin.url(), json!({"headers": headers})).await.expect(200);
    let seen = origin.last_request();
    for (name, value) in headers.as_object().unwrap() {
        let sent: Vec<_> = seen.head.headers.get_all(name).iter().collect();
        assert_eq!(sent, [value.as_str().unwrap()], "{name}");
    }
}

#[tokio::test]
async fn the_note_tells_of_a_cut_a_redirect_or_an_error_status() {
    let gateway = Site::new().await.set("limits.result_max_bytes", 1024).start().await;
    let elsewhere = Origin::start().await;
    for (status, body, shown, noted) in [
        (200, "{ \"as\": 1.0 }".to_owned(), "{ \"as\": 1.0 }".to_owned(), false),
        (204, String::new(), String::new(), false),
        (200, "€".repeat(400), "€".repeat(341), true),
        (302, String::new(), String::new(), true),
        (404, "gone".to_owned(), "gone".to_owned(), true),
    ] {
        let target = elsewhere.url();
        let respond = move |_| reply::bytes(status, &[("location", &target)], body.clone());
        let origin = Origin::on(Protocol::Http1).reply(respond).await;
        let answer = try_unsaved(&gateway, &origin.url(), json!({})).await.expect(200).json;
        assert_eq!(answer["status"], status, "{answer}");
        assert_eq!(answer["body"], shown);
        assert_eq!(answer["note"].is_string(), noted, "{answer}");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn no_answer_is_status_zero_with_a_note() {
    let (gateway, closed) = (Gateway::start().await, net::closed_port());
    let url = format!("https://{}/", closed.local_addr().unwrap());
    let answer = try_unsaved(&gateway, &url, json!({})).await.expect(200).json;
    assert_eq!(answer["status"], 0, "{answer}");
    assert_eq!(answer["body"], "");
    assert!(answer["note"].is_string(), "{answer}");
}

#[tokio::test]
async fn a_refused_destination_is_not_dialled() {
    let origin = Origin::start().await;
    let site = Site::new().await.set("egress.deny", vec!["127.0.0.0/8"]);
    site.dns.set("shop.example.test", &["127.0.0.1"], 60);
    let gateway = site.start().await;
    for host in ["127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]", "shop.example.test"] {
        let error = try_unsaved(&gateway, &origin.url_at(host), json!({})).await.refusal(400, "private_address");
        assert_eq!(error["field"], "url");
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn each_fault_is_a_400_that_names_its_field() {
    let (gateway, origin) = (roomy_site().await.start().await, Origin::start().await);
    let url = origin.url();
    let cases = json!([
        ["validation", "method", ["HEAD", "", 1, null]],
        ["validation", "timeoutSecs", [4, 31, 5.5, "20"]],
        ["validation", "label", [7]],
        ["validation", "description", [7]],
        ["validation", "arguments", [[1]]],
        ["validation", "surprise", [true]],
        ["invalid_tool_url", "url", ["hook", url.replace("https", "http"), url.replace("//", "//user:pass@")]],
        ["invalid_tool_headers", "headers", [
            {"Host": "a"}, {"content-length": "1"}, {"X-Conversation-Id": "a"}, {"x-caller-id": "a"},
            {"X-Key": "a", "x-key": "b"}, {"bad name": "a"}, {"X-Key": "a\r\nb"}, {"X-Key": 1},
        ]],
        ["invalid_tool_params", "params", [
            [llm("1st", "string")], [llm("a-b", "string")], [llm("", "string")], [llm("a", "integer")],
            [llm("a", "string"), llm("a", "number")],
            [constant("a", "number", "many")], [constant("a", "boolean", "perhaps")],
            [{"name": "a", "type": "string", "source": "llm"}],
            [{"name": "a", "type": "string", "source": "constant"}],
            [{"name": "a", "type": "string", "source": "weather"}],
            [{"name": "a", "type": "string"}],
            [{"name": "a", "type": "number", "source": "caller_number"}],
            [{"name": "a", "type": "string", "source": "caller_number", "constantValue": "x"}],
        ]],
    ]);
    let cases: Vec<(String, String, Vec<Value>)> = serde_json::from_value(cases).unwrap();
    for (code, field, values) in cases {
        for value in values {
            let reply = try_unsaved(&gateway, &url, json!({&field: value})).await;
            assert_eq!(reply.json["error"]["code"], code, "{field} = {value}: {}", reply.text);
            let error = reply.refusal(400, &code);
            assert!(error["field"].as_str().is_some_and(|path| path.starts_with(&field)), "{value}: {error}");
        }
    }
    for (missing, body) in [("url", json!({"method": "GET"})), ("method", json!({"url": url}))] {
        assert_eq!(gateway.post("/v1/tools/test", body).await.refusal(400, "validation")["field"], missing);
    }
    gateway.post_raw("/v1/tools/test", "{").await.refusal(400, "malformed_json");
    try_unsaved(&gateway.with_key(None), &url, json!({})).await.refusal(401, "unauthorized");
    assert_eq!(origin.connections(), 0);
}

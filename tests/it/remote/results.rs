//! What a model is shown of a server's result, and what the server is sent.

use super::server::{STATELESS, error, result, text};
use super::*;
use crate::support::reply;

async fn shown(server: &McpServer, tool: &Tool, given: Value) -> Reply {
    server.on_call(move |seen| result(seen, given.clone()));
    tool.call().await
}

#[tokio::test]
async fn structured_content_comes_first_and_other_content_is_described() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let tool = connect(&gateway, &server, json!({"result_max_bytes": 200})).await;
    let (words, image) = (
        json!({"type": "text", "text": "Look:"}),
        json!({"type": "image", "mimeType": "image/png", "data": "AAAAAA=="}),
    );
    let file = json!({"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}});
    let link = json!({"type": "resource_link", "name": "b", "uri": "file:///b"});
    for (given, expected) in [
        (json!({"content": [words], "structuredContent": {"n": 1}}), json!({"n": 1})),
        (overlay(text("[1, 2]"), json!({"structuredContent": null, "isError": false})), json!([1, 2])),
        (text("plain"), json!("plain")),
        (json!({"content": []}), json!(null)),
        (
            json!({"content": [words, image, file, link]}),
            json!("Look:\n[image content: image/png, 4 bytes]\ninside\n[resource_link content: b, file:///b]"),
        ),
    ] {
        let call = shown(&server, &tool, given).await.outcome("ok");
        assert_eq!([&call["result"], &call["notice"]], [&expected, &json!(null)]);
    }
    let both = shown(&server, &tool, json!({"content": [image], "structuredContent": {}})).await.outcome("ok");
    assert!(both["notice"].as_str().unwrap().contains("not text"));
    let long = shown(&server, &tool, text(&"é".repeat(50_000))).await.outcome("ok");
    assert_eq!([&long["result"], &long["truncated"]], [&json!("é".repeat(100)), &json!(true)]);
    assert!(
        shown(&server, &tool, text(&"a".repeat(3 << 20))).await.failure("bad_response", true).contains("longer than")
    );
    server.on_call(|seen| {
        let (id, deep) = (&seen.json()["id"], "[".repeat(130) + &"]".repeat(130));
        reply::bytes(200, &[], format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"structuredContent":{deep}}}}}"#))
    });
    assert!(tool.call().await.failure("bad_response", false).contains("nested too deeply"));
}

#[tokio::test]
async fn numbers_keep_their_digits_both_ways() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let tool = connect(&gateway, &server, json!({})).await;
    let exact = r#"{"id":12345678901234567890123,"price":0.10}"#;
    server.on_call(move |seen| {
        let id = &seen.json()["id"];
        reply::bytes(200, &[], format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"structuredContent":{exact}}}}}"#))
    });
    assert!(tool.call_raw(exact).await.text.contains(exact));
    assert!(server.origin.last_request().text().contains(exact));
}

#[tokio::test]
async fn a_null_is_left_out_only_where_it_can_mean_nothing_else() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let properties =
        json!({"id": {"type": "integer"}, "page": {"type": "integer"}, "note": {"type": ["string", "null"]}});
    let tool = connect(
        &gateway,
        &server,
        json!({"parameters": {"type": "object", "properties": properties, "required": ["id"]}}),
    )
    .await;
    assert_eq!(
        tool.call_raw(r#"{"id": 7.0, "page": null, "note": null}"#).await.outcome("ok")["result"],
        json!({"id": 7, "note": null})
    );
    tool.call_raw(r#"{"id": null, "page": null}"#).await.failure("invalid_arguments", false);
}

#[tokio::test]
async fn errors_are_the_tools_and_their_words_reach_only_the_model() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let token = "s3cret/t0ken+with=signs";
    integrate(&gateway, &server.origin.url(), json!({"auth": {"type": "bearer", "token": token}})).await;
    let tool = echo_tool(&gateway, json!({"result_fields": ["kept"], "error_fields": ["message"]})).await;

    let failed = shown(
        &server,
        &tool,
        overlay(text(&format!("No such order for {token}")), json!({"isError": true, "structuredContent": {}})),
    )
    .await;
    assert_eq!(failed.failure("tool_error", false), "The tool reported an error.");
    assert_eq!(failed.json["result"], "No such order for [redacted]");
    server.on_call(|seen| error(200, seen, -32602));
    let failed = tool.call().await;
    assert!(failed.failure("tool_error", false).contains("-32602"));
    assert_eq!(failed.json["result"], json!({"message": "It says no."}));
    let filtered = shown(&server, &tool, json!({"structuredContent": {"kept": token, "hidden": 1}})).await;
    assert_eq!(filtered.outcome("ok")["result"], json!({"kept": "[redacted]"}));

    server.state().tools[0]["description"] = json!(format!("Signed in with {token}"));
    assert_eq!(listed(&gateway).await[0]["description"], "Signed in with [redacted]");
    assert!(!gateway.process.stderr().contains("No such order"));
}

#[tokio::test]
async fn a_test_and_a_preview_show_the_request_without_its_secrets() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let auth = json!({"type": "api_key", "in": "query", "name": "key", "value": "the-key-itself"});
    integrate(
        &gateway,
        &format!("{}?team=7", server.origin.url()),
        json!({"auth": auth, "headers": {"X-Plan": "gold"}}),
    )
    .await;
    let parameters = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let tool = echo_tool(&gateway, json!({"parameters": parameters})).await;
    let call = json!({"arguments": {"region": "a\r\nb: c"}});

    let preview = gateway.post(&format!("{}/preview", tool.path()), call.clone()).await.expect(200).json;
    assert_eq!(preview["url"], format!("{}?team=7&key=[redacted]", server.origin.url()));
    assert_eq!(preview["headers"]["x-plan"], "[redacted]");
    assert_eq!(server.origin.connections(), 0);
    let test = gateway.post(&format!("{}/test", tool.path()), call.clone()).await.outcome("ok");
    assert_eq!([&test["result"], &test["request"]], [&call["arguments"], &preview]);
    let sent = server.origin.last_request();
    assert_eq!(sent.target(), "/hook?team=7&key=the-key-itself");
    let headers = ["x-plan", "mcp-name", "mcp-param-region"].map(|name| sent.header(name).unwrap());
    assert_eq!(headers, ["gold", "echo", "=?base64?YQ0KYjogYw==?="]);
}

#[tokio::test]
async fn a_server_may_have_a_call_continued_but_not_for_ever_and_gets_no_input() {
    let (gateway, server) = (Gateway::start().await, McpServer::start(STATELESS).await);
    let tool = connect(&gateway, &server, json!({})).await;
    let unfinished = json!({"resultType": "input_required", "requestState": "step-1"});
    let first = unfinished.clone();
    server.on_call(move |seen| match seen.json()["params"]["requestState"].as_str() {
        Some(state) => result(seen, text(state)),
        None => result(seen, first.clone()),
    });
    assert_eq!(tool.call().await.outcome("ok")["result"], "step-1");
    assert!(shown(&server, &tool, unfinished.clone()).await.failure("tool_error", true).contains("after 10 requests"));
    let asking = overlay(unfinished, json!({"inputRequests": {"q": {"method": "sampling/createMessage"}}}));
    assert!(shown(&server, &tool, asking).await.failure("tool_error", true).contains("asked for input"));
    assert_eq!(server.runs(), 13);
}

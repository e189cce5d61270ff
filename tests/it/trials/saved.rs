//! `POST /v1/tools/{id}/test`.

use serde_json::{Value, json};

use super::{PHONE, try_saved};
use crate::support::{Gate, Gateway, Origin, Protocol, Site, net, reply};

#[tokio::test]
async fn a_test_is_a_signed_call_for_nobody() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"X-Api-Key": "token"}})).await;
    let mut answer = try_saved(&gateway, &tool, json!({})).await.expect(200).json;
    assert!(answer["duration_ms"].take().is_u64());
    let (request, response_headers) = (answer["request"].take(), answer["response_headers"].take());
    assert_eq!(request["body"], origin.last_request().text());
    assert_eq!([&request["headers"]["x-api-key"], &request["headers"]["x-tool-test"]], ["[redacted]", "true"]);
    assert_eq!(response_headers["content-type"], "application/json");
    let expected = json!({
        "ok": true, "outcome": "ok", "status": 200, "duration_ms": null, "result": {"fine": true}, "truncated": false,
        "error": null, "request": null, "response_headers": null,
    });
    assert_eq!(answer, expected);

    let seen = origin.last_request();
    assert!(seen.is_signed_with(&tool.secret));
    assert_eq!(seen.header("x-tool-test"), Some("true"));
    assert_eq!(seen.header("x-api-key"), Some("token"));
    let sent = seen.json();
    assert_eq!(sent["test"], true);
    assert_eq!(sent["tool"], tool.name);
    assert_eq!(sent["arguments"], json!({}));
    assert_eq!(sent["variables"], json!({"caller_number": PHONE, "called_number": PHONE}));
    for id in ["agent_id", "session_id", "end_user_id"] {
        assert_eq!(sent.get(id), Some(&Value::Null), "{id}");
    }

    tool.call().await.outcome("ok");
    assert_eq!(origin.last_request().header("x-tool-test"), None);
}

#[tokio::test]
async fn arguments_go_unchecked_and_unconfirmed_with_the_variables_given() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let tool = gateway.tool_with(&origin.url(), json!({"parameters": parameters, "ask_first": true})).await;
    let arguments = json!({"id": "seven", "undeclared": [1]});
    let body = json!({"arguments": arguments, "variables": {"caller_number": "+15555550123", "plan": "gold"}});
    assert_eq!(try_saved(&gateway, &tool, body).await.expect(200).json["ok"], true);
    let sent = origin.last_request().json();
    assert_eq!(sent["arguments"], arguments);
    assert_eq!(sent["variables"], json!({"caller_number": "+15555550123", "called_number": PHONE, "plan": "gold"}));
}

#[tokio::test]
async fn the_answer_is_what_the_model_would_read() {
    let gateway = Site::new().await.set("limits.result_max_bytes", 1024).start().await;
    for (status, body, result, truncated) in [
        (200, "plain".to_owned(), json!("plain"), false),
        (204, String::new(), Value::Null, false),
        (200, "€".repeat(400), json!("€".repeat(341)), true),
        (500, r#"{"why":"down"}"#.to_owned(), json!({"why": "down"}), false),
    ] {
        let origin = Origin::on(Protocol::Http1).reply(move |_| reply::bytes(status, &[], body.clone())).await;
        let answer = try_saved(&gateway, &gateway.tool(&origin.url()).await, json!({})).await.expect(200).json;
        assert_eq!(answer["status"], status, "{answer}");
        assert_eq!(answer["ok"], status < 300, "{answer}");
        assert_eq!(answer["error"].is_string(), status >= 300, "{answer}");
        assert_eq!(answer["result"], result);
        assert_eq!(answer["truncated"], truncated, "{answer}");
    }
}

#[tokio::test]
async fn no_answer_has_an_error_and_no_status() {
    let (gateway, closed) = (Gateway::start().await, net::closed_port());
    let silent = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    for url in [format!("https://{}/", closed.local_addr().unwrap()), silent.url()] {
        let tool = gateway.tool_with(&url, json!({"timeout_ms": 1000})).await;
        let answer = try_saved(&gateway, &tool, json!({})).await.expect(200).json;
        assert_eq!(answer["ok"], false, "{answer}");
        assert_eq!(answer.get("status"), Some(&Value::Null), "{answer}");
        assert!(answer["error"].is_string(), "{answer}");
    }
}

#[tokio::test]
async fn a_destination_refused_since_the_save_is_not_dialled() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let tool = site.start().await.tool(&origin.url()).await;
    let gateway = site.set("egress.deny", vec!["127.0.0.0/8"]).start().await;
    let answer = try_saved(&gateway, &tool, json!({})).await.expect(200).json;
    assert_eq!(answer["ok"], false, "{answer}");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn bad_requests_send_nothing() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    for (field, value) in [("arguments", json!([1])), ("variables", json!(7)), ("surprise", json!(true))] {
        let error = try_saved(&gateway, &tool, json!({field: value})).await.refusal(422, "validation");
        assert_eq!(error["field"], field);
    }
    gateway.post_raw(&format!("/v1/tools/{}/test", tool.id), "{").await.refusal(400, "malformed_json");
    try_saved(&gateway.with_key(None), &tool, json!({})).await.refusal(401, "unauthorized");
    gateway.post("/v1/tools/tl_missing/test", json!({})).await.refusal(404, "not_found");

    let app = json!({"name": "open_map", "description": "Opens the map.", "kind": "app"});
    let app = gateway.post("/v1/tools", app).await.expect(201).json;
    let path = format!("/v1/tools/{}/test", app["id"].as_str().unwrap());
    gateway.post(&path, json!({})).await.refusal(422, "validation");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_secret_that_cannot_be_opened_sends_nothing() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let tool = site.start().await.tool(&origin.url()).await;
    let rekeyed = site.clone().env("TOOL_SECRET_KEY", &Site::secret_key(2)).start().await;
    try_saved(&rekeyed, &tool, json!({})).await.refusal(409, "secret_unreadable");
    rekeyed.stop("TERM").await;
    let keyless = site.without_env("TOOL_SECRET_KEY").start().await;
    try_saved(&keyless, &tool, json!({})).await.refusal(503, "sealing_unavailable");
    assert_eq!(origin.connections(), 0);
}

//! Saving and reading tools, and the sealing of their secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Gateway, Origin, Site, tool_body};

/// Does not resolve, which is no obstacle to saving.
const URL: &str = "https://shop.example.test/hook";
const TOKEN: &str = "endpoint-token-5f1c9a";

#[tokio::test]
async fn a_new_tool_has_its_defaults_and_shows_its_secret_once() {
    let gateway = Gateway::start().await;
    let body = tool_body(URL, json!({"name": "lookup_order", "headers": {"X-Api-Key": TOKEN}}));
    let created = gateway.post("/v1/tools", body).await.expect(201);
    let mut tool = created.json;

    let secret = tool["secret"].as_str().unwrap().to_owned();
    let tail = secret.strip_prefix("whsec_").unwrap();
    assert_eq!(BASE64_STANDARD.decode(tail).unwrap().len(), 33);
    let expected = json!({
        "name": "lookup_order",
        "description": "A tool under test.",
        "kind": "webhook",
        "url": URL,
        "timeout_ms": 10000,
        "ask_first": false,
        "action_only": false,
        "filler": null,
        "header_names": ["X-Api-Key"],
        "secret_hint": secret[secret.len() - 4..],
        "agent_ids": [],
        "version": 1,
        "recent_failures": 0,
        "last_failed_at": null,
        "last_error": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(tool.get(field), Some(value), "{field}");
    }
    assert_eq!(tool["parameters"]["type"], "object");
    assert_eq!(tool["created_at"], tool["updated_at"]);
    tool["created_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(!created.text.contains(TOKEN));

    let id = tool["id"].as_str().unwrap();
    assert!(id.starts_with("tl_"), "{id}");
    let read = gateway.get(&format!("/v1/tools/{id}")).await.expect(200);
    tool.as_object_mut().unwrap().remove("secret");
    assert_eq!(read.json, tool);
}

#[tokio::test]
async fn values_at_their_limits_are_kept_and_lengths_count_characters() {
    let gateway = Gateway::start().await;
    let fields = json!({
        "name": "n".repeat(64),
        "description": "ž".repeat(1000),
        "filler": "€".repeat(200),
        "timeout_ms": 30000,
        "url": format!("{URL}{}", "a".repeat(2048 - URL.len())),
        "parameters": {"type": "object", "properties": {"id": {"type": "integer", "description": "Which."}}, "required": ["id"]},
    });
    let tool = gateway.tool_with(URL, fields.clone()).await;
    let read = gateway.get(&format!("/v1/tools/{}", tool.id)).await.expect(200).json;
    for (field, value) in fields.as_object().unwrap() {
        assert_eq!(&read[field], value, "{field}");
    }
}

#[tokio::test]
async fn a_bad_field_is_refused_by_name() {
    let gateway = Gateway::start().await;
    let property = |schema: Value| json!({"type": "object", "properties": {"a": schema}});
    let eleven: serde_json::Map<_, _> = (0..11).map(|n| (format!("X-H{n}"), json!("v"))).collect();
    let reserved = [
        "Content-Type",
        "user-agent",
        "X-Tool-Signature",
        "Host",
        "Content-Length",
        "Transfer-Encoding",
        "Connection",
        "X-Conversation-Id",
        "X-Caller-Id",
        "Idempotency-Key",
        "Webhook-Id",
    ];
    let cases = [
        ("name", "validation", json!(["", "Upper", "1st", "a-b", "tl_x", "search_knowledge", "n".repeat(65), 7, null])),
        ("description", "validation", json!(["", "ž".repeat(1001)])),
        ("kind", "validation", json!(["email"])),
        ("timeout_ms", "validation", json!([999, 30001, -1, 1000.5, "1000"])),
        ("filler", "validation", json!(["€".repeat(201)])),
        ("action_only", "validation", json!([true])),
        ("colour", "validation", json!(["red"])),
        ("url", "invalid_tool_url", json!(["shop", "ftp://shop.example.test/", "https://u:p@shop.example.test/"])),
        (
            "parameters",
            "invalid_tool_params",
            json!([{"type": "array"}, property(json!({"type": "date"})), property(json!({"type": "string", "pattern": "^a"}))]),
        ),
        (
            "headers",
            "invalid_tool_headers",
            json!([eleven, {"Bad Name": TOKEN}, {"X-A": format!("{TOKEN}\r\nX-B: b")}]),
        ),
        ("headers", "invalid_tool_headers", json!(reserved.map(|name| json!({name: TOKEN})))),
    ];
    for (field, code, values) in cases {
        for value in values.as_array().unwrap() {
            let reply = gateway.post("/v1/tools", tool_body(URL, json!({field: value}))).await;
            assert_eq!(reply.status, 422, "{field} = {value}: {}", reply.text);
            let error = reply.refusal(422, code);
            assert!(error["field"].as_str().is_some_and(|path| path.starts_with(field)), "{field} = {value}: {error}");
            assert!(!reply.text.contains(TOKEN), "{error}");
        }
    }
}

#[tokio::test]
async fn a_missing_field_is_refused_by_name() {
    let gateway = Gateway::start().await;
    for field in ["name", "description", "kind", "url"] {
        let mut body = tool_body(URL, json!({}));
        body.as_object_mut().unwrap().remove(field);
        let reply = gateway.post("/v1/tools", body).await.expect(422);
        assert_eq!(reply.json["error"]["field"], field, "{}", reply.text);
    }
}

#[tokio::test]
async fn of_racing_saves_under_one_name_one_wins() {
    let gateway = Site::new().await.set("server.workers", 2).start().await;
    let saves = (0..8).map(|_| gateway.post("/v1/tools", tool_body(URL, json!({"name": "same"}))));
    let (won, lost): (Vec<_>, Vec<_>) = join_all(saves).await.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    for reply in lost {
        reply.refusal(409, "conflict");
    }
}

#[tokio::test]
async fn the_tool_limit_holds_under_racing_saves() {
    let gateway = Site::new().await.set("server.workers", 2).set("limits.org_tools", 3).start().await;
    let saves = (0..8).map(|_| gateway.post("/v1/tools", tool_body(URL, json!({}))));
    let mut statuses: Vec<_> = join_all(saves).await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 201, 201, 409, 409, 409, 409, 409]);
}

#[tokio::test]
async fn secrets_are_sealed_in_the_store_and_survive_a_crash() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let gateway = site.start().await;
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"X-Api-Key": TOKEN}})).await;
    let path = format!("/v1/tools/{}", tool.id);
    let before = gateway.get(&path).await.expect(200).json;
    gateway.stop("KILL").await;

    assert!(site.store_reveals(&tool.name).await, "the search must be able to find plain text");
    for secret in [&tool.secret["whsec_".len()..], TOKEN, ADMIN_KEY] {
        assert!(!site.store_reveals(secret).await, "{secret}");
    }

    let gateway = site.start().await;
    assert_eq!(gateway.get(&path).await.json, before);
    tool.via(&gateway).call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&tool.secret));
    assert_eq!(origin.last_request().header("x-api-key"), Some(TOKEN));
}

#[tokio::test]
async fn under_another_key_nothing_is_sent_until_the_old_one_is_given_as_previous() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let tool = site.start().await.tool(&origin.url()).await;

    let site = site.env("TOOL_SECRET_KEY", &Site::secret_key(2));
    let gateway = site.start().await;
    tool.via(&gateway).call().await.refusal(409, "secret_unreadable");
    gateway.get(&format!("/v1/tools/{}", tool.id)).await.expect(200);
    assert_eq!(origin.connections(), 0);
    gateway.stop("TERM").await;

    let gateway = site.env("TOOL_SECRET_KEY_PREVIOUS", &Site::secret_key(1)).start().await;
    tool.via(&gateway).call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&tool.secret));
}

#[tokio::test]
async fn without_a_sealing_key_webhooks_are_neither_saved_nor_called() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let tool = site.start().await.tool(&origin.url()).await;

    let gateway = site.without_env("TOOL_SECRET_KEY").start().await;
    gateway.post("/v1/tools", tool_body(URL, json!({}))).await.refusal(503, "sealing_unavailable");
    tool.via(&gateway).call().await.refusal(503, "sealing_unavailable");
}

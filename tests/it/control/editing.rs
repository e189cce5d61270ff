//! Listing, patching, deleting and rotating tools.

use futures_util::future::join_all;

use super::*;
use crate::support::{Gateway, Origin, Site, eventually, tool_body};

#[tokio::test]
async fn the_list_is_newest_first_and_a_deleted_tool_is_gone() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    assert_eq!(gateway.get("/v1/tools").await.expect(200).json, json!({"data": [], "next_cursor": null}));
    let (old, new) = (gateway.tool(&origin.url()).await, gateway.tool(URL).await);
    let expected = json!([read(&gateway, &new.id).await, read(&gateway, &old.id).await]);
    assert_eq!(gateway.get("/v1/tools").await.json["data"], expected);

    old.call().await.outcome("ok");
    let path = format!("/v1/tools/{}", old.id);
    delete(&gateway, &path).await.expect(204);
    old.call().await.outcome("unknown_tool");
    gateway.get(&path).await.refusal(404, "not_found");
    delete(&gateway, &path).await.refusal(404, "not_found");
    assert_eq!(listed(&gateway, "/v1/tools", "id").await, [new.id]);
    gateway.tool_with(URL, json!({"name": old.name})).await;
}

#[tokio::test]
async fn a_patch_keeps_what_is_omitted_and_resets_what_is_null() {
    let gateway = Gateway::start().await;
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let fields = json!({"filler": "Wait.", "timeout_ms": 2000, "headers": {"X-A": "a"}, "parameters": parameters});
    let tool = gateway.tool_with(URL, fields).await;
    let mut expected = read(&gateway, &tool.id).await;

    let patched = patch(&gateway, &tool.id, json!({"description": "New."})).await.expect(200).json;
    expected["description"] = json!("New.");
    expected["version"] = json!(2);
    expected["updated_at"] = patched["updated_at"].clone();
    assert_eq!(patched, expected);

    let nulls =
        json!({"filler": null, "timeout_ms": null, "headers": null, "parameters": null, "expected_version": null});
    let reset = patch(&gateway, &tool.id, nulls).await.expect(200).json;
    let defaults = read(&gateway, &gateway.tool(URL).await.id).await;
    for field in ["filler", "timeout_ms", "header_names", "parameters"] {
        assert_eq!(reset[field], defaults[field], "{field}");
    }
    assert_eq!(read(&gateway, &tool.id).await, reset);
}

#[tokio::test]
async fn a_patch_holds_for_the_next_call() {
    let (gateway, first, second) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let tool = gateway.tool_with(&first.url(), json!({"headers": {"X-Old": "old"}})).await;
    tool.call().await.outcome("ok");
    let change = json!({"name": "renamed", "url": second.url(), "headers": {"X-New": "new"}});
    patch(&gateway, &tool.id, change).await.expect(200);

    tool.call().await.outcome("unknown_tool");
    tool.call_with(json!({"tool": "renamed"})).await.outcome("ok");
    let seen = second.last_request();
    assert_eq!((seen.header("x-old"), seen.header("x-new")), (None, Some("new")));
    assert!(seen.is_signed_with(&tool.secret));
}

#[tokio::test]
async fn a_refused_patch_names_the_field_and_changes_nothing() {
    let gateway = Gateway::start().await;
    let (tool, other) = (gateway.tool(URL).await, gateway.tool(URL).await);
    let before = read(&gateway, &tool.id).await;
    let reserved = ["Content-Type", "USER-AGENT", "X-Tool-X", "Host", "X-Caller-Id", "Idempotency-Key", "Webhook-X"];
    let cases = [
        ("name", json!([null, "Upper", "tl_x", "search_knowledge", "remember_relation"])),
        ("description", json!([null, ""])),
        ("url", json!([null, "shop", "https://127.0.0.2/", "https://u:p@shop.example.test/"])),
        ("kind", json!(["app", "webhook"])),
        ("timeout_ms", json!([999, 30001])),
        ("action_only", json!([true])),
        ("parameters", json!([{"type": "array"}])),
        ("headers", json!(reserved.map(|name| json!({name: "v"})))),
        ("expected_version", json!(["1"])),
        ("colour", json!(["red"])),
    ];
    for (field, values) in cases {
        for value in values.as_array().unwrap() {
            assert_invalid(&patch(&gateway, &tool.id, json!({"filler": "Valid.", field: value})).await, field);
        }
    }
    patch(&gateway, &tool.id, json!({"name": other.name})).await.refusal(409, "conflict");
    patch(&gateway, &tool.id, json!({"filler": "Valid.", "expected_version": 2})).await.refusal(409, "conflict");
    patch(&gateway, "tl_missing", json!({"filler": "Valid."})).await.refusal(404, "not_found");
    assert_eq!(read(&gateway, &tool.id).await, before);
}

#[tokio::test]
async fn an_app_tool_has_no_url_headers_or_secret() {
    let gateway = Gateway::start().await;
    let app = gateway.post("/v1/tools", app_body("open_page")).await.expect(201).json;
    for field in ["url", "secret", "secret_hint"] {
        assert_eq!(app.get(field), Some(&Value::Null), "{field}");
    }
    let id = text(&app["id"]);
    for (field, value) in [("url", json!(URL)), ("headers", json!({"X-A": "a"}))] {
        assert_invalid(&patch(&gateway, &id, json!({field: value})).await, field);
        let mut body = app_body("other");
        body[field] = value;
        assert_invalid(&gateway.post("/v1/tools", body).await, field);
    }
    rotate(&gateway, &id, Value::Null).await.expect(422);
    assert_eq!(patch(&gateway, &id, json!({"action_only": true})).await.expect(200).json["action_only"], true);
}

#[tokio::test]
async fn the_schema_subset_holds_at_every_depth() {
    let gateway = Gateway::start().await;
    let object = |schema: Value| json!({"type": "object", "properties": {"a": schema}, "required": ["a"]});
    let nested = |leaf: Value| object(json!({"type": "array", "items": object(leaf)}));
    let good = json!([{"type": "string", "enum": ["x"], "description": "D."}, {"type": "number"}, {"type": "boolean"}]);
    for leaf in good.as_array().unwrap() {
        let parameters = nested(leaf.clone());
        let tool = gateway.tool_with(URL, json!({"parameters": parameters})).await;
        assert_eq!(read(&gateway, &tool.id).await["parameters"], parameters);
    }
    let bad = json!([{"type": "integer", "minimum": 1}, {"type": "array"}, {"type": "null"}, {"$ref": "#"}, {}, true]);
    for leaf in bad.as_array().unwrap() {
        for parameters in [object(leaf.clone()), nested(leaf.clone())] {
            let reply = gateway.post("/v1/tools", tool_body(URL, json!({"parameters": parameters}))).await;
            assert_invalid(&reply, "parameters");
            reply.refusal(422, "invalid_tool_params");
        }
    }
}

#[tokio::test]
async fn a_rotation_signs_with_both_secrets_only_during_its_overlap() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let called = async || {
        tool.call().await.outcome("ok");
        origin.last_request()
    };
    let rotated = async |body| text(&rotate(&gateway, &tool.id, body).await.expect(200).json["secret"]);
    for overlap in [-1, 604801] {
        assert_invalid(&rotate(&gateway, &tool.id, json!({"overlap_secs": overlap})).await, "overlap_secs");
    }

    let second = rotated(json!({"overlap_secs": 604800})).await;
    assert_eq!(read(&gateway, &tool.id).await["secret_hint"], second[second.len() - 4..]);
    let mut seen = called().await;
    assert!(seen.is_signed_with(&tool.secret));
    let without_last = seen.header("x-tool-signature").unwrap().rsplit_once(',').unwrap().0.parse().unwrap();
    seen.head.headers.insert("x-tool-signature", without_last);
    assert!(seen.is_signed_with(&second), "the new signature comes first");

    let third = rotated(Value::Null).await;
    let seen = called().await;
    assert!(seen.is_signed_with(&third));
    assert_eq!(seen.header("x-tool-signature").unwrap().matches("v1=").count(), 1);

    let fourth = rotated(json!({"overlap_secs": 1})).await;
    eventually("the overlap to end", async || !called().await.is_signed_with(&third)).await;
    assert!(origin.last_request().is_signed_with(&fourth));
}

#[tokio::test]
async fn fifty_racing_creates_neither_pass_the_limit_nor_share_a_name() {
    let gateway = Site::new().await.set("server.workers", 4).set("limits.org_tools", 7).start().await;
    let creates = (0..50).map(|n| gateway.post("/v1/tools", tool_body(URL, json!({"name": format!("t{}", n / 5)}))));
    let (won, lost): (Vec<_>, Vec<_>) = join_all(creates).await.into_iter().partition(|reply| reply.status == 201);
    for reply in lost {
        reply.refusal(409, "conflict");
    }
    let mut names = listed(&gateway, "/v1/tools", "name").await;
    assert_eq!((won.len(), names.len()), (7, 7));
    names.sort();
    names.dedup();
    assert_eq!(names.len(), 7);
}

#[tokio::test]
async fn of_fifty_racing_patches_of_one_version_one_wins() {
    let gateway = Site::new().await.set("server.workers", 4).start().await;
    let id = gateway.tool(URL).await.id;
    let patches = (0..50).map(|n| patch(&gateway, &id, json!({"filler": n.to_string(), "expected_version": 1})));
    let (won, lost): (Vec<_>, Vec<_>) = join_all(patches).await.into_iter().partition(|reply| reply.status == 200);
    for reply in lost {
        reply.refusal(409, "conflict");
    }
    assert_eq!(won.len(), 1);
    assert_eq!(read(&gateway, &id).await, won[0].json);

    for reply in join_all((0..50).map(|n| patch(&gateway, &id, json!({"filler": format!("again {n}")})))).await {
        reply.expect(200);
    }
    assert_eq!(read(&gateway, &id).await["version"], 52, "no unconditional patch is lost");
}

//! Organisations and keys.

use super::*;
use crate::support::{Gateway, Origin, tool_body};

#[tokio::test]
async fn an_organisation_is_created_patched_and_deleted_with_all_it_owns() {
    let gateway = Gateway::start().await;
    let body = json!({"id": "Acme_1-x", "name": "Acme", "admin_emails": ["ops@example.test"]});
    let (path, created) = ("/v1/orgs/Acme_1-x", gateway.post("/v1/orgs", body.clone()).await.expect(201).json);
    assert_eq!(gateway.get(path).await.expect(200).json, created);
    gateway.post("/v1/orgs", body.clone()).await.refusal(409, "conflict");
    let generated = text(&gateway.post("/v1/orgs", json!({"name": "Other"})).await.expect(201).json["id"]);
    assert_eq!(listed(&gateway, "/v1/orgs", "id").await, [&generated, "Acme_1-x", "default"]);
    let patched = send(&gateway, "PATCH", path, json!({"name": "New"})).await.expect(200).json;
    assert_eq!((&patched["name"], &patched["admin_emails"]), (&json!("New"), &body["admin_emails"]));

    let key = new_key(&gateway, Some("Acme_1-x"), ORG_SCOPES).await;
    assign(&key, "a1", &[&key.tool(URL).await.id]).await.expect(200);
    delete(&gateway, path).await.expect(204);
    gateway.get(path).await.refusal(404, "not_found");
    delete(&gateway, "/v1/orgs/default").await.refusal(409, "conflict");

    // A successor under the same id inherits nothing.
    new_org(&gateway, "Acme_1-x").await;
    key.get("/v1/tools").await.refusal(401, "unauthorized");
    let key = new_key(&gateway, Some("Acme_1-x"), ORG_SCOPES).await;
    for path in ["/v1/tools", "/v1/agents/a1/tools"] {
        assert!(listed(&key, path, "id").await.is_empty(), "{path}");
    }
}

#[tokio::test]
async fn bad_organisations_and_keys_are_refused() {
    let gateway = Gateway::start().await;
    for id in ["", "a b", "a/b", "ž", &"a".repeat(65)] {
        assert_invalid(&gateway.post("/v1/orgs", json!({"id": id, "name": "N"})).await, "id");
    }
    assert_invalid(&gateway.post("/v1/orgs", json!({})).await, "name");
    assert_invalid(&gateway.post("/v1/orgs", json!({"name": "N", "admin_emails": ["nobody"]})).await, "admin_emails");
    assert_eq!(listed(&gateway, "/v1/orgs", "id").await, ["default"]);

    let before = listed(&gateway, "/v1/keys", "id").await;
    for scope in ["admin", "root"] {
        assert_invalid(&gateway.post("/v1/keys", json!({"org_id": "default", "scopes": [scope]})).await, "scopes");
    }
    for owner in [json!({"scopes": ["call"]}), json!({"org_id": "default", "platform": true, "scopes": ["call"]})] {
        gateway.post("/v1/keys", owner).await.refusal(422, "validation");
    }
    gateway.post("/v1/keys", json!({"org_id": "missing", "scopes": ["call"]})).await.refusal(404, "not_found");
    assert_eq!(listed(&gateway, "/v1/keys", "id").await, before);
}

#[tokio::test]
async fn a_revoked_key_stops_at_once() {
    let gateway = Gateway::start().await;
    let made = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ORG_SCOPES})).await.expect(201).json;
    let (id, key) = (text(&made["id"]), gateway.with_key(made["key"].as_str()));
    assert!(text(&made["key"]).starts_with("tg_"));
    key.get("/v1/tools").await.expect(200);
    assert!(listed(&gateway, "/v1/keys", "id").await.contains(&id));

    delete(&gateway, &format!("/v1/keys/{id}")).await.expect(204);
    key.get("/v1/tools").await.refusal(401, "unauthorized");
    key.post("/v1/calls", json!({"tool": "any"})).await.refusal(401, "unauthorized");
    delete(&gateway, &format!("/v1/keys/{id}")).await.refusal(404, "not_found");
}

#[tokio::test]
async fn the_org_header_selects_an_organisation_and_never_falls_back() {
    let gateway = Gateway::start().await;
    new_org(&gateway, "acme").await;
    let acme = new_key(&gateway, Some("acme"), ORG_SCOPES).await;
    let create = async |api: &Api, org| send_for(api, Some(org), "POST", "/v1/tools", tool_body(URL, json!({}))).await;
    create(&gateway, "acme").await.expect(201);
    create(&acme, "acme").await.expect(201);
    for (api, org) in [(&*gateway, ""), (&*gateway, "missing"), (&acme, ""), (&acme, "default")] {
        create(api, org).await.refusal(404, "not_found");
    }
    assert_eq!(listed(&acme, "/v1/tools", "id").await.len(), 2);
    assert!(listed(&gateway, "/v1/tools", "id").await.is_empty());
}

#[tokio::test]
async fn the_egress_allowance_is_only_for_the_organisations_named() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    new_org(&gateway, "acme").await;
    let acme = new_key(&gateway, Some("acme"), ORG_SCOPES).await;
    gateway.tool(&origin.url()).await;
    acme.post("/v1/tools", tool_body(&origin.url(), json!({}))).await.refusal(422, "private_address");
    patch(&acme, &acme.tool(URL).await.id, json!({"url": origin.url()})).await.refusal(422, "private_address");
}

//! Secrets are never exported, are kept when left out, and do not follow a move.

use super::*;

#[tokio::test]
async fn an_export_has_no_secret_and_an_edit_of_it_keeps_them_all() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    apply(&gateway, "", &shop_file(&origin)).await.expect(200);
    let mut file = export(&gateway).await;
    assert!(!file.to_string().contains("canary") && !gateway.site.store_reveals("canary").await, "{file}");

    file["integrations"][0]["base_url"] = json!(format!("{}/v2", origin.url()));
    file["tools"][1]["description"] = json!("Tells the desk.");
    assert_eq!(changes(apply(&gateway, "", &file).await), "~integration:shop ~tool:notify");
    for (name, header, value) in [("get_order", "x-version", "3"), ("notify", "x-key", "own-canary")] {
        call(&gateway, name).await.outcome("ok");
        let sent = origin.last_request();
        assert_eq!(
            (sent.header(header), sent.header("authorization")),
            (Some(value), Some(&*format!("Bearer {TOKEN}")))
        );
    }
}

#[tokio::test]
async fn a_new_secret_alone_is_a_change_and_auth_that_is_left_out_is_removed() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mut file = shop_file(&origin);
    apply(&gateway, "", &file).await.expect(200);
    file["integrations"][0]["auth"]["token"] = json!("rotated-token");
    file["tools"][1]["headers"]["X-Key"] = json!("rotated-key");
    let reply = apply(&gateway, "", &file).await;
    let fields: Vec<_> = reply.json["changed_fields"].as_array().unwrap().iter().map(|item| &item["fields"]).collect();
    assert_eq!(json!(fields), json!([["auth"], ["headers"]]));
    call(&gateway, "get_order").await.outcome("ok");
    assert_eq!(origin.last_request().header("authorization"), Some("Bearer rotated-token"));

    for part in ["/integrations/0", "/tools/1"] {
        file.pointer_mut(part).unwrap().as_object_mut().unwrap().remove("auth");
    }
    assert_eq!(changes(apply(&gateway, "", &file).await), "~integration:shop ~tool:notify");
    for name in ["get_order", "notify"] {
        call(&gateway, name).await.outcome("ok");
        assert_eq!(origin.last_request().header("authorization"), None);
    }
}

#[tokio::test]
async fn a_move_to_another_origin_must_give_the_secrets_again() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    apply(&gateway, "", &shop_file(&origin)).await.expect(200);
    let mut moved = export(&gateway).await;
    (moved["integrations"][0]["base_url"], moved["tools"][1]["url"]) = (json!(elsewhere.url()), json!(elsewhere.url()));
    assert_eq!(
        faulty_fields(apply(&gateway, "", &moved).await, 422),
        ["integrations[0].auth.token", "tools[1].auth.token"]
    );
    (moved["integrations"][0]["auth"]["token"], moved["tools"][1]["auth"]["token"]) = (json!(TOKEN), json!(TOKEN));
    assert_eq!(faulty_fields(apply(&gateway, "", &moved).await, 422), ["integrations[0].headers"]);
    assert_eq!(changes(apply(&gateway, "", &shop_file(&elsewhere)).await), "~integration:shop ~tool:notify");
}

#[tokio::test]
async fn a_tools_client_secret_does_not_follow_its_token_url() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let auth = json!({"type": "oauth2_client_credentials", "token_url": origin.url(), "client_id": "a", "client_secret": TOKEN});
    gateway.tool_with(&origin.url(), json!({"auth": auth})).await;
    let mut moved = export(&gateway).await;
    moved["tools"][0]["auth"]["token_url"] = json!(elsewhere.url());
    assert_eq!(faulty_fields(apply(&gateway, "", &moved).await, 422), ["tools[0].auth.client_secret"]);
}

#[tokio::test]
async fn pinned_headers_follow_neither_a_tools_move_nor_its_integrations() {
    let gateway = Site::new().await.set("egress.pin_headers_to_origin", true).start().await;
    let (origin, elsewhere) = (Origin::start().await, Origin::start().await);
    let file = |url: String, headers: Option<Value>| {
        let mut tools = [tool("joined", "/a", json!({"integration": "shop"})), tool("own", &url, json!({}))];
        tools
            .iter_mut()
            .for_each(|tool| tool.as_object_mut().unwrap().extend(headers.clone().map(|all| ("headers".into(), all))));
        json!({"integrations": [{"name": "shop", "base_url": url}], "tools": tools})
    };
    let headers = Some(json!({"X-Key": "own-canary"}));
    apply(&gateway, "", &file(origin.url(), headers.clone())).await.expect(200);
    let left_out = apply(&gateway, "", &file(elsewhere.url(), None)).await;
    assert_eq!(faulty_fields(left_out, 422), ["integrations[0].base_url", "tools[1].headers"]);
    assert_eq!(changes(apply(&gateway, "", &file(elsewhere.url(), headers)).await), "~integration:shop ~tool:own");
}

#[tokio::test]
async fn ending_grants_takes_force_and_sharing_one_takes_the_scope_call() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let file = |url: String, auth: &Value| json!({"integrations": [{"name": "shop", "base_url": url, "auth": auth}]});
    let (auth, grant) = (json!({"type": "user_token"}), "/v1/integrations/shop/grants/ann");
    apply(&gateway, "", &file(origin.url(), &auth)).await.expect(200);
    gateway.put(grant, json!({"access_token": TOKEN})).await.expect(200);

    let moved = file(elsewhere.url(), &auth);
    assert_eq!(faulty_fields(apply(&gateway, "?dry_run=true", &moved).await, 409), ["integrations[0].force"]);
    assert_eq!(
        faulty_fields(apply(&gateway, "?prune=true", &json!({"integrations": []})).await, 409),
        ["integrations.force"]
    );
    gateway.get(grant).await.expect(200);
    assert_eq!(changes(apply(&gateway, "?force=true", &moved).await), "~integration:shop");
    gateway.get(grant).await.expect(404);

    let key = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent:write"]})).await.expect(201).json;
    let url = origin.url();
    let shared =
        json!({"type": "oauth2_user", "authorize_url": url, "token_url": url, "client_id": "a", "shared_grant": "ann"});
    apply(&gateway.with_key(key["key"].as_str()), "", &file(url, &shared)).await.refusal(403, "forbidden");
}

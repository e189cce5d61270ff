//! What an apply changes, and what it leaves alone.

use super::*;

#[tokio::test]
async fn a_file_creates_working_tools_and_applying_it_again_changes_nothing() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let file = shop_file(&origin);
    let reply = apply(&gateway, "", &file).await;
    let secret = reply.json["secrets"]["notify"].as_str().unwrap().to_owned();
    assert_eq!(changes(reply), "+integration:shop +tool:get_order +tool:notify +agent:desk");

    call(&gateway, "get_order").await.outcome("ok");
    assert_eq!(origin.last_request().target(), "/hook/orders");
    assert_eq!(origin.last_request().header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    gateway.post("/v1/calls", json!({"tool": "notify", "agent_id": "desk"})).await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&secret));

    let before = (gateway.get("/v1/tools").await.json, gateway.get("/v1/integrations").await.json);
    for again in [file, export(&gateway).await] {
        let reply = apply(&gateway, "?prune=true", &again).await;
        assert_eq!((reply.json["unchanged"].as_array().unwrap().len(), &reply.json["secrets"]), (4, &json!({})));
        assert_eq!(changes(reply), "");
    }
    assert_eq!((gateway.get("/v1/tools").await.json, gateway.get("/v1/integrations").await.json), before);
    let log = gateway.stop("TERM").await.stderr;
    for (action, count) in [("integration.create", 1), ("tool.create", 2), ("agent.set_tools", 1), ("tool.update", 0)] {
        assert_eq!(log.matches(&format!(r#""action":"{action}""#)).count(), count, "{log}");
    }
}

#[tokio::test]
async fn a_field_that_is_left_out_returns_to_its_default_and_the_tool_keeps_its_id_and_secret() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let saved =
        gateway.tool_with(&origin.url(), json!({"name": "notify", "timeout_ms": 5000, "filler": "Wait."})).await;
    let reply =
        apply(&gateway, "", &json!({"tools": [tool("notify", &origin.url(), json!({"filler": "Wait."}))]})).await;
    assert_eq!(reply.json["changed_fields"], json!([{"type": "tool", "name": "notify", "fields": ["timeout_ms"]}]));
    assert_eq!(changes(reply), "~tool:notify");

    let gateway = gateway.restart().await;
    let read = gateway.get(&saved.path()).await.expect(200).json;
    assert_eq!((&read["timeout_ms"], &read["version"]), (&json!(10_000), &json!(2)));
    assert!(saved.secret.ends_with(read["secret_hint"].as_str().unwrap()));
    saved.via(&gateway).call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&saved.secret));
}

#[tokio::test]
async fn a_dry_run_answers_the_same_and_changes_nothing() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tried = apply(&gateway, "?dry_run=true", &shop_file(&origin)).await;
    assert_eq!(tried.json["secrets"], json!({}));
    assert_eq!(export(&gateway).await, json!({"integrations": [], "tools": [], "agents": {}}));
    assert_eq!(changes(tried), changes(apply(&gateway, "", &shop_file(&origin)).await));
}

#[tokio::test]
async fn pruning_deletes_only_from_the_parts_that_the_file_has() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let file = shop_file(&origin);
    apply(&gateway, "", &file).await.expect(200);
    let only_notify = json!({"tools": [file["tools"][1]]});
    assert_eq!(changes(apply(&gateway, "", &only_notify).await), "");
    assert_eq!(changes(apply(&gateway, "?prune=true", &json!({"tools": null})).await), "");
    assert_eq!(
        faulty_fields(apply(&gateway, "?prune=true", &json!({"integrations": []})).await, 409),
        ["integrations"]
    );

    assert_eq!(changes(apply(&gateway, "?prune=true", &only_notify).await), "-tool:get_order");
    assert_eq!(export(&gateway).await["agents"], json!({"desk": ["notify"]}));
    let emptied = apply(&gateway, "?prune=true", &json!({"integrations": [], "agents": {"shelf": ["notify"]}})).await;
    assert_eq!(changes(emptied), "+agent:shelf -integration:shop -agent:desk");
    assert_eq!(changes(apply(&gateway, "", &json!({"agents": {"shelf": []}})).await), "-agent:shelf");
    let gateway = gateway.restart().await;
    let left = export(&gateway).await;
    assert_eq!(
        (&left["integrations"], &left["tools"][0]["name"], &left["agents"]),
        (&json!([]), &json!("notify"), &json!({}))
    );
}

#[tokio::test]
async fn a_tool_and_its_integration_can_change_together_in_ways_that_neither_could_alone() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let file = |key: &str, mapped: &str| {
        let request = json!({"method": "GET", "query": {mapped: {"constant": 1}}});
        let auth = json!({"type": "api_key", "in": "query", "name": key, "value": TOKEN});
        json!({"integrations": [{"name": "shop", "base_url": origin.url(), "auth": auth}],
               "tools": [tool("find", "", json!({"integration": "shop", "request": request}))]})
    };
    apply(&gateway, "", &file("a", "b")).await.expect(200);
    let alone = json!({"integrations": file("b", "a")["integrations"]});
    assert_eq!(faulty_fields(apply(&gateway, "", &alone).await, 422), ["integrations[0].auth"]);
    assert_eq!(changes(apply(&gateway, "", &file("b", "a")).await), "~integration:shop ~tool:find");
    call(&gateway, "find").await.outcome("ok");
    assert_eq!(origin.last_request().target(), format!("/hook?a=1&b={TOKEN}"));
}

#[tokio::test]
async fn a_thousand_tools_fit_by_default_in_a_body_past_the_limit_on_requests() {
    let gateway = Gateway::start().await;
    let described = |number| {
        let parameters = json!({"type": "object", "description": "x".repeat(1100)});
        json!({"name": format!("tool_{number}"), "description": "A tool.", "kind": "app", "parameters": parameters})
    };
    let names: Vec<_> = (0..128).map(|number| format!("tool_{number}")).collect();
    let file = json!({"tools": Vec::from_iter((0..1000).map(described)), "agents": {"desk": names}});
    assert!(file.to_string().len() > 1 << 20);
    assert_eq!(apply(&gateway, "", &file).await.expect(200).json["created"].as_array().unwrap().len(), 1001);
    let exported = export(&gateway).await;
    assert_eq!((exported["tools"].as_array().unwrap().len(), &exported["agents"]), (1000, &file["agents"]));

    let one_more = json!({"tools": [app_tool("another")]});
    assert_eq!(faulty_fields(apply(&gateway, "", &one_more).await, 409), ["tools"]);
    assert_eq!(
        apply(&gateway, "?prune=true", &one_more).await.expect(200).json["deleted"].as_array().unwrap().len(),
        1000
    );
    assert_eq!(export(&gateway).await, json!({"integrations": [], "tools": [app_tool("another")], "agents": {}}));
}

#[tokio::test]
async fn another_organisations_library_is_neither_seen_nor_touched() {
    let gateway = Gateway::start().await;
    let (theirs, id) =
        (gateway.new_org("other").await, gateway.post("/v1/tools", app_tool("ours")).await.json["id"].clone());
    assert_eq!(faulty_fields(apply(&theirs, "", &json!({"agents": {"desk": [id]}})).await, 422), ["agents.desk"]);
    assert_eq!(changes(apply(&theirs, "?prune=true", &json!({"tools": [app_tool("theirs")]})).await), "+tool:theirs");
    assert_eq!(export(&gateway).await["tools"], json!([app_tool("ours")]));

    let key = gateway.post("/v1/keys", json!({"org_id": "other", "scopes": ["agent"]})).await.expect(201).json;
    let reader = gateway.with_key(key["key"].as_str());
    assert_eq!(export(&reader).await["tools"], json!([app_tool("theirs")]));
    apply(&reader, "?dry_run=true", &json!({})).await.refusal(403, "forbidden");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_that_apply_at_once_leave_one_whole_file_on_both() {
    let site = Site::new().await;
    let replicas = [site.start_replica().await, site.start_replica().await];
    for round in 0..5 {
        let files = ["a", "b"].map(|side| {
            let names: Vec<_> = (10..60).map(|number| format!("{side}{round}_{number}")).collect();
            json!({"integrations": [], "tools": Vec::from_iter(names.iter().map(|name| app_tool(name))), "agents": {side: names}})
        });
        let (a, b) =
            tokio::join!(apply(&replicas[0], "?prune=true", &files[0]), apply(&replicas[1], "?prune=true", &files[1]));
        let _ = (a.expect(200), b.expect(200));
        let agree = async || {
            let seen = [export(&replicas[0]).await, export(&replicas[1]).await];
            seen[0] == seen[1] && files.contains(&seen[0])
        };
        eventually("both replicas to hold one of the files", agree).await;
    }
}

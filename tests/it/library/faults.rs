//! A file that is at fault changes nothing, and every fault is named at once.

use super::*;

#[tokio::test]
async fn every_fault_is_listed_and_nothing_is_changed() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    apply(&gateway, "", &shop_file(&origin)).await.expect(200);
    let (before, url) = (export(&gateway).await, origin.url());
    let file = json!({
        "tool": [],
        "integrations": [{"name": "mail", "base_url": "/api", "auth": {"type": "bearer", "token": TOKEN}}],
        "tools": [
            tool("fine", &url, json!({})),
            tool("Bad Name", &url, json!({"timeout_ms": 5, "colour": "red"})),
            tool("of_faulty_integration", "/send", json!({"integration": "mail"})),
            tool("of_no_integration", "/send", json!({"integration": "post"})),
            tool("two_faults", "https://127.0.0.2/", json!({"parameters": {"type": "list"}})),
            tool("fine", &url, json!({})),
            app_tool("notify"),
            {"name": "bare"},
            7,
        ],
        "agents": {"desk": ["fine", "two_faults", "missing"], "no id": [], "shelf": "fine"},
    });
    let reply = apply(&gateway, "?prune=false", &file).await;
    assert!(reply.text.contains(r#"In tools[3], \"of_no_integration\": integration must be"#), "{}", reply.text);
    let expected = [
        "agents.desk",
        "agents.no id",
        "agents.shelf",
        "integrations[0].base_url",
        "tool",
        "tools[1].colour",
        "tools[1].name",
        "tools[1].timeout_ms",
        "tools[3].integration",
        "tools[4].parameters.type",
        "tools[4].url",
        "tools[5].name",
        "tools[6].kind",
        "tools[7].description",
        "tools[7].kind",
        "tools[8]",
    ];
    assert_eq!(faulty_fields(reply, 422), expected);
    assert_eq!(export(&gateway).await, before);
}

#[tokio::test]
async fn a_write_that_the_store_fails_halfway_leaves_nothing() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    // Agents are written after integrations and tools.
    gateway.site.execute("ALTER TABLE agent_tools RENAME TO elsewhere").await;
    apply(&gateway, "", &shop_file(&origin)).await.refusal(503, "store_unavailable");
    gateway.site.execute("ALTER TABLE elsewhere RENAME TO agent_tools").await;
    let empty = json!({"integrations": [], "tools": [], "agents": {}});
    assert_eq!(export(&gateway).await, empty);
    let gateway = gateway.restart().await;
    assert_eq!(export(&gateway).await, empty);
}

#[tokio::test]
async fn what_is_past_a_limit_is_refused_as_a_whole() {
    let gateway = Site::new().await.set("limits.org_integrations", 1).set("limits.agent_tools", 100).start().await;
    let put = async |body: String| Reply::to(gateway.request(http::Method::PUT, "/v1/library").body(body)).await;
    put(format!("{{}}{}", " ".repeat((32 << 20) - 2))).await.expect(200);
    put(format!("{{\"tools\":[{}0]}}", "0,".repeat(4_000_000))).await.refusal(413, "too_large");
    put("[]".into()).await.refusal(422, "validation");
    put("{\"tools\": {}}".into()).await.refusal(422, "validation");
    put("{\"tools\": [".into()).await.refusal(400, "malformed_json");
    assert_eq!(
        apply(&gateway, "", &json!({"integrations": [{}, {}]})).await.refusal(409, "conflict")["field"],
        "integrations"
    );

    let names: Vec<_> = (0..101).map(|number| format!("tool_{number}")).collect();
    let tools: Vec<_> = names.iter().map(|name| app_tool(name)).collect();
    let too_long = json!({"tools": tools, "agents": {"desk": names}});
    assert_eq!(faulty_fields(apply(&gateway, "", &too_long).await, 422), ["agents.desk"]);
    let agents = Value::from_iter((0..251).map(|number| (format!("agent_{number}"), json!(names[..100]))));
    assert_eq!(faulty_fields(apply(&gateway, "", &json!({"tools": tools, "agents": agents})).await, 422), ["agents"]);
}

#[tokio::test]
async fn a_tool_that_this_replica_cannot_read_is_not_left_out_of_an_export() {
    let gateway = Gateway::start().await;
    gateway.post("/v1/tools", app_tool("newer")).await.expect(201);
    gateway.site.execute("UPDATE tools SET definition = replace(definition, '\"app\"', '\"telegraph\"')").await;
    let gateway = gateway.restart().await;
    gateway.get("/v1/library").await.refusal(409, "tool_unreadable");
    assert_eq!(faulty_fields(apply(&gateway, "", &json!({"tools": [app_tool("newer")]})).await, 409), ["tools[0]"]);
    assert_eq!(changes(apply(&gateway, "", &json!({"tools": [app_tool("other")]})).await), "+tool:other");
}

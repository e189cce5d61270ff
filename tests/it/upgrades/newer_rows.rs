//! Rows that this release cannot wholly understand, written under a running gateway as a newer replica would.

use futures_util::future::join_all;

use super::*;
use crate::support::grpc::proto;
use crate::support::{Gate, Gateway, Grpc, Origin, Protocol, Site, Tool, reply};

/// What is laid over a stored definition, and what the refusal must then name.
fn novelties() -> [(Value, &'static str); 6] {
    let map = json!({"method": "GET", "encoding": "json", "path": {}, "query": {}, "body": {}, "headers": {}});
    let with = |field: &str, value: Value| {
        let mut map = map.clone();
        map[field] = value;
        json!({"request": map})
    };
    [
        (json!({"kind": "telegraph"}), "kind"),
        (json!({"curfew": {"after": "22:00"}}), "curfew"),
        (json!({"delivery": "by_hand"}), "delivery"),
        (json!({"auth": {"type": "mtls", "certificate": "", "pin": "x"}}), "auth"),
        (with("cookies", json!({})), "request"),
        (with("query", json!({"q": {"argument": "q", "style": "odd"}})), "request"),
    ]
}

async fn site() -> Site {
    Site::new().await.set("limits.api_requests_per_minute", 0).set("egress.allow_orgs", vec!["*"])
}

/// Changes rows in one revision, which names the entity that changed.
async fn write_revision(site: &Site, statement: &str, entity: &str, id: &str) {
    site.execute(&format!(
        "BEGIN; UPDATE revision SET value = value + 1; {statement};
         INSERT INTO changes (revision, kind, org_id, id) SELECT value, '{entity}', 'default', '{id}' FROM revision; COMMIT"
    ))
    .await;
}

/// Returns the definition as it is now stored.
async fn save_as_newer(gateway: &Gateway, tool: &Tool, fields: &Value) -> String {
    let mut definition: Value = serde_json::from_str(&stored(&gateway.site, tool, "definition").await).unwrap();
    definition.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    store_definition(gateway, tool, &definition.to_string(), 409).await;
    definition.to_string()
}

async fn store_definition(gateway: &Gateway, tool: &Tool, definition: &str, status_after: u16) {
    let update =
        format!("UPDATE tools SET definition = '{definition}', version = version + 1 WHERE id = '{}'", tool.id);
    write_revision(&gateway.site, &update, "tool", &tool.id).await;
    eventually("the row to be read", async || gateway.get(&tool.path()).await.status == status_after).await;
}

async fn stored(site: &Site, tool: &Tool, columns: &str) -> String {
    site.select(&format!("SELECT {columns} FROM tools WHERE id = '{}'", tool.id)).await
}

#[tokio::test]
async fn an_unknown_kind_field_or_value_refuses_that_tool_alone_and_is_never_rewritten() {
    let (gateway, origin, healthy) = (site().await.start().await, Origin::start().await, Origin::start().await);
    let neighbour = gateway.tool(&healthy.url()).await;
    let mut tools = Vec::new();
    for (fields, cause) in novelties() {
        let tool = gateway.tool(&origin.url()).await;
        tools.push((save_as_newer(&gateway, &tool, &fields).await, tool, cause));
    }

    let mut gateway = gateway;
    for _ in ["as updates", "as loaded at the start"] {
        for (definition, tool, cause) in &tools {
            let (tool, path) = (tool.via(&gateway), tool.path());
            for refused in [
                tool.call().await,
                tool.call_with(json!({"background": true})).await,
                gateway.patch(&path, json!({"description": "Changed."})).await,
                gateway.post(&format!("{path}/secret"), json!({})).await,
                gateway.post(&format!("{path}/test"), json!({})).await,
            ] {
                let error = refused.refusal(409, "tool_unreadable");
                let message = text(&error["message"]);
                assert!([&tool.name, *cause, "newer release"].iter().all(|part| message.contains(part)), "{message}");
            }
            assert_eq!(&stored(&gateway.site, &tool, "definition").await, definition);
        }
        neighbour.via(&gateway).call().await.outcome("ok");
        gateway = gateway.restart().await;
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_key_revoked_after_an_unreadable_row_is_refused() {
    let (gateway, origin) = (site().await.start().await, Origin::start().await);
    let (newer, plain) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let key = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["call"]})).await.expect(201).json;
    let (key_id, under_key) = (text(&key["id"]), plain.via(&gateway.with_key(key["key"].as_str())));
    under_key.call().await.outcome("ok");

    save_as_newer(&gateway, &newer, &json!({"kind": "telegraph"})).await;
    write_revision(&gateway.site, "SELECT 1", "a_later_entity", "x").await;
    write_revision(&gateway.site, &format!("DELETE FROM api_keys WHERE id = '{key_id}'"), "key", key_id).await;
    eventually("the revocation", async || under_key.call().await.status != 200).await;
    under_key.call().await.refusal(401, "unauthorized");
    gateway.patch(&plain.path(), json!({"description": "Still editable."})).await.expect(200);
}

#[tokio::test]
async fn an_unknown_scope_grants_nothing_and_leaves_the_others() {
    let (gateway, origin) = (site().await.start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let key = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent:write"]})).await.expect(201).json;
    let (id, api) = (text(&key["id"]), gateway.with_key(key["key"].as_str()));
    let update = format!(r#"UPDATE api_keys SET scopes = '["a:later:scope","call"]' WHERE id = '{id}'"#);
    write_revision(&gateway.site, &update, "key", id).await;

    eventually("the key to change", async || tool.via(&api).call().await.status == 200).await;
    api.patch(&tool.path(), json!({})).await.expect(403);
}

#[tokio::test]
async fn its_owner_sees_it_and_can_delete_it_but_no_model_is_offered_it() {
    let (gateway, origin) = (site().await.start().await, Origin::start().await);
    let (newer, plain) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let assign = gateway.request(Method::PUT, "/v1/agents/a1/tools").json(&json!({"tool_ids": [newer.id, plain.id]}));
    Reply::to(assign).await.expect(200);
    save_as_newer(&gateway, &newer, &json!({"curfew": 22})).await;

    for path in ["/v1/tools", "/v1/agents/a1/tools"] {
        let list = gateway.get(path).await.expect(200).json;
        assert_eq!((list["data"].as_array().unwrap().len(), text(&list["data"][0]["id"])), (1, &*plain.id), "{list}");
        assert_eq!(
            list["unreadable"],
            json!([{"id": newer.id, "name": newer.name, "reason": "curfew is not a known field"}])
        );
    }
    let offered = gateway.get("/v1/agents/a1/tools?format=openai").await.expect(200).text;
    assert!(offered.contains(&format!("\"{}\"", plain.name)) && !offered.contains(&format!("\"{}\"", newer.name)));
    let over_grpc = proto::CallRequest { tool: newer.name.clone(), ..Default::default() };
    let status = Grpc::connect(gateway.addr).await.call(over_grpc).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::FailedPrecondition, "{status}");

    delete(&gateway, &newer.path()).await;
    assert_eq!(gateway.get("/v1/tools").await.expect(200).json.get("unreadable"), None);
}

#[tokio::test]
async fn the_failure_of_a_call_begun_earlier_does_not_touch_the_row() {
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http1).reply_behind(&gate, || reply::json(500, json!({}))).await;
    let gateway = site().await.start().await;
    let (newer, plain) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let calls = [newer.spawn_call(), plain.spawn_call()];
    origin.wait_for_requests(2).await;
    save_as_newer(&gateway, &newer, &json!({"curfew": 22})).await;
    let before = stored(&gateway.site, &newer, "definition || failures").await;

    gate.open();
    for call in calls {
        call.await.unwrap().outcome("http_error");
    }
    // Stopping writes the failures that are still in memory.
    let gateway = gateway.restart().await;
    assert_eq!(gateway.get(&plain.path()).await.expect(200).json["recent_failures"], 1);
    assert_eq!(stored(&gateway.site, &newer, "definition || failures").await, before);
}

#[tokio::test]
async fn its_jobs_wait_unspent_and_hold_up_no_others() {
    let (site, origin) = (site().await, Origin::start().await);
    let accepting = site.clone().set("background.concurrency", 0).start().await;
    let (newer, plain) = (accepting.tool(&origin.url()).await, accepting.tool(&origin.url()).await);
    for (tool, id) in [(&newer, "held"), (&plain, "odd"), (&plain, "free")] {
        tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);
    }
    let readable = stored(&site, &newer, "definition").await;
    save_as_newer(&accepting, &newer, &json!({"curfew": 22})).await;
    site.execute("UPDATE calls SET state = 'a_later_state' WHERE call_id = 'odd'").await;
    accepting.stop("TERM").await;

    let gateway = site.start().await;
    once(&gateway, "/v1/calls/free", "state", "done").await;
    assert_eq!(once(&gateway, "/v1/calls/held", "state", "queued").await["attempts"], json!([]));
    assert_eq!(origin.requests().len(), 1);

    store_definition(&gateway, &newer, &readable, 200).await;
    assert_eq!(once(&gateway, "/v1/calls/held", "state", "done").await["response"]["outcome"], "ok");
    assert_eq!(site.select("SELECT state FROM calls WHERE call_id = 'odd'").await, "a_later_state");
}

#[tokio::test]
async fn a_call_in_an_unknown_state_is_refused_and_fails_no_other_write() {
    let (gateway, origin) = (site().await.set("background.concurrency", 0).start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let queue = async |id: &str| tool.call_with(json!({"call_id": id, "background": true})).await;
    queue("odd").await.expect(202);
    gateway.site.execute("UPDATE calls SET state = 'a_later_state', due_at = 1").await;

    for round in 0..5 {
        let others = join_all((0..5).map(async |n| queue(&format!("job_{round}_{n}")).await.status));
        let (cancelled, others, repeated, read) = tokio::join!(
            gateway.post_raw("/v1/calls/odd/cancel", ""),
            others,
            queue("odd"),
            gateway.get("/v1/calls/odd")
        );
        assert_eq!(others, [202; 5]);
        for refused in [cancelled, repeated, read] {
            assert!(text(&refused.refusal(409, "conflict")["message"]).contains("newer release"));
        }
    }
    assert_eq!(
        gateway.site.select("SELECT state || cancelled FROM calls WHERE call_id = 'odd'").await,
        "a_later_state0"
    );
}

#[tokio::test]
async fn a_schema_that_only_a_newer_release_takes_is_not_blamed_on_the_caller() {
    let (gateway, origin) = (site().await.start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let definition = stored(&gateway.site, &tool, "definition").await;
    let newer = definition.replace(r#""properties":{}"#, r#""properties":{"a":{"type":"string","maxLength":1}}"#);
    store_definition(&gateway, &tool, &newer, 200).await;
    once(&gateway, &tool.path(), "version", 2).await;
    assert!(text(&tool.call().await.refusal(409, "tool_unreadable")["message"]).contains("maxLength"));
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_field_at_its_default_is_not_stored() {
    let gateway = site().await.start().await;
    let tool =
        gateway.tool_with(&Origin::start().await.url(), json!({"delivery": "standard", "filler": "Wait."})).await;
    let definition: Value = serde_json::from_str(&stored(&gateway.site, &tool, "definition").await).unwrap();
    let mut fields: Vec<_> = definition.as_object().unwrap().keys().map(String::as_str).collect();
    fields.retain(|field| !["url", "secret_hint", "filler"].contains(field));
    let needed_by_format_1 =
        ["name", "description", "kind", "parameters", "timeout_ms", "ask_first", "action_only", "header_names"];
    assert_eq!((fields, text(&definition["filler"])), (needed_by_format_1.to_vec(), "Wait."));
}

#[tokio::test]
async fn a_column_that_is_added_to_every_table_fails_no_request() {
    let (gateway, origin) = (site().await.start().await, Origin::start().await);
    let use_every_table = async |org: &str| {
        let tenant = gateway.new_org(org).await;
        let tool = tenant.tool_with(&origin.url(), json!({"delivery": "at_most_once", "ask_first": true})).await;
        tenant.put("/v1/agents/a/tools", json!({"tool_ids": [tool.id]})).await.expect(200);
        for (id, background, status) in [("claim", false, 200), ("job", true, 202)] {
            let token = tool.call().await.outcome("needs_confirmation")["confirmation_token"].clone();
            tool.call_with(json!({"call_id": id, "background": background, "confirmation_token": token}))
                .await
                .expect(status);
            once(&tenant, &format!("/v1/calls/{id}"), "state", "done").await;
        }
        tenant.post(&format!("{}/test", tool.path()), json!({})).await.expect(200);
        for path in ["/v1/calls?state=dead", &format!("{}/calls", tool.path())] {
            tenant.get(path).await.expect(200);
        }
        gateway.delete(&format!("/v1/orgs/{org}")).await.expect(204);
    };
    // The first round leaves its statements prepared, and those are what a new column would break.
    use_every_table("before").await;
    let tables = match gateway.site.is_on_postgres() {
        true => "SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'",
        false => "SELECT group_concat(name, ' ') FROM sqlite_master WHERE type = 'table'",
    };
    for table in gateway.site.select(tables).await.split(' ') {
        gateway.site.execute(&format!("ALTER TABLE {table} ADD COLUMN novelty TEXT")).await;
    }
    use_every_table("after").await;
}

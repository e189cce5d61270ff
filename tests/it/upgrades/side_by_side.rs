//! A rolling upgrade: a replica of the first release and one of this source on one PostgreSQL.
//!
//! `.ci/extended side_by_side` builds that release and runs these. Each test runs in both directions.

use super::*;
use crate::support::{App, Ca, Gateway, JsonBody, Origin, Protocol, Reply, Site, Tool, reply, tool_body};

async fn sites() -> [[Site; 2]; 2] {
    let binary = std::env::var("TOOLGATE_RELEASED_BIN").expect("run this with `.ci/extended side_by_side`");
    let pair = async || {
        let ours = Site::new().await.set("limits.api_requests_per_minute", 0).set("egress.allow_orgs", vec!["*"]);
        ours.require_postgres();
        [ours.clone().with_binary(&binary), ours]
    };
    let (old_first, mut new_first) = (pair().await, pair().await);
    new_first.reverse();
    [old_first, new_first]
}

/// Saves a tool on `writer`, and waits until `reader` has it.
async fn shared_tool(writer: &Gateway, reader: &Gateway, url: &str, fields: Value) -> Tool {
    let tool = writer.tool_with(url, fields).await;
    once(reader, &format!("/v1/tools/{}", tool.id), "version", 1).await;
    tool
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn a_tool_saved_by_either_is_read_called_and_changed_by_the_other() {
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"access_token": "issued"}))).await;
    let (certificate, private_key) = Ca::trusted().issue_client();
    let oauth = json!({"type": "oauth2_client_credentials", "token_url": origin.url(), "client_id": "id", "client_secret": "s"});
    for [first, second] in sites().await {
        let (writer, reader) = (first.start().await, second.start().await);
        for fields in [
            json!({}),
            json!({"headers": {"X-Key": "k"}, "filler": "One moment.", "timeout_ms": 7000, "delivery": "idempotent"}),
            json!({"result_max_bytes": 999, "result_fields": ["access_token"], "result_overflow": "shrink"}),
            json!({"parameters_dialect": "json_schema", "parameters": {"type": "object"}, "delivery": "at_most_once"}),
            json!({"request": {"method": "GET", "query": {"v": {"constant": 2}}}, "auth": oauth}),
            json!({"auth": {"type": "mtls", "certificate": certificate, "private_key": private_key}}),
            json!({"signature_scheme": "standard_webhooks"}),
        ] {
            let tool = shared_tool(&writer, &reader, &origin.url(), fields.clone()).await;
            let path = format!("/v1/tools/{}", tool.id);
            let saved = writer.get(&path).await.json;
            tool.via(&reader).call().await.outcome("ok");
            let seen = origin.last_request();
            assert!(seen.header("webhook-signature").is_some() || seen.is_signed_with(&tool.secret), "{fields}");

            reader.patch(&path, json!({"description": "Changed."})).await.expect(200);
            let mut changed = once(&writer, &path, "description", "Changed.").await;
            for field in ["description", "version", "updated_at"] {
                changed[field] = saved[field].clone();
            }
            assert_eq!(changed, saved);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn a_claim_a_confirmation_and_a_revocation_of_either_hold_on_the_other() {
    for [first, second] in sites().await {
        let (writer, reader, origin) = (first.start().await, second.start().await, Origin::start().await);
        let booking = shared_tool(&writer, &reader, &origin.url(), json!({"delivery": "at_most_once"})).await;
        let ids = json!({"call_id": "c1", "session_id": "s1", "variables": {"who": "Ann"}});
        let result = booking.call_with(ids.clone()).await.outcome("ok");
        let repeat = booking.via(&reader).call_with(ids).await.outcome("ok");
        assert_eq!((&repeat["replayed"], &repeat["result"]), (&json!(true), &result["result"]));
        assert_eq!(origin.requests().len(), 1);

        let asking = shared_tool(&writer, &reader, &origin.url(), json!({"ask_first": true})).await;
        let token = asking.call().await.outcome("needs_confirmation")["confirmation_token"].clone();
        asking.via(&reader).call_with(json!({"confirmation_token": token})).await.outcome("ok");
        asking.call_with(json!({"confirmation_token": token})).await.outcome("needs_confirmation");

        let key = writer.post("/v1/keys", json!({"org_id": "default", "scopes": ["call"]})).await.expect(201).json;
        let under_key = booking.via(&reader.with_key(key["key"].as_str()));
        eventually("the key to spread", async || under_key.call().await.status == 200).await;
        delete(&writer, &format!("/v1/keys/{}", text(&key["id"]))).await;
        eventually("the revocation to spread", async || under_key.call().await.status == 401).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn the_window_of_an_mcp_booking_disturbs_neither() {
    for [first, second] in sites().await {
        let (writer, reader, origin) = (first.start().await, second.start().await, Origin::start().await);
        let booking = shared_tool(&writer, &reader, &origin.url(), json!({"delivery": "at_most_once"})).await;
        writer.put("/v1/agents/a1/tools", json!({"tool_ids": [booking.id]})).await.expect(200);
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": booking.name}});
        let request = writer.request(http::Method::POST, "/v1/agents/a1/mcp").header("toolgate-session", "s1");
        let reply = Reply::to(request.header("accept", "application/json, text/event-stream").json(&message)).await;

        let id = text(&reply.json["result"]["_meta"]["toolgate/call"]["call_id"]);
        once(&reader, &format!("/v1/calls/{id}?session_id=s1"), "state", "done").await;
        booking.via(&reader).call_with(json!({"call_id": "job", "background": true})).await.expect(202);
        once(&reader, "/v1/calls/job", "state", "done").await;
        assert_eq!(reader.get("/v1/calls?state=dead").await.expect(200).json["data"], json!([]));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn a_job_accepted_by_either_is_delivered_by_the_other() {
    for [first, second] in sites().await {
        let (accepting, delivering) = (first.set("background.concurrency", 0).start().await, second.start().await);
        for (status, state, outcome) in [(200, "done", "ok"), (410, "dead", "http_error")] {
            let origin = Origin::on(Protocol::Http1).reply(move |_| reply::json(status, json!({"fine": true}))).await;
            let tool = shared_tool(&accepting, &delivering, &origin.url(), json!({})).await;
            tool.call_with(json!({"call_id": state, "background": true})).await.expect(202);

            let path = format!("/v1/calls/{state}");
            let job = once(&accepting, &path, "state", state).await;
            assert_eq!(job["response"]["outcome"], outcome, "{job}");
            for field in ["response", "attempts"] {
                assert_eq!(delivering.get(&path).await.json[field], job[field]);
            }
            assert!(origin.last_request().is_signed_with(&tool.secret));
            once(&accepting, &format!("/v1/tools/{}", tool.id), "recent_failures", u8::from(state == "dead")).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn an_app_call_on_either_reaches_a_socket_on_the_other() {
    for [first, second] in sites().await {
        let (caller, holder) = (first.start().await, second.start().await);
        let body = tool_body("", json!({"name": "show", "kind": "app", "url": null, "timeout_ms": 30_000}));
        let saved = caller.post("/v1/tools", body).await.expect(201).json;
        once(&holder, &format!("/v1/tools/{}", text(&saved["id"])), "version", 1).await;
        let mut app = App::open(&holder, &App::token(&caller, "s1").await).await.expect("the token opens a socket");

        for (member, outcome) in [("result", "ok"), ("error", "app_error")] {
            let answer = async {
                let id = app.frame().await["call_id"].clone();
                app.send(json!({"type": "tool_result", "call_id": id, member: "from the app"}).to_string()).await;
            };
            let (reply, ()) =
                tokio::join!(caller.post("/v1/calls", json!({"tool": "show", "session_id": "s1"})), answer);
            assert!(text(&reply.outcome(outcome)[member]).contains("from the app"), "{}", reply.text);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn the_first_release_and_a_tool_that_it_would_misread_exclude_each_other() {
    let ([[old, new], _], url) = (sites().await, "https://127.0.0.1:8443/");
    let gateway = new.start().await;
    let tool = gateway.tool(url).await;
    let listeners = r#"SELECT COUNT(*)::text FROM pg_stat_activity
        WHERE datname = current_database() AND query LIKE 'LISTEN "replica%"'"#;
    for (field, fields) in super::newer_fields::newer_tools() {
        let released = old.start().await;
        // That release is recognised by its `LISTEN`, which it sends a moment after it starts to serve.
        eventually("the first release to listen", async || old.select(listeners).await == "1").await;
        assert_eq!(gateway.patch(&tool.path(), fields.clone()).await.refusal(409, "conflict")["field"], field);
        let file = json!({"tools": [crate::support::tool_body(url, fields.clone())]});
        assert_eq!(
            gateway.put("/v1/library", file).await.refusal(409, "conflict")["field"],
            format!("tools[0].{field}")
        );
        released.stop("KILL").await;
        eventually("the patch to be taken", async || gateway.patch(&tool.path(), fields.clone()).await.status == 200)
            .await;

        let refused = old.run(&["serve"]).await;
        assert!(refused.code == Some(1) && refused.stderr.contains("needs a later toolgate"), "{refused:?}");
        let defaults = fields.as_object().unwrap().keys().map(|field| (field.clone(), Value::Null));
        gateway.patch(&tool.path(), defaults.collect()).await.expect(200);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and a released binary"]
async fn the_first_release_serves_and_restarts_through_the_new_tables_and_shares_its_log() {
    let ([[old, new], _], origin) = (sites().await, Origin::start().await);
    let released = old.start().await;
    let tool = released.tool(&origin.url()).await;
    let log = format!("{}/calls", tool.path());
    let has_rows = async |api: &Gateway, path: &str, rows| {
        api.get(path).await.expect(200).json["data"].as_array().unwrap().len() == rows
    };
    // This has the first release prepare its statement on the log before the store is migrated.
    tool.call().await.outcome("ok");
    eventually("the first row", async || has_rows(&released, &log, 1).await).await;

    let gateway = new.start().await;
    let integration = json!({"name": "shop", "base_url": origin.url(), "auth": {"type": "user_token"}});
    gateway.post("/v1/integrations", integration).await.expect(201);
    gateway.put("/v1/integrations/shop/grants/ann", json!({"access_token": "a"})).await.expect(200);
    tool.via(&gateway).call().await.outcome("ok");
    eventually("the second row", async || has_rows(&released, &log, 2).await).await;
    assert!(has_rows(&gateway, "/v1/log?outcome=ok", 2).await);
    shared_tool(&gateway, &released, &origin.url(), json!({})).await;
    tool.via(&*released.restart().await).call().await.outcome("ok");
}

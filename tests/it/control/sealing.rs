//! Losing `TOOL_SECRET_KEY`, and what must never be written down.

use super::*;
use crate::support::{ADMIN_KEY, Origin, Protocol, Site, eventually, reply, tool_body};

#[tokio::test]
async fn after_a_key_change_a_tool_needs_both_a_new_secret_and_its_headers() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let gateway = site.start().await;
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"X-A": "old"}})).await;
    gateway.stop("TERM").await;

    let gateway = site.env("TOOL_SECRET_KEY", &Site::secret_key(2)).start().await;
    let tool = tool.via(&gateway);
    assert_eq!(read(&gateway, &tool.id).await["header_names"], json!(["X-A"]));
    gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.refusal(409, "secret_unreadable");
    let secret = text(&rotate(&gateway, &tool.id, Value::Null).await.expect(200).json["secret"]);
    tool.call().await.refusal(409, "secret_unreadable");
    assert_eq!(origin.connections(), 0);

    patch(&gateway, &tool.id, json!({"headers": {"X-A": "new"}})).await.expect(200);
    tool.call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&secret));
    assert_eq!(origin.last_request().header("x-a"), Some("new"));
}

#[tokio::test]
async fn without_a_key_nothing_is_sealed_and_nothing_is_lost() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let gateway = site.start().await;
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"X-A": "kept"}})).await;
    gateway.stop("TERM").await;

    let gateway = site.clone().without_env("TOOL_SECRET_KEY").start().await;
    for reply in [
        gateway.post("/v1/tools", tool_body(URL, json!({}))).await,
        patch(&gateway, &tool.id, json!({"headers": {"X-A": "lost"}})).await,
        rotate(&gateway, &tool.id, Value::Null).await,
        gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await,
    ] {
        reply.refusal(503, "sealing_unavailable");
    }
    gateway.post("/v1/tools", app_body("needs_no_key")).await.expect(201);
    gateway.stop("TERM").await;

    let gateway = site.start().await;
    tool.via(&gateway).call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&tool.secret));
    assert_eq!(origin.last_request().header("x-a"), Some("kept"));
}

#[tokio::test]
async fn nothing_confidential_reaches_the_store_the_logs_or_the_metrics() {
    let site = Site::new().await.set("failures.report_every_minutes", 0.01);
    let gateway = site.start().await;
    let answer = json!({"error": "canary-answer"});
    let origin = Origin::on(Protocol::Http1).reply(move |_| reply::json(500, answer.clone())).await;
    let key = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ORG_SCOPES})).await.expect(201);
    let key = text(&key.json["key"]);
    let api = gateway.with_key(Some(&key));
    let parameters = json!({"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "integer"}}});
    let tool =
        api.tool_with(&origin.url(), json!({"headers": {"X-A": "canary-first"}, "parameters": parameters})).await;
    patch(&api, &tool.id, json!({"headers": {"X-A": "canary-second"}})).await.expect(200);
    patch(&api, &tool.id, json!({"headers": {"Host": "canary-refused"}})).await.expect(422);
    let rotated = text(&rotate(&api, &tool.id, json!({"overlap_secs": 600})).await.expect(200).json["secret"]);

    api.post(&format!("/v1/tools/{}/test", tool.id), json!({"arguments": {"a": "canary-test"}})).await.expect(200);
    tool.call_with(json!({"arguments": {"n": "canary-invalid"}})).await.outcome("invalid_arguments");
    let call = json!({"call_id": "last", "arguments": {"a": "canary-argument"}, "variables": {"v": "canary-variable"}});
    tool.call_with(call).await.outcome("http_error");
    let log = format!("/v1/tools/{}/calls", tool.id);
    eventually("the call to be recorded", async || {
        listed(&api, &log, "call_id").await.contains(&"last".to_owned())
            && read(&api, &tool.id).await["last_error"].is_string()
    })
    .await;

    let mut shown = gateway.metrics().await.0;
    for path in ["/v1/tools", "/v1/keys", &log] {
        shown += &gateway.get(path).await.expect(200).text;
    }
    let exit = gateway.stop("TERM").await;
    shown = shown + &exit.stdout + &exit.stderr;
    assert!(site.store_reveals(&tool.id).await, "the search finds what is there");
    for secret in ["canary-", &key, ADMIN_KEY, &tool.secret, &rotated, &Site::secret_key(1)] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
        assert!(!site.store_reveals(secret).await, "{secret} in the store");
    }
}

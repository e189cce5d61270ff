//! `/v1/tests`: trying a whole definition or a change without saving it.

use futures_util::future::join_all;

use super::*;
use crate::support::{Gate, Gateway, Origin, Protocol, tool_body};

async fn left(api: &Api) -> Value {
    api.get("/v1/tests").await.expect(200).json
}

#[tokio::test]
async fn a_new_tool_is_sent_with_its_integrations_credential_and_under_its_rules() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (auth, rules) =
        (json!({"type": "bearer", "token": "s3cret-token"}), json!([{"when": "session_id == 'no'", "action": "deny"}]));
    let shop = json!({"name": "shop", "base_url": origin.url(), "auth": auth, "rules": rules});
    gateway.post("/v1/integrations", shop).await.expect(201);
    let tool = tool_body("/orders", json!({"integration": "shop", "request": {"method": "GET"}}));
    assert_eq!(left(&gateway).await, json!({"limit": 10, "remaining": 10, "next_in_secs": null}));

    for (session_id, outcome) in [("yes", "ok"), ("no", "denied")] {
        let tested =
            gateway.post("/v1/tests", json!({"tool": tool, "call": {"session_id": session_id}})).await.expect(200);
        assert_eq!(tested.json["outcome"], outcome);
        assert!(!tested.text.contains("s3cret-token"));
    }
    assert_eq!(
        (origin.requests().len(), origin.last_request().header("authorization")),
        (1, Some("Bearer s3cret-token"))
    );
    assert_eq!(gateway.get("/v1/tools").await.json["data"], json!([]));
    assert_eq!(left(&gateway).await["remaining"], 8);
    assert_eq!(gateway.audited("tool.test_unsaved", 2).await[0]["org"], "default");
}

#[tokio::test]
async fn a_change_is_sent_with_the_saved_secrets_and_is_not_saved() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"X-Shop": "saved"}})).await;
    let before = gateway.get(&tool.path()).await.json;
    let change = json!({"url": format!("{}/changed", origin.url())});

    assert_eq!(gateway.post("/v1/tests", json!({"tool_id": tool.name, "tool": change})).await.json["ok"], true);
    let seen = origin.last_request();
    assert!(seen.target().ends_with("/changed") && seen.is_signed_with(&tool.secret));
    assert_eq!(seen.header("x-shop"), Some("saved"));
    assert_eq!(gateway.get(&tool.path()).await.json, before);
}

#[tokio::test]
async fn it_is_refused_as_a_save_would_be_and_then_uses_no_test() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let saved = gateway.tool_with(&origin.url(), json!({"auth": {"type": "bearer", "token": "s3cret-token"}})).await;
    let acme = gateway.new_org("acme").await;
    for (api, body, status, code) in [
        (&*gateway, json!({"tool_id": saved.id, "tool": {"url": elsewhere.url()}}), 422, "validation"),
        (&*gateway, json!({"tool": {"name": "lacking"}}), 422, "validation"),
        (&*gateway, json!({"tool": tool_body("", json!({"kind": "app", "url": null}))}), 422, "validation"),
        // Only `default` may reach loopback here.
        (&acme, json!({"tool": tool_body(&origin.url(), json!({}))}), 422, "private_address"),
        (&acme, json!({"tool_id": saved.id, "tool": {}}), 404, "not_found"),
    ] {
        api.post("/v1/tests", body).await.refusal(status, code);
        assert_eq!(left(api).await["remaining"], 10);
    }
    assert_eq!(origin.connections() + elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_fifth_at_once_is_refused_and_does_not_wait() {
    let (gateway, gate) = (Gateway::start().await, Gate::default());
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let test = async || gateway.post("/v1/tests", json!({"tool": tool_body(&origin.url(), json!({}))})).await;
    let fifth = async {
        origin.wait_for_requests(4).await;
        test().await.refusal(429, "rate_limited");
        gate.open();
    };
    tokio::join!(join_all((0..4).map(|_| test())), fifth);
    test().await.expect(200);
}

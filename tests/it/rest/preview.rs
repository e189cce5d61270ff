//! `POST /v1/tools/{id}/preview`.

use super::*;
use crate::integrations::{shop, shop_tool};
use crate::support::Gateway;

async fn preview(api: &Api, tool: &Tool, call: Value) -> Value {
    api.post(&format!("{}/preview", tool.path()), call).await.expect(200).json
}

#[tokio::test]
async fn it_is_what_a_call_then_sends_but_for_secrets_and_signatures() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let auth = json!({"type": "api_key", "in": "query", "name": "key", "value": "hush"});
    shop(&gateway, &origin, json!({"auth": auth, "headers": {"X-Version": "hush"}})).await;
    let request = json!({"method": "PUT", "encoding": "multipart", "path": {"id": argument("id")}, "query": {"u": {"call": "end_user_id"}}});
    let tool = shop_tool(&gateway, "/{id}", json!({"request": request, "signature_scheme": "standard_webhooks"})).await;
    let call = json!({"arguments": {"id": "a b", "n": 1}, "call_id": "c1", "session_id": "s1", "end_user_id": "ann"});
    let shown = preview(&gateway, &tool, call.clone()).await;
    assert_eq!(origin.connections(), 0);
    assert!(!shown.to_string().contains("hush"), "{shown}");

    tool.call_with(call).await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!(
        [&shown["method"], &shown["url"], &shown["body"]],
        ["PUT", &(origin.url() + "/a%20b?u=ann&key=[redacted]"), seen.text()]
    );
    for (name, value) in
        seen.head.headers.iter().filter(|(name, _)| !matches!(name.as_str(), "host" | "content-length"))
    {
        match name.as_str() {
            "webhook-timestamp" => assert!(shown["headers"][name.as_str()].is_string()),
            name if name == "x-version" || name.ends_with("signature") => {
                assert_eq!(shown["headers"][name], "[redacted]")
            }
            name => assert_eq!(shown["headers"][name], value.to_str().unwrap()),
        }
    }
}

#[tokio::test]
async fn it_fetches_no_token_asks_nobody_and_gives_the_error_that_a_call_would() {
    let (gateway, origin, issuer) = (Gateway::start().await, Origin::start().await, issuer(60).await);
    shop(&gateway, &origin, json!({"auth": oauth(&issuer.url())})).await;
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let request = json!({"method": "GET", "query": {"who": variable("who")}});
    let tool = shop_tool(&gateway, "", json!({"parameters": parameters, "request": request})).await;
    for call in [json!({}), json!({"arguments": {"id": "x"}}), json!({"arguments": "{"}), json!({"agent_id": "a1"})] {
        let (shown, called) = (preview(&gateway, &tool, call.clone()).await, tool.call_with(call).await.json);
        assert_eq!(shown, json!({"ok": false, "outcome": called["outcome"], "error": called["error"]}));
    }
    gateway.patch(&tool.path(), json!({"ask_first": true})).await.expect(200);
    let shown = preview(&gateway, &tool, json!({"variables": {"who": 1}})).await;
    assert_eq!([&shown["headers"]["authorization"], &shown["body"]], [&json!("Bearer [redacted]"), &Value::Null]);
    assert_eq!((origin.connections(), issuer.connections()), (0, 0));
    gateway.post(&format!("{}/preview", tool.path()), json!({"tool": "a"})).await.refusal(422, "validation");

    let site = gateway.site.clone().set("egress.allow", Vec::<String>::new());
    gateway.stop("TERM").await;
    let gateway = site.start().await;
    assert_eq!(preview(&gateway, &tool, json!({"variables": {"who": 1}})).await["outcome"], "blocked");
}

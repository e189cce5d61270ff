//! OAuth2 client credentials.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpListener;

use super::{CLIENT_SECRET, issuer, issuer_behind, oauth, pairs, patch, tokens};
use crate::support::{Api, Gate, Gateway, Origin, Protocol, Tool, reply, tool_body};

async fn signing_in(api: &Api, origin: &Origin, token_url: &str) -> Tool {
    api.tool_with(&origin.url(), json!({"auth": oauth(token_url), "timeout_ms": 30_000})).await
}

#[tokio::test]
async fn the_token_request_holds_the_credentials_and_nothing_of_the_call() {
    let (gateway, origin, issuer) = (Gateway::start().await, Origin::start().await, issuer(3600).await);
    let mut auth = oauth(&issuer.url());
    auth["scope"] = json!("read write");
    let fields = json!({"auth": auth, "headers": {"X-Key": "k"}, "request": {"method": "GET"}});
    gateway.tool_with(&origin.url(), fields).await.call_with(json!({"session_id": "s1"})).await.outcome("ok");

    let asked = issuer.last_request();
    assert_eq!(asked.head.method, "POST");
    assert_eq!(asked.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!(pairs(asked.text()), pairs("grant_type=client_credentials&scope=read+write"));
    let basic = format!("Basic {}", BASE64_STANDARD.encode("shop:hush%2Bhush%3A%26%3Dsecret"));
    assert_eq!(asked.header("authorization"), Some(basic.as_str()));
    assert_eq!(["x-key", "x-conversation-id", "x-tool-signature"].map(|name| asked.header(name)), [None; 3]);
    assert_eq!(tokens(&origin), ["token-1"]);
}

#[tokio::test]
async fn an_issuer_that_refuses_basic_gets_the_credentials_in_the_body() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let issuer = Origin::on(Protocol::Http1).reply(|seen| {
        let known = pairs(seen.text()).contains(&("client_secret".into(), CLIENT_SECRET.into()));
        reply::json(if known { 200 } else { 401 }, json!({"access_token": "from-body"}))
    });
    let issuer = issuer.await;
    signing_in(&gateway, &origin, &issuer.url()).await.call().await.outcome("ok");
    assert_eq!(tokens(&origin), ["from-body"]);
}

#[tokio::test]
async fn many_callers_share_one_token_until_auth_changes() {
    let (gateway, origin, gate) = (Gateway::start().await, Origin::start().await, Gate::default());
    let issuer = issuer_behind(&gate, 3600).await;
    let tool = signing_in(&gateway, &origin, &issuer.url()).await;
    let calls: Vec<_> = (0..20).map(|_| tool.spawn_call()).collect();
    issuer.wait_for_requests(1).await;
    gateway.settle().await;
    gate.open();
    for call in calls {
        call.await.unwrap().outcome("ok");
    }
    let other = signing_in(&gateway, &origin, &issuer.url()).await;
    tool.call().await.outcome("ok");
    assert_eq!(tokens(&origin), ["token-1"; 21]);

    other.call().await.outcome("ok");
    let mut auth = oauth(&issuer.url());
    auth["client_id"] = json!("another");
    patch(&gateway, &tool, json!({"auth": auth})).await.expect(200);
    tool.call().await.outcome("ok");
    assert_eq!(tokens(&origin)[21..], ["token-2", "token-3"]);
}

/// The shorter wait ends before the token does.
#[tokio::test]
async fn a_two_second_token_serves_a_burst_and_is_renewed_early() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for wait_ms in [3000, 1850] {
        let issuer = issuer(2).await;
        let tool = signing_in(&gateway, &origin, &issuer.url()).await;
        for reply in join_all((0..20).map(|_| tool.call())).await {
            reply.outcome("ok");
        }
        tokio::time::sleep(Duration::from_millis(wait_ms)).await;
        tool.call().await.outcome("ok");
        assert_eq!(issuer.requests().len(), 2);
        assert_eq!(tokens(&origin).last().unwrap(), "token-2");
    }
}

async fn refusing(refuses: fn(&str) -> bool) -> Origin {
    let status = move |header: &str| if refuses(header) { 401 } else { 200 };
    Origin::on(Protocol::Http1)
        .reply(move |seen| reply::json(status(seen.header("authorization").unwrap()), json!({})))
        .await
}

#[tokio::test]
async fn a_401_renews_the_token_once_for_all_callers() {
    let (gateway, issuer) = (Gateway::start().await, issuer(3600).await);
    let origin = refusing(|header| header == "Bearer token-1").await;
    let tool = signing_in(&gateway, &origin, &issuer.url()).await;
    for reply in join_all((0..10).map(|_| tool.call())).await {
        reply.outcome("ok");
    }
    assert_eq!(issuer.requests().len(), 2);
    assert_eq!(tokens(&origin).iter().filter(|token| *token == "token-2").count(), 10);
}

#[tokio::test]
async fn a_lasting_401_is_reported_after_one_resend_or_none_for_at_most_once() {
    let gateway = Gateway::start().await;
    for (delivery, sent) in [("standard", 2), ("at_most_once", 1)] {
        let (origin, issuer) = (refusing(|_| true).await, issuer(3600).await);
        let tool = gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url()), "delivery": delivery})).await;
        assert_eq!(tool.call().await.outcome("http_error")["status"], 401);
        assert_eq!(tokens(&origin), ["token-1", "token-2"][..sent]);
    }
}

#[tokio::test]
async fn the_token_url_passes_the_guard_on_save_and_on_use() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let denied = Origin::on(Protocol::Http1).listener(TcpListener::bind("127.0.0.2:0").await.unwrap()).start().await;
    let body = tool_body(&origin.url(), json!({"auth": oauth(&denied.url())}));
    assert_eq!(gateway.post("/v1/tools", body).await.refusal(422, "private_address")["field"], "auth.token_url");

    gateway.site.dns.set("login.example.test", &["127.0.0.1"], 0);
    let tool = signing_in(&gateway, &origin, &denied.url_at("login.example.test")).await;
    gateway.site.dns.set("login.example.test", &["127.0.0.2"], 0);
    assert!(!tool.call().await.failure("blocked", false).contains("127.0.0.2"));
    assert_eq!((denied.connections(), origin.connections()), (0, 0));
}

#[tokio::test]
async fn a_stalled_issuer_ends_each_call_at_its_own_deadline() {
    let (gateway, origin, gate) = (Gateway::start().await, Origin::start().await, Gate::default());
    let issuer = issuer_behind(&gate, 3600).await;
    let tool = signing_in(&gateway, &origin, &issuer.url()).await;
    let hasty = async || tool.call_with(json!({"timeout_ms": 500})).await.failure("timeout", false);
    hasty().await;
    let asked = issuer.requests().len();
    let patient = tool.spawn_call();
    issuer.wait_for_requests(asked + 1).await;
    hasty().await;
    assert_eq!(origin.connections(), 0);
    gate.open();
    patient.await.unwrap().outcome("ok");
}

#[tokio::test]
async fn a_failure_sends_nothing_and_never_quotes_the_issuer() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let location = origin.url();
    for (status, header, body) in [
        (400, ("content-type", "application/json"), r#"{"error":"classified text","error_description":"classified"}"#),
        (500, ("content-type", "text/classified"), r#"{"access_token":"classified"}"#),
        (307, ("location", location.as_str()), "classified"),
        (200, ("content-type", "text/html"), "classified"),
        (200, ("content-encoding", "classified"), "classified"),
        (200, ("content-type", "application/json"), r#"{"access_token":"classified\r\nX-Extra: 1"}"#),
        (200, ("content-type", "application/json"), r#"["classified"]"#),
    ] {
        let (name, value) = (header.0, header.1.to_owned());
        let issuer = Origin::on(Protocol::Http1).reply(move |_| reply::bytes(status, &[(name, &value)], body)).await;
        let tool = signing_in(&gateway, &origin, &issuer.url()).await;
        let called = tool.call().await;
        called.failure("auth_failed", false);
        let tested = gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.expect(200);
        let shown = [called.text, tested.text, gateway.process.stderr()].concat();
        assert!(!shown.contains("classified") && !shown.contains("hush"), "{shown}");
    }
    assert_eq!(origin.connections(), 0);
}

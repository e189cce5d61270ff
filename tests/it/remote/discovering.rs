//! What discovery does to grants and secrets. `tests/clients` has the protocol itself, against the conformance suite.

use std::sync::Arc;

use parking_lot::Mutex;

use super::server::STATELESS;
use super::*;
use crate::integrations::faulty_field;
use crate::support::{Origin, Protocol, Seen, reply};

const BACK: &str = "https://platform.example.test/back";
const CLIENT_SECRET: &str = "the-registered-secret";

fn root(origin: &Origin) -> String {
    format!("https://{}", origin.addr)
}

/// An authorisation server that says yes to everything.
async fn issuer() -> Origin {
    let answer = |seen: Seen| {
        let root = format!("https://{}", seen.header("host").unwrap());
        let body = match seen.head.uri.path() {
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": root, "authorization_endpoint": format!("{root}/authorize"), "token_endpoint": format!("{root}/token"),
                "registration_endpoint": format!("{root}/register"), "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => json!({"client_id": "registered", "client_secret": CLIENT_SECRET}),
            _ => json!({"access_token": format!("token of {root}"), "refresh_token": "refresh-token"}),
        };
        reply::json(200, body)
    };
    Origin::on(Protocol::Http1).reply(answer).await
}

/// A server that takes the tokens of the issuer that it names now. An empty name makes its metadata go missing.
async fn protected(gateway: &Gateway, first: &Origin, auth: Value) -> (McpServer, Arc<Mutex<String>>) {
    let (server, issuer) = (McpServer::start(STATELESS).await, Arc::new(Mutex::new(root(first))));
    let (named, url) = (Arc::clone(&issuer), server.origin.url());
    server.intercept(move |seen| match (seen.head.uri.path(), &*named.lock()) {
        ("/hook", issuer) if seen.header("authorization") == Some(&format!("Bearer token of {issuer}")) => None,
        ("/hook", _) => {
            Some(reply::bytes(401, &[("www-authenticate", r#"Basic realm="a, b", Bearer scope="read""#)], ""))
        }
        (_, issuer) if issuer.is_empty() => Some(reply::bytes(404, &[], "")),
        (_, issuer) => Some(reply::json(200, json!({"resource": url, "authorization_servers": [issuer]}))),
    });
    integrate(
        gateway,
        &server.origin.url(),
        json!({"auth": overlay(json!({"type": "oauth2_user", "discover": true}), auth)}),
    )
    .await;
    (server, issuer)
}

async fn authorize(api: &Api, person: &str, redirect_uri: &str) -> Reply {
    api.post(&format!("{DOCS}/grants/{person}/authorize"), json!({"redirect_uri": redirect_uri})).await
}

/// Gives the URL at which the person agreed.
async fn sign_in(api: &Api, person: &str) -> String {
    let asked = authorize(api, person, BACK).await.expect(200).json;
    api.post(&format!("{DOCS}/grants/{person}/exchange"), json!({"code": "c", "state": asked["state"]}))
        .await
        .expect(200);
    asked["url"].as_str().unwrap().to_owned()
}

async fn has_grant(api: &Api, person: &str) -> bool {
    api.get(&format!("{DOCS}/grants/{person}")).await.status == 200
}

fn registrations(issuer: &Origin) -> usize {
    issuer.requests().iter().filter(|seen| seen.target() == "/register").count()
}

#[tokio::test]
async fn the_gateway_registers_once_and_keeps_its_client_through_edits_and_restarts() {
    let (gateway, issuer) = (Gateway::start().await, issuer().await);
    let _server = protected(&gateway, &issuer, json!({})).await;
    let tool = echo_tool(&gateway, json!({})).await;
    assert_eq!(
        tool.call_with(json!({"end_user_id": "ann"})).await.outcome("needs_authorization")["integration"],
        "docs"
    );
    gateway.get(&format!("{REMOTE_TOOLS}?end_user_id=ann")).await.refusal(409, "needs_authorization");
    assert_eq!(faulty_field(gateway.get(REMOTE_TOOLS).await), "end_user_id");
    let tokens = json!({"access_token": "a", "refresh_token": "r"});
    assert_eq!(faulty_field(gateway.put(&format!("{DOCS}/grants/ann"), tokens).await), "refresh_token");

    let (url, _) = tokio::join!(sign_in(&gateway, "ann"), sign_in(&gateway, "bob"));
    assert!(url.contains("client_id=registered") && url.contains("&scope=read&resource=https"), "{url}");
    let file = gateway.get("/v1/library").await.json;
    assert_eq!(file["integrations"][0]["auth"], json!({"type": "oauth2_user", "discover": true}));
    let edited = json!({"integrations": [overlay(file["integrations"][0].clone(), json!({"headers": {"X-A": "b"}}))]});
    gateway.put("/v1/library", edited).await.expect(200);

    let gateway = gateway.restart().await;
    sign_in(&gateway, "cy").await;
    assert!(issuer.last_request().header("authorization").is_some_and(|value| value.starts_with("Basic ")));
    tool.via(&gateway).call_with(json!({"end_user_id": "ann"})).await.outcome("ok");
    assert_eq!(registrations(&issuer), 1);
    assert!(!gateway.get(DOCS).await.text.contains(CLIENT_SECRET) && !gateway.site.store_reveals(CLIENT_SECRET).await);

    let reader = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent"]})).await.expect(201).json;
    gateway
        .with_key(reader["key"].as_str())
        .get(&format!("{REMOTE_TOOLS}?end_user_id=ann"))
        .await
        .refusal(403, "forbidden");
}

#[tokio::test]
async fn a_changed_issuer_ends_the_grants_and_is_sent_nothing_of_the_old_one() {
    let (gateway, old, new) = (Gateway::start().await, issuer().await, issuer().await);
    let (_server, named) = protected(&gateway, &old, json!({})).await;
    let tool = echo_tool(&gateway, json!({})).await;
    sign_in(&gateway, "ann").await;

    named.lock().clear();
    authorize(&gateway, "bob", BACK).await.refusal(502, "remote_server_failed");
    assert!(has_grant(&gateway, "ann").await, "missing metadata is no change of issuer");

    *named.lock() = root(&new);
    tool.call_with(json!({"end_user_id": "ann"})).await.failure("needs_authorization", false);
    assert_eq!(new.connections(), 0);
    assert!(sign_in(&gateway, "bob").await.starts_with(&root(&new)));
    assert!(!has_grant(&gateway, "ann").await);
    tool.call_with(json!({"end_user_id": "bob"})).await.outcome("ok");
    assert!(new.requests().iter().all(|seen| !seen.text().contains("refresh-token")));
}

#[tokio::test]
async fn a_given_secret_goes_to_no_other_issuer_until_the_tenant_says_so() {
    let (gateway, old, new) = (Gateway::start().await, issuer().await, issuer().await);
    let (_server, named) =
        protected(&gateway, &old, json!({"client_id": "ours", "client_secret": "our-own-secret"})).await;
    assert!(sign_in(&gateway, "ann").await.contains("client_id=ours"));
    assert_eq!(registrations(&old), 0);

    *named.lock() = root(&new);
    assert!(authorize(&gateway, "bob", BACK).await.expect(409).text.contains("auth.issuer"));
    assert!(!has_grant(&gateway, "ann").await);
    let moved = json!({"type": "oauth2_user", "discover": true, "client_id": "ours", "issuer": root(&new)});
    let fixed = json!({"type": "oauth2_user", "client_id": "ours", "authorize_url": new.url(), "token_url": new.url()});
    for auth in [&moved, &fixed] {
        assert_eq!(faulty_field(gateway.patch(DOCS, json!({"auth": auth})).await), "auth.client_secret");
    }
    gateway.patch(DOCS, json!({"auth": overlay(moved, json!({"client_secret": "another-secret"}))})).await.expect(200);
    assert!(sign_in(&gateway, "bob").await.starts_with(&root(&new)));
}

#[tokio::test]
async fn neither_a_moved_token_url_nor_two_patches_carry_a_secret_or_a_grant_elsewhere() {
    let (gateway, old, new) = (Gateway::start().await, issuer().await, issuer().await);
    let auth = json!({"client_id": "ours", "client_secret": "our-own-secret", "issuer": root(&old)});
    let _server = protected(&gateway, &old, auth).await;
    sign_in(&gateway, "ann").await;
    gateway.patch(DOCS, json!({"auth": {"type": "user_token"}})).await.refusal(409, "conflict");

    // The saved URL is changed in place of the issuer's metadata, which comes to the same.
    let (was, is) = (format!("{}/token", root(&old)), format!("{}/token", root(&new)));
    gateway.site.execute(&format!("UPDATE integrations SET definition = REPLACE(definition, '{was}', '{is}')")).await;
    let gateway = gateway.restart().await;
    assert!(authorize(&gateway, "bob", BACK).await.expect(409).text.contains("token URL has moved"));
    assert!(!has_grant(&gateway, "ann").await);
}

#[tokio::test]
async fn another_redirect_uri_takes_another_client_and_ends_grants_only_by_force() {
    let (gateway, issuer) = (Gateway::start().await, issuer().await);
    let (_server, other) = (protected(&gateway, &issuer, json!({})).await, "https://platform.example.test/other");
    sign_in(&gateway, "ann").await;
    assert_eq!(authorize(&gateway, "bob", other).await.refusal(409, "conflict")["field"], "redirect_uri");
    let both = json!({"auth": {"type": "oauth2_user", "discover": true, "redirect_uris": [BACK, other]}});
    gateway.patch(DOCS, both.clone()).await.expect(409);
    gateway.patch(&format!("{DOCS}?force=true"), both).await.expect(200);
    authorize(&gateway, "bob", other).await.expect(200);
    assert_eq!(issuer.last_request().json()["redirect_uris"], json!([other, BACK]));
    sign_in(&gateway, "ann").await;
    assert_eq!(registrations(&issuer), 2);
}

#[tokio::test]
async fn a_server_may_ask_for_more_scope_unless_the_tenant_has_fixed_it() {
    for (auth, outcome, scope) in
        [(json!({}), "needs_authorization", "read%20write"), (json!({"scope": "few"}), "http_error", "few")]
    {
        let (gateway, issuer) = (Gateway::start().await, issuer().await);
        let (server, _) = protected(&gateway, &issuer, auth).await;
        let (tool, challenge) =
            (echo_tool(&gateway, json!({})).await, r#"Bearer error="insufficient_scope", scope="write""#);
        server.on_call(move |_| reply::bytes(403, &[("www-authenticate", challenge)], ""));
        sign_in(&gateway, "ann").await;
        tool.call_with(json!({"end_user_id": "ann"})).await.outcome(outcome);
        let gateway = gateway.restart().await;
        assert!(sign_in(&gateway, "ann").await.contains(&format!("&scope={scope}&")));
        assert!(!sign_in(&gateway, "bob").await.contains("write"));
    }
}

#[tokio::test]
async fn discovery_is_for_an_mcp_server_and_passes_the_guard() {
    let (gateway, issuer) = (Gateway::start().await, issuer().await);
    let (_server, named) = protected(&gateway, &issuer, json!({})).await;
    *named.lock() = "https://127.0.0.2".into();
    authorize(&gateway, "ann", BACK).await.refusal(422, "private_address");
    *named.lock() = "file:///etc/passwd".into();
    authorize(&gateway, "ann", BACK).await.refusal(502, "remote_server_failed");

    assert_eq!(faulty_field(gateway.patch(DOCS, json!({"protocol": "http"})).await), "auth.discover");
    for (field, value) in [("token_url", issuer.url()), ("client_secret", "a-secret".into())] {
        let auth = json!({"type": "oauth2_user", "discover": true, field: value});
        assert!(faulty_field(gateway.patch(DOCS, json!({"auth": auth})).await).starts_with("auth."));
    }
}

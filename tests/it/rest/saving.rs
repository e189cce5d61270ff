//! What `request` and `auth` may hold.

use serde_json::{Value, json};

use super::{CLIENT_SECRET, argument, mapping, mtls, oauth, patch, variable};
use crate::support::{Ca, Gateway, Origin, tool_body};

/// Does not resolve, which is no obstacle to saving.
const URL: &str = "https://shop.example.test";

#[tokio::test]
async fn a_faulty_mapping_is_refused() {
    let gateway = Gateway::start().await;
    let post = |place: &str, name: &str, source: Value| json!({"method": "POST", place: {name: source}});
    let id_in_path = || post("path", "id", argument("id"));
    let mut cases = vec![
        ("/{id}", Value::Null, "url"),
        ("/{id}", json!({"method": "GET"}), "request.path"),
        ("/{id}/{other}", id_in_path(), "request.path"),
        ("/orders", id_in_path(), "request.path"),
        ("/orders?id={id}", id_in_path(), "request.path"),
        ("/{id}?id={id}", id_in_path(), "request.path"),
        ("/{id}#{id}", id_in_path(), ""),
        (".{id}.test/", id_in_path(), ""),
        (":{id}/", id_in_path(), "url"),
        ("/%7Bid%7D?id={id}", id_in_path(), ""),
        ("/a%{id}", id_in_path(), ""),
        ("/{id}", post("path", "id", json!({"constant": ".."})), "request.path"),
        ("/{id}", post("path", "id", argument("undeclared")), "request.path"),
        ("/", post("query", "id", argument("undeclared")), "request.query"),
        ("/", post("body", "id", argument("undeclared")), "request.body"),
        ("/", post("headers", "id", argument("undeclared")), "request.headers"),
        ("/?id=1", post("query", "id", argument("id")), "request.query"),
        ("/", post("headers", "X-Key", json!({"constant": "k"})), "request.headers"),
        ("/", post("query", "id", json!({"argument": "id", "constant": 1})), "request.query"),
        ("/", post("query", "id", json!({})), "request.query"),
        ("/", post("query", "id", json!("id")), "request.query"),
        ("/", post("cookies", "id", argument("id")), "request"),
        ("/", json!({"method": "GET", "body": {"id": argument("id")}}), "request.body"),
        ("/", json!({"method": "TRACE"}), "request.method"),
        ("/", json!({"method": "POST", "encoding": "xml"}), "request.encoding"),
        ("/", json!({}), "request"),
    ];
    let reserved = "Host Content-Length Transfer-Encoding X-Tool-Request-Signature X-Caller-Id X-Conversation-Id \
                    Idempotency-Key Webhook-Id a:b";
    cases.extend(reserved.split(' ').map(|name| ("/", post("headers", name, variable("v")), "request.headers")));
    let mut wrong = Vec::new();
    for (rest, request, field) in cases {
        let body = tool_body(&format!("{URL}{rest}"), mapping(request.clone(), &["id"]));
        let reply = gateway.post("/v1/tools", body).await;
        if reply.status != 422 || !reply.json["error"]["field"].as_str().is_some_and(|at| at.starts_with(field)) {
            wrong.push(format!("{rest} {request}: {} {}", reply.status, reply.json["error"]));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_patch_cannot_break_a_mapping_or_give_a_header_two_sources() {
    let gateway = Gateway::start().await;
    let request = json!({"method": "GET", "path": {"id": argument("id")}, "headers": {"Authorization": variable("v")}});
    let tool = gateway.tool_with(&format!("{URL}/{{id}}"), mapping(request.clone(), &["id"])).await;
    for change in [
        json!({"request": null}),
        json!({"url": URL}),
        json!({"parameters": {"type": "object"}}),
        json!({"headers": {"authorization": "sealed"}}),
        json!({"auth": oauth(URL)}),
    ] {
        patch(&gateway, &tool, change).await.expect(422);
    }
    let saved = gateway.get(&format!("/v1/tools/{}", tool.id)).await.expect(200).json;
    assert_eq!(saved["url"], format!("{URL}/{{id}}"));
    assert_eq!(saved["request"]["path"], request["path"]);
    patch(&gateway, &tool, json!({"request": saved["request"]})).await.expect(200);
}

#[tokio::test]
async fn faulty_auth_is_refused_without_being_quoted() {
    let gateway = Gateway::start().await;
    let (identity, other) = (Ca::trusted().issue_client(), Ca::trusted().issue_client());
    let key_line = identity.1.lines().nth(1).unwrap();
    let block = |label: &str| json!(format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n"));
    for (mut auth, field, value) in [
        (mtls(&identity), "certificate", json!("not PEM")),
        (mtls(&identity), "certificate", block("CERTIFICATE")),
        (mtls(&identity), "certificate", json!(identity.1)),
        (mtls(&identity), "certificate", Value::Null),
        (mtls(&identity), "private_key", json!(key_line)),
        (mtls(&identity), "private_key", block("PRIVATE KEY")),
        (mtls(&identity), "private_key", json!(other.1)),
        (mtls(&identity), "client_secret", json!(CLIENT_SECRET)),
        (oauth(URL), "type", json!("digest")),
        (oauth(URL), "client_secret", json!("")),
        (oauth(URL), "client_secret", json!([CLIENT_SECRET])),
        (oauth(URL), "client_secret", json!(CLIENT_SECRET.repeat(1000))),
        (oauth(URL), "token_url", Value::Null),
        (oauth(URL), "token_url", json!("https://shop:hush@shop.example.test/")),
    ] {
        auth[field] = value;
        let reply = gateway.post("/v1/tools", tool_body(URL, json!({"auth": auth}))).await.expect(422);
        assert_eq!(reply.json["error"]["field"], format!("auth.{field}"), "{}", reply.text);
        assert!(!reply.text.contains(key_line) && !reply.text.contains("hush"), "{}", reply.text);
    }
}

#[tokio::test]
async fn auth_secrets_are_never_shown_stored_or_logged_in_the_clear() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (issuer, (certificate, key)) = (super::issuer(3600).await, Ca::trusted().issue_client());
    // One file that holds both, pasted into both fields.
    let bundle = format!("{key}{certificate}");
    let mut shown = String::new();
    for auth in [oauth(&issuer.url()), mtls(&(bundle.clone(), bundle))] {
        let saved = gateway.post("/v1/tools", tool_body(&origin.url(), json!({"auth": auth}))).await.expect(201);
        assert_eq!(saved.json["auth"]["type"], auth["type"]);
        let called = gateway.post("/v1/calls", json!({"tool": saved.json["id"]})).await;
        called.outcome("ok");
        let path = format!("/v1/tools/{}", saved.json["id"].as_str().unwrap());
        let tested = gateway.post(&format!("{path}/test"), json!({})).await.expect(200);
        shown.extend([saved.text, called.text, tested.text, gateway.get(&path).await.expect(200).text]);
    }
    shown.extend([gateway.get("/v1/tools").await.expect(200).text, gateway.process.stderr()]);
    for secret in ["hush", "token-1", key.lines().nth(1).unwrap()] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
        assert!(!gateway.site.store_reveals(secret).await, "{secret}");
    }
}

#[tokio::test]
async fn auth_must_be_sent_again_when_the_origin_moves() {
    let gateway = Gateway::start().await;
    for auth in [oauth(URL), mtls(&Ca::trusted().issue_client())] {
        let tool = gateway.tool_with(URL, json!({"auth": auth})).await;
        let kept = patch(&gateway, &tool, json!({"url": format!("{URL}/v2")})).await.expect(200).json;
        assert_eq!(kept["auth"]["type"], auth["type"]);
        // What is shown holds no secret, so it cannot stand for the whole.
        patch(&gateway, &tool, json!({"auth": kept["auth"]})).await.refusal(422, "validation");
        for url in ["https://other.example.test", "https://other.example.test:8443"] {
            assert_eq!(patch(&gateway, &tool, json!({"url": url})).await.refusal(422, "validation")["field"], "auth");
            patch(&gateway, &tool, json!({"url": url, "auth": auth})).await.expect(200);
        }
        let cleared = patch(&gateway, &tool, json!({"url": URL, "auth": null})).await.expect(200).json;
        assert_eq!(cleared["auth"], Value::Null);
    }
}

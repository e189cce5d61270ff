//! No tool, argument or patch carries an integration's credential outside its `base_url`.

use super::*;

#[tokio::test]
async fn a_tools_url_is_a_path_that_is_appended() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"base_url": origin.url() + "/v2/"})).await;
    for (path, target) in
        [("/orders?v=1", "/hook/v2/orders?v=1"), ("/", "/hook/v2/"), ("", "/hook/v2/"), (" /a..b ", "/hook/v2/a..b")]
    {
        shop_tool(&gateway, path, json!({})).await.call().await.outcome("ok");
        assert_eq!(origin.last_request().target(), target);
    }
    let tool = shop_tool(&gateway, "/a", json!({})).await;
    for path in [
        &origin.url(),
        "orders",
        "//evil.test/",
        "@evil.test/",
        ".evil.test/",
        "/../a",
        "/a/../../b",
        "/%2e%2E/a",
        "/.\t./a",
        "/..%2fa",
        "/..;/a",
        "/%252e%252e/a",
        "\\\\evil.test",
        "/a\\..\\..\\b",
    ] {
        assert_eq!(faulty_field(gateway.post("/v1/tools", tool_body(path, joined(json!({})))).await), "url", "{path}");
        assert_eq!(faulty_field(gateway.patch(&tool.path(), json!({"url": path})).await), "url", "{path}");
    }
}

#[tokio::test]
async fn no_path_argument_climbs_out_even_on_a_server_that_decodes_first() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": bearer(TOKEN)})).await;
    let tool =
        shop_tool(&gateway, "/orders/{id}", json!({"request": {"method": "GET", "path": {"id": {"argument": "id"}}}}))
            .await;
    for id in ["..", "../../admin", "..\\..\\admin", "%2e%2e/%2e%2e/admin", "..;/..;/admin", "a/../../../admin"] {
        tool.call_with(json!({"arguments": {"id": id}})).await.failure("invalid_arguments", false);
    }
    assert_eq!(origin.connections(), 0);
    tool.call_with(json!({"arguments": {"id": "a/../b"}})).await.outcome("ok");
    assert_eq!(origin.last_request().target(), "/hook/orders/a%2F..%2Fb");
}

#[tokio::test]
async fn no_argument_takes_a_credentials_name() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": key_in("query", "api_key"), "headers": {"X-Shop": "7"}})).await;
    let hostile = json!({"API.key": "a", "api_key[]": "b", "api_key": "c", "n": 1});
    shop_tool(&gateway, "", json!({})).await.call_with(json!({"arguments": hostile})).await.outcome("ok");
    assert_eq!(origin.last_request().target(), "/hook?n=1&api_key=s3cret%2Ft0ken%2Bwith%3Dsigns");
    let form = json!({"request": {"method": "POST", "encoding": "form", "whole_body": {"argument": "id"}}});
    shop_tool(&gateway, "", form).await.call_with(json!({"arguments": {"id": hostile}})).await.outcome("ok");
    assert_eq!(origin.last_request().text(), "n=1");

    let mapping = |place: &str, name: &str| json!({"request": {"method": "GET", place: {name: {"argument": "id"}}}});
    for (path, fields, field) in [
        ("", mapping("query", "Api_Key"), "request.query"),
        ("?api_key=1", json!({}), "url"),
        ("", mapping("headers", "x-shop"), "request.headers"),
        ("", json!({"auth": bearer("own")}), "auth"),
    ] {
        assert_eq!(faulty_field(gateway.post("/v1/tools", tool_body(path, joined(fields))).await), field);
    }
    // The same holds when it is the integration that changes.
    shop_tool(&gateway, "", mapping("headers", "Authorization")).await;
    shop_tool(&gateway, "", mapping("query", "token")).await;
    for (patch, field) in [
        (json!({"auth": bearer(TOKEN)}), "auth"),
        (json!({"auth": key_in("query", "token")}), "auth"),
        (json!({"headers": {"authorization": TOKEN}}), "headers"),
    ] {
        assert_eq!(faulty_field(gateway.patch(SHOP, patch).await), field);
    }
}

#[tokio::test]
async fn no_loose_argument_takes_the_name_of_a_key_in_a_header() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": key_in("header", "apikey")})).await;
    shop_tool(&gateway, "", json!({})).await.call_with(json!({"arguments": {"apiKey": "other"}})).await.outcome("ok");
    assert_eq!(origin.last_request().target(), "/hook");
}

#[tokio::test]
async fn a_move_to_another_origin_must_give_every_secret_again() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": bearer(TOKEN), "headers": {"X-A": "1", "X-B": "2"}})).await;
    let tool = shop_tool(&gateway, "/a", json!({})).await;
    let (url, headers) = (elsewhere.url(), json!({"x-a": "3", "X-B": null}));
    for (patch, field) in [
        (json!({"base_url": url, "headers": headers}), "auth"),
        (json!({"base_url": url, "headers": headers, "auth": {"type": "bearer"}}), "auth.token"),
        (json!({"base_url": url, "auth": bearer("new")}), "headers"),
        (json!({"base_url": url, "auth": bearer("new"), "headers": {"X-A": "3"}}), "headers"),
    ] {
        assert_eq!(faulty_field(gateway.patch(SHOP, patch).await), field);
    }
    gateway.patch(SHOP, json!({"base_url": origin.url() + "/v3", "auth": {"type": "bearer"}})).await.expect(200);
    tool.call().await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!((seen.target(), seen.header("authorization")), ("/hook/v3/a", Some(&*format!("Bearer {TOKEN}"))));

    gateway.patch(SHOP, json!({"base_url": url, "auth": bearer("new"), "headers": headers})).await.expect(200);
    tool.call().await.outcome("ok");
    let seen = elsewhere.last_request();
    assert_eq!(["authorization", "x-a", "x-b"].map(|name| seen.header(name)), [Some("Bearer new"), Some("3"), None]);
}

#[tokio::test]
async fn a_move_of_the_token_url_must_give_the_client_secret_again() {
    let (gateway, origin, elsewhere) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let auth = |url: String| json!({"type": "oauth2_user", "authorize_url": url, "token_url": url, "client_id": "a"});
    let with_secret = |mut auth: Value, secret: Value| {
        auth["client_secret"] = secret;
        json!({"auth": auth})
    };
    shop(&gateway, &origin, with_secret(auth(origin.url()), json!(TOKEN))).await;
    gateway.patch(SHOP, json!({"auth": auth(origin.url() + "/v2")})).await.expect(200);
    assert_eq!(faulty_field(gateway.patch(SHOP, json!({"auth": auth(elsewhere.url())})).await), "auth.client_secret");
    gateway.patch(SHOP, with_secret(auth(elsewhere.url()), Value::Null)).await.expect(200);
}

#[tokio::test]
async fn a_tool_that_leaves_takes_nothing_with_it_and_pinned_headers_stay_at_their_origin() {
    let gateway = Site::new().await.set("egress.pin_headers_to_origin", true).start().await;
    let (origin, elsewhere) = (Origin::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": bearer(TOKEN), "headers": {"X-A": "1"}})).await;
    let tool = shop_tool(&gateway, "/a", json!({"headers": {"X-Own": "2"}})).await;
    let moved = json!({"base_url": elsewhere.url(), "auth": null, "headers": null});
    assert_eq!(faulty_field(gateway.patch(SHOP, moved).await), "base_url");
    let mut leaving = json!({"integration": null, "url": elsewhere.url()});
    assert_eq!(faulty_field(gateway.patch(&tool.path(), leaving.clone()).await), "headers");

    leaving["headers"] = json!({});
    gateway.patch(&tool.path(), leaving).await.expect(200);
    tool.call().await.outcome("ok");
    assert_eq!(["authorization", "x-a"].map(|name| elsewhere.last_request().header(name).is_some()), [false; 2]);
}

//! Each type of `auth`, on an integration and on a tool.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::join_all;

use super::*;
use crate::support::Ca;

#[tokio::test]
async fn a_fixed_credential_is_sent_by_either_and_never_shown_or_stored_in_the_clear() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({})).await;
    let joined = shop_tool(&gateway, "", json!({})).await;
    let basic = |username, password| json!({"type": "basic", "username": username, "password": password});
    for (auth, header, value, target) in [
        (bearer(TOKEN), "authorization", format!("Bearer {TOKEN}"), "/hook"),
        (bearer(&format!(" bearer {TOKEN}\r\n")), "authorization", format!("Bearer {TOKEN}"), "/hook"),
        (basic("ann", TOKEN), "authorization", "Basic YW5uOnMzY3JldC90MGtlbit3aXRoPXNpZ25z".into(), "/hook"),
        (basic(TOKEN, ""), "authorization", "Basic czNjcmV0L3Qwa2VuK3dpdGg9c2lnbnM6".into(), "/hook"),
        (key_in("header", "X-Shop-Key"), "x-shop-key", TOKEN.into(), "/hook"),
        (
            key_in("Query", "api key"),
            "accept-encoding",
            "gzip, deflate".into(),
            "/hook?api%20key=s3cret%2Ft0ken%2Bwith%3Dsigns",
        ),
    ] {
        let patched = gateway.patch(SHOP, json!({"auth": auth})).await.expect(200);
        let own = gateway.tool_with(&origin.url(), json!({"auth": auth, "request": {"method": "GET"}})).await;
        for tool in [&joined, &own] {
            tool.call().await.outcome("ok");
            let seen = origin.last_request();
            assert_eq!((seen.header(header), seen.target()), (Some(&*value), target), "{auth}");
            assert!(seen.request_is_signed_with(&tool.secret), "{auth}");
        }
        assert_eq!(patched.json["auth"]["type"], auth["type"]);
        let shown = [patched.text, gateway.get(&own.path()).await.text, gateway.get("/v1/integrations").await.text];
        assert!(!shown.concat().contains("t0ken"), "{shown:?}");
    }
    assert!(!gateway.site.store_reveals("t0ken").await && !gateway.process.stderr().contains("t0ken"));
}

#[tokio::test]
async fn forty_tools_share_one_token_and_one_patch_rotates_them_all() {
    let (gateway, origin, next) = (Gateway::start().await, Origin::start().await, AtomicUsize::new(1));
    let issue = move |_| reply::json(200, json!({"access_token": format!("token-{}", next.fetch_add(1, SeqCst))}));
    let issuer = Origin::on(Protocol::Http1).reply(issue).await;
    let auth = |secret| {
        json!({"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a", "client_secret": secret,
            "client_auth": "form"})
    };
    shop(&gateway, &origin, json!({"auth": auth("first")})).await;
    let mut tools = Vec::new();
    for number in 0..40 {
        tools.push(shop_tool(&gateway, &format!("/{number}"), json!({})).await);
    }
    for (round, secret) in [(1, "first"), (2, "second")] {
        join_all(tools.iter().map(async |tool| tool.call().await.outcome("ok"))).await;
        assert_eq!(issuer.requests().len(), round);
        assert!(issuer.last_request().text().ends_with(secret));
        let expected = format!("Bearer token-{round}");
        assert!(
            origin.requests()[round * 40 - 40..].iter().all(|seen| seen.header("authorization") == Some(&expected))
        );
        gateway.patch(SHOP, json!({"auth": auth("second")})).await.expect(200);
    }
}

#[tokio::test]
async fn an_integrations_tools_present_its_certificate() {
    let (gateway, origin) =
        (Gateway::start().await, Origin::on(Protocol::Http1).asking_for_certificates().start().await);
    let (certificate, private_key) = Ca::trusted().issue_client();
    shop(&gateway, &origin, json!({"auth": {"type": "mtls", "certificate": certificate, "private_key": private_key}}))
        .await;
    for path in ["/a", "/b"] {
        shop_tool(&gateway, path, json!({})).await.call().await.outcome("ok");
        assert!(origin.last_request().client_certificate.is_some());
    }
    assert_eq!(origin.connections(), 1);
}

/// `tests/clients` has another library verify the signatures.
#[tokio::test]
async fn an_assertion_has_the_claims_of_rfc_7523() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let issuer = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"access_token": "issued"}))).await;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let auth = json!({"type": "oauth2_jwt_bearer", "token_url": issuer.url(), "issuer": "robot", "key_id": "k1",
        "private_key": key.serialize_pem(), "scope": "a b", "claims": {"roles": ["x", 7]}, "params": {"p": "q"}});
    shop(&gateway, &origin, json!({"auth": auth})).await;
    shop_tool(&gateway, "/a", json!({})).await.call().await.outcome("ok");
    assert_eq!(origin.last_request().header("authorization"), Some("Bearer issued"));

    let asked = issuer.last_request();
    let mut form = Value::from_iter(url::form_urlencoded::parse(&asked.body).into_owned());
    let assertion = form["assertion"].take();
    let grant_type = "urn:ietf:params:oauth:grant-type:jwt-bearer";
    assert_eq!(form, json!({"grant_type": grant_type, "assertion": null, "scope": "a b", "p": "q"}));
    assert_eq!(asked.header("authorization"), None);
    let mut parts = assertion.as_str().unwrap().split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap());
    let [header, mut claims] = [(); 2].map(|()| serde_json::from_slice::<Value>(&parts.next().unwrap()).unwrap());
    assert_eq!(header, json!({"typ": "JWT", "alg": "ES256", "kid": "k1"}));
    assert_eq!(claims["exp"].take().as_i64().unwrap() - claims["iat"].take().as_i64().unwrap(), 60);
    assert!(claims["jti"].take().is_string());
    let expected = json!({"iss": "robot", "sub": "robot", "aud": issuer.url(), "roles": ["x", 7], "iat": null, "exp": null, "jti": null});
    assert_eq!(claims, expected);
}

#[tokio::test]
async fn a_test_that_cannot_sign_in_shows_the_error_code_unless_that_is_the_secret() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (code, is_shown) in [("invalid_client", true), ("the_client_secret", false)] {
        let issuer = Origin::on(Protocol::Http1).reply(move |_| reply::json(401, json!({"error": code}))).await;
        let auth = json!({"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a",
            "client_secret": "the_client_secret"});
        let tool = gateway.tool_with(&origin.url(), json!({"auth": auth})).await;
        assert!(!tool.call().await.failure("auth_failed", false).contains(code));
        let tested = gateway.post(&format!("{}/test", tool.path()), json!({})).await.expect(200);
        assert_eq!(tested.text.contains(code), is_shown, "{}", tested.text);
    }
}

#[tokio::test]
async fn faulty_auth_is_refused_by_its_field() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    shop(&gateway, &origin, json!({})).await;
    let user =
        json!({"type": "oauth2_user", "authorize_url": origin.url(), "token_url": origin.url(), "client_id": "a"});
    let jwt = json!({"type": "oauth2_jwt_bearer", "token_url": origin.url(), "issuer": "a", "private_key": Ca::trusted().issue_client().1});
    let basic = json!({"type": "basic", "username": "ann", "password": TOKEN});
    for (auth, field, value) in [
        (&bearer(TOKEN), "token", json!("")),
        (&bearer(TOKEN), "token", json!(format!("{TOKEN}\r\nX-More: 1"))),
        (&bearer(TOKEN), "password", json!(TOKEN)),
        (&basic, "username", json!("a:b")),
        (&basic, "username", json!(null)),
        (&basic, "password", json!(null)),
        (&key_in("header", "a"), "name", json!("Host")),
        (&key_in("header", "a"), "name", json!("a b")),
        (&key_in("header", "a"), "in", json!("cookie")),
        (&key_in("header", "a"), "in", json!(null)),
        (&jwt, "private_key", json!(TOKEN)),
        (&jwt, "claims", json!({"exp": 1})),
        (&jwt, "claims", json!({"a": 0.5})),
        (&jwt, "params", json!({"assertion": "a"})),
        (&jwt, "issuer", json!(" ")),
        (&user, "authorize_url", json!("https://10.0.0.1/")),
        (&user, "authorize_url", json!(origin.url() + "?state=1")),
        (&user, "token_url", json!("https://169.254.169.254/")),
        (&user, "authorize_params", json!({"code_challenge": "a"})),
        (&user, "params", json!({"refresh_token": "a"})),
        (&user, "redirect_uris", json!([])),
        (&user, "scope", json!("a\0")),
        (&user, "shared_grant", json!("a b")),
        (&json!({"type": "user_token"}), "token", json!(TOKEN)),
    ] {
        let mut auth = auth.clone();
        auth[field] = value;
        assert_eq!(faulty_field(gateway.patch(SHOP, json!({"auth": auth})).await), format!("auth.{field}"), "{auth}");
    }
    for auth in [user, json!({"type": "user_token"})] {
        assert_eq!(
            faulty_field(gateway.post("/v1/tools", tool_body(&origin.url(), json!({"auth": auth}))).await),
            "auth.type"
        );
    }
}

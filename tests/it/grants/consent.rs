//! `authorize` and `exchange`.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::provider::form;
use super::*;

const CALLBACK: &str = "https://platform.test/back?to=a&b";

async fn authorize(api: &Api, person: &str) -> Value {
    api.post(&format!("{}/authorize", grant(person)), json!({"redirect_uri": CALLBACK})).await.expect(200).json
}

async fn exchange(api: &Api, person: &str, asked: &Value) -> Reply {
    api.post(&format!("{}/exchange", grant(person)), json!({"code": person, "state": asked["state"]})).await
}

async fn patch_auth(api: &Api, provider: &Provider, fields: Value) {
    let mut auth = provider.auth();
    auth.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    api.patch(SHOP, json!({"auth": auth})).await.expect(200);
}

#[tokio::test]
async fn consent_with_pkce_makes_a_grant() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    patch_auth(&gateway, &provider, json!({"authorize_params": {"prompt": "a&b"}, "params": {"resource": "r"}})).await;
    let asked = authorize(&gateway, "ann").await;
    let mut query =
        Value::from_iter(url::Url::parse(asked["url"].as_str().unwrap()).unwrap().query_pairs().into_owned());
    let challenge = query["code_challenge"].take();
    let expected = json!({"brand": "a", "response_type": "code", "client_id": "agent", "redirect_uri": CALLBACK, "prompt": "a&b",
        "state": asked["state"], "code_challenge": null, "code_challenge_method": "S256", "scope": "read write"});
    assert_eq!(query, expected);

    let made = exchange(&gateway, "ann", &asked).await.expect(200).json;
    assert_eq!(made, json!({"end_user_id": "ann", "state": "active", "scope": "read write", "expires_at": null}));
    let mut sent = form(&provider.tokens.last_request());
    let verifier = sent["code_verifier"].take();
    assert_eq!(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.as_str().unwrap())), challenge);
    let expected = json!({"grant_type": "authorization_code", "code": "ann", "redirect_uri": CALLBACK, "code_verifier": null, "resource": "r"});
    assert_eq!(sent, expected);
    assert_serves(&tool, "ann").await;
    for secret in ["access-token", "refresh-token", verifier.as_str().unwrap(), asked["state"].as_str().unwrap()] {
        assert!(!gateway.site.store_reveals(secret).await && !gateway.process.stderr().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_state_is_good_once_for_ten_minutes_and_for_its_own_end_user() {
    let gateway = Gateway::start().await;
    let (provider, _) = connected(&gateway).await;
    let (asked, stale) = (authorize(&gateway, "ann").await, authorize(&gateway, "ann").await);
    assert_eq!(faulty_field(exchange(&gateway, "bob", &asked).await), "state");
    exchange(&gateway, "ann", &asked).await.expect(200);
    assert_eq!(faulty_field(exchange(&gateway, "ann", &asked).await), "state");
    gateway.site.execute("UPDATE consents SET expires_at = expires_at - 600000").await;
    assert_eq!(faulty_field(exchange(&gateway, "ann", &stale).await), "state");
    assert_eq!(provider.requests(), 1);
    gateway.get(&grant("bob")).await.refusal(404, "not_found");
}

#[tokio::test]
async fn the_issuer_and_the_redirect_uri_must_be_the_integrations() {
    let gateway = Gateway::start().await;
    let (provider, _) = connected(&gateway).await;
    patch_auth(&gateway, &provider, json!({"issuer": "https://login.test", "redirect_uris": [CALLBACK]})).await;
    for uri in ["https://platform.test/back", "/back", "javascript:alert(1)"] {
        let asked = gateway.post(&format!("{}/authorize", grant("ann")), json!({"redirect_uri": uri})).await;
        assert_eq!(faulty_field(asked), "redirect_uri");
    }
    let state = authorize(&gateway, "ann").await["state"].take();
    let exchange = async |iss: Value| {
        gateway.post(&format!("{}/exchange", grant("ann")), json!({"code": "ann", "state": state, "iss": iss})).await
    };
    for iss in [json!(null), json!("https://login.test/"), json!("https://evil.test")] {
        assert_eq!(faulty_field(exchange(iss).await), "iss");
    }
    assert_eq!(provider.requests(), 0);
    exchange(json!("https://login.test")).await.expect(200);
}

#[tokio::test]
async fn a_refused_code_is_the_requests_fault_and_a_providers_fault_spends_nothing() {
    let gateway = Gateway::start().await;
    let (provider, _) = connected(&gateway).await;
    let asked = authorize(&gateway, "ann").await;
    for failure in [(500, json!({})), (401, json!({"error": "invalid_client"}))] {
        provider.state().failure = Some(failure);
        exchange(&gateway, "ann", &asked).await.refusal(502, "token_endpoint_failed");
    }
    provider.state().failure = Some((400, json!({"error": "invalid_grant"})));
    let refused = exchange(&gateway, "ann", &asked).await;
    assert!(refused.text.contains("invalid_grant"), "{}", refused.text);
    assert_eq!(faulty_field(refused), "code");
}

#[tokio::test]
async fn a_second_consent_never_falls_back_on_the_account_of_the_first() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "ann", None).await;
    provider.state().omits_refresh_token = true;
    let exchanged = json!({"code": "her other account", "state": authorize(&gateway, "ann").await["state"]});
    gateway.post(&format!("{}/exchange", grant("ann")), exchanged).await.expect(200);
    assert_eq!(call_as(&tool, "ann").await.outcome("ok")["result"]["person"], "her other account");
    provider.state().access.clear();
    call_as(&tool, "ann").await.outcome("needs_authorization");
}

#[tokio::test]
async fn a_public_client_names_itself_in_the_form() {
    let gateway = Gateway::start().await;
    let (provider, _) = connected(&gateway).await;
    patch_auth(&gateway, &provider, json!({"client_secret": null})).await;
    exchange(&gateway, "ann", &authorize(&gateway, "ann").await).await.expect(200);
    let seen = provider.tokens.last_request();
    assert_eq!(
        (&form(&seen)["client_id"], form(&seen).get("client_secret"), seen.header("authorization")),
        (&json!("agent"), None, None)
    );
}

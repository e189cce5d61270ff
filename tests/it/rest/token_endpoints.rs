//! A token endpoint gets the form that it needs, and is never hammered.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::support::{Gateway, Seen, eventually, tool_body};

fn oauth_with(token_url: &str, fields: Value) -> Value {
    let mut auth = oauth(token_url);
    auth.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    auth
}

/// How a token request carries the client `shop` and the secret `ab$cd`.
fn way_of(request: &Seen) -> &'static str {
    let basic =
        request.header("authorization").map(|header| BASE64_STANDARD.decode(&header["Basic ".len()..]).unwrap());
    match (basic.as_deref(), request.text().ends_with("&client_id=shop&client_secret=ab%24cd")) {
        (Some(b"shop:ab%24cd"), false) => "basic",
        (Some(b"shop:ab$cd"), false) => "basic_raw",
        (None, true) => "form",
        _ => panic!("{request:?}"),
    }
}

/// Its tokens are too short-lived to keep.
async fn taking_only(way: &'static str, refusal: u16) -> Origin {
    let answer = move |seen| match way_of(&seen) == way {
        true => reply::json(200, json!({"access_token": "issued", "expires_in": 0})),
        false => reply::json(refusal, json!({"error": "invalid_client"})),
    };
    Origin::on(Protocol::Http1).reply(answer).await
}

/// Gives these answers in turn, and the last from then on.
async fn answering(answers: &'static [(u16, &str, &str)]) -> Origin {
    let turn = AtomicUsize::new(0);
    let answer = move |_| {
        let (status, retry_after, body) = answers[turn.fetch_add(1, SeqCst).min(answers.len() - 1)];
        reply::bytes(status, &[("retry-after", retry_after)], body)
    };
    Origin::on(Protocol::Http1).reply(answer).await
}

#[tokio::test]
async fn params_go_into_the_form_as_text_and_outlast_a_restart() {
    let (gateway, origin, issuer) = (Gateway::start().await, Origin::start().await, issuer(3600).await);
    let params = json!({"audience": "https://api.example.test/?a=b&grant_type=x", "re source": "ž"});
    let auth = oauth_with(&issuer.url(), json!({"params": params, "client_auth": "basic"}));
    let tool = gateway.tool_with(&origin.url(), json!({"auth": auth})).await;
    let gateway = gateway.restart().await;
    tool.via(&gateway).call().await.outcome("ok");

    let expected =
        "grant_type=client_credentials&audience=https://api.example.test/?a%3Db%26grant_type%3Dx&re+source=ž";
    assert_eq!(pairs(issuer.last_request().text()), pairs(expected));
    let shown = &gateway.get(&tool.path()).await.json["auth"];
    assert_eq!((&shown["params"], &shown["client_auth"]), (&params, &json!("basic")));
}

#[tokio::test]
async fn params_and_client_auth_that_cannot_work_are_refused() {
    let (gateway, url) = (Gateway::start().await, "https://127.0.0.1:8443/");
    let many = Value::from_iter((0..21).map(|n| (format!("p{n}"), "v")));
    for (fields, field) in [
        (json!({"params": {"Grant_Type": "password"}}), "auth.params"),
        (json!({"params": {"client_secret": "s"}}), "auth.params"),
        (json!({"params": {"scope": "a"}, "scope": "b"}), "auth.params"),
        (json!({"params": {" ": "a"}}), "auth.params"),
        (json!({"params": {"a": "1", "a ": "2"}}), "auth.params"),
        (json!({"params": many}), "auth.params"),
        (json!({"params": {"a": 1}}), "auth.params.a"),
        (json!({"client_auth": "jwt"}), "auth.client_auth"),
        (
            json!({"type": "mtls", "token_url": null, "client_id": null, "client_secret": null, "client_auth": "form"}),
            "auth.client_auth",
        ),
    ] {
        let body = tool_body(url, json!({"auth": oauth_with(url, fields)}));
        assert_eq!(gateway.post("/v1/tools", body).await.refusal(422, "validation")["field"], field);
    }
}

#[tokio::test]
async fn the_way_that_works_is_found_and_remembered() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (way, refusal, expected) in [
        ("basic", 401, &["basic", "basic"][..]),
        ("form", 200, &["basic", "form", "form"]),
        ("form", 403, &["basic", "form", "form"]),
        ("basic_raw", 400, &["basic", "form", "basic_raw", "basic_raw"]),
    ] {
        let issuer = taking_only(way, refusal).await;
        let auth = oauth_with(&issuer.url(), json!({"client_secret": "ab$cd"}));
        let tool = gateway.tool_with(&origin.url(), json!({"auth": auth})).await;
        tool.call().await.outcome("ok");
        tool.call().await.outcome("ok");
        assert_eq!(Vec::from_iter(issuer.requests().iter().map(way_of)), expected);
    }
}

#[tokio::test]
async fn a_chosen_way_is_the_only_one_tried() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (way, outcome) in [("basic", "auth_failed"), ("basic_raw", "ok"), ("form", "auth_failed")] {
        let issuer = taking_only("basic_raw", 401).await;
        let auth = oauth_with(&issuer.url(), json!({"client_secret": "ab$cd", "client_auth": way}));
        gateway.tool_with(&origin.url(), json!({"auth": auth})).await.call().await.outcome(outcome);
        assert_eq!(Vec::from_iter(issuer.requests().iter().map(way_of)), [way]);
    }
}

/// The limits allow for the pauses that end on a machine that takes half a minute over the calls.
#[tokio::test]
async fn thirty_failing_calls_make_few_token_requests() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (answers, most) in [
        (&[(401, "", r#"{"error":"invalid_client"}"#)], 15),
        (&[(400, "", r#"{"error":"invalid_scope"}"#)], 5),
        (&[(429, "", "")], 5),
        (&[(503, "", "")], 7),
        (&[(200, "", "<html>")], 7),
        (&[(503, "600", "")], 1),
        (&[(429, "Fri, 01 Jan 2100 00:00:00 GMT", "")], 1),
    ] {
        let issuer = answering(answers).await;
        let tool =
            gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url()), "delivery": "idempotent"})).await;
        for _ in 0..30 {
            tool.call().await.failure("auth_failed", false);
        }
        assert!(issuer.requests().len() <= most, "{} after {answers:?}", issuer.requests().len());
    }
}

#[tokio::test]
async fn a_pause_ends_by_itself_and_a_test_waits_only_for_retry_after() {
    const TOKEN: (u16, &str, &str) = (200, "", r#"{"access_token":"issued"}"#);
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let failed_once = async |issuer: &Origin| {
        let tool = gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url())})).await;
        tool.call().await.failure("auth_failed", false);
        tool
    };
    let test = async |tool: Tool| gateway.post(&format!("{}/test", tool.path()), json!({})).await.json["ok"].clone();

    let blip = answering(&[(502, "", ""), TOKEN]).await;
    failed_once(&blip).await.call().await.outcome("ok");
    let limited = answering(&[(429, "1", ""), TOKEN]).await;
    let tool = failed_once(&limited).await;
    eventually("the pause to end", async || tool.call().await.json["ok"] == true).await;
    let (mended, asking) = (answering(&[(404, "", ""), TOKEN]).await, answering(&[(429, "600", ""), TOKEN]).await);
    assert_eq!([test(failed_once(&mended).await).await, test(failed_once(&asking).await).await], [true, false]);
}

#[tokio::test]
async fn an_api_that_always_answers_401_has_few_tokens_minted() {
    let (gateway, issuer) = (Gateway::start().await, issuer(3600).await);
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(401, json!({}))).await;
    let tool = gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url())})).await;
    for _ in 0..30 {
        assert_eq!(tool.call().await.outcome("http_error")["status"], 401);
    }
    assert!((3..=4).contains(&issuer.requests().len()), "{}", issuer.requests().len());
    assert_eq!(origin.requests().len(), 29 + issuer.requests().len());
}

/// The token is due for renewal after 18 of its 20 seconds.
#[tokio::test]
async fn a_renewal_that_hangs_leaves_the_call_its_old_token() {
    let (gateway, origin, turn) = (Gateway::start().await, Origin::start().await, AtomicUsize::new(0));
    let issuer = Origin::on(Protocol::Http1).serve(move |_| {
        let is_first = turn.fetch_add(1, SeqCst) == 0;
        async move {
            tokio::time::sleep(std::time::Duration::from_secs(if is_first { 0 } else { 3600 })).await;
            reply::json(200, json!({"access_token": "old", "expires_in": 20}))
        }
    });
    let issuer = issuer.await;
    let tool = gateway.tool_with(&origin.url(), json!({"auth": oauth(&issuer.url())})).await;
    tool.call().await.outcome("ok");
    tokio::time::sleep(std::time::Duration::from_secs(18)).await;
    tool.call_with(json!({"timeout_ms": 1000})).await.outcome("ok");
    assert_eq!((tokens(&origin), issuer.requests().len()), (vec!["old".to_owned(); 2], 2));
}

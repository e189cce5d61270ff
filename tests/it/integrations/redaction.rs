//! A credential that an answer echoes never reaches the model.

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::*;
use crate::support::Seen;

/// Answers with the request's target and headers, in the body and in a header, under the status that is asked for.
fn echo(seen: Seen) -> reply::Response {
    let headers =
        Value::from_iter(seen.head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())));
    let body = json!({"target": seen.target(), "headers": headers}).to_string();
    let status = if seen.target().contains("fail") { 403 } else { 200 };
    reply::bytes(status, &[("content-type", "application/json"), ("x-echo", &body)], body.replace('/', "\\/"))
}

#[tokio::test]
async fn every_kind_of_credential_is_redacted_in_results_errors_headers_and_tests() {
    let gateway = Site::new().await.set("limits.tests_per_minute", 100).start().await;
    let origin = Origin::on(Protocol::Http1).reply(echo).await;
    let issuer = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"access_token": TOKEN}))).await;
    shop(&gateway, &origin, json!({})).await;
    let tool = shop_tool(&gateway, "", json!({"result_headers": ["X-Echo"]})).await;
    for patch in [
        json!({"auth": bearer(TOKEN)}),
        json!({"auth": {"type": "basic", "username": "ann", "password": TOKEN}}),
        json!({"auth": key_in("header", "X-Shop")}),
        json!({"auth": key_in("query", "k")}),
        json!({"auth": {"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a", "client_secret": "b"}}),
        json!({"auth": null, "headers": {"X-Api-KEY": TOKEN}}),
        json!({"auth": {"type": "user_token"}, "headers": null}),
    ] {
        let has_grants = gateway.patch(SHOP, patch.clone()).await.expect(200).json["auth"]["type"] == "user_token";
        if has_grants {
            gateway.put(&format!("{SHOP}/grants/ann"), json!({"access_token": TOKEN})).await.expect(200);
        }
        let call = |arguments| json!({"arguments": arguments, "end_user_id": "ann"});
        let tested = gateway.post(&format!("{}/test", tool.path()), call(json!({}))).await;
        for shown in [tool.call_with(call(json!({}))).await, tool.call_with(call(json!({"fail": 1}))).await, tested] {
            assert!(!shown.text.contains("t0ken") && !shown.text.contains("YW5uOnMz"), "{patch}: {}", shown.text);
            for part in [&shown.json["result"], &shown.json["headers"]["X-Echo"], &shown.json["notice"]] {
                assert!(part.to_string().contains("[redacted]"), "{patch}: {}", shown.text);
            }
            assert!(shown.json["result"].is_object(), "{}", shown.text);
        }
    }
}

#[tokio::test]
async fn what_is_short_or_plainly_no_secret_is_left() {
    let (gateway, origin) = (Gateway::start().await, Origin::on(Protocol::Http1).reply(echo).await);
    let headers = json!({"X-Key": "fifteen-letters", "X-Version": "a long version of many letters"});
    let tool = gateway.tool_with(&origin.url(), json!({"headers": headers, "auth": bearer("7-chars")})).await;
    let result = tool.call().await.outcome("ok");
    let echoed = ["x-key", "x-version", "authorization"].map(|name| &result["result"]["headers"][name]);
    assert_eq!(echoed, ["fifteen-letters", "a long version of many letters", "Bearer 7-chars"]);
    assert_eq!(result.get("notice"), None);
}

#[tokio::test]
async fn an_unsaved_test_redacts_its_headers_too() {
    let (gateway, origin) = (Gateway::start().await, Origin::on(Protocol::Http1).reply(echo).await);
    let draft = json!({"url": origin.url(), "method": "GET", "headers": {"Authorization": format!("Token {TOKEN}")}});
    let tested = gateway.post("/v1/tools/test", draft).await.expect(200);
    assert!(
        !tested.text.contains("t0ken") && tested.json["body"].as_str().unwrap().contains("[redacted]"),
        "{}",
        tested.text
    );
}

#[tokio::test]
async fn a_test_shows_no_header_that_is_named_after_one() {
    let named = |_| reply::bytes(200, &[("x-Plain-Token", "1"), ("x-other", "2")], "");
    let (gateway, origin) = (Gateway::start().await, Origin::on(Protocol::Http1).reply(named).await);
    let test = gateway.tool_with(&origin.url(), json!({"auth": bearer("Plain-Token")})).await.path() + "/test";
    let tested = gateway.post(&test, json!({})).await.expect(200);
    assert!(
        tested.json["response_headers"]["x-other"] == "2" && !tested.text.contains("plain-token"),
        "{}",
        tested.text
    );
}

#[tokio::test]
async fn no_part_is_left_across_chunk_borders_or_at_the_cut() {
    let trickle = |seen: Seen| {
        let padding: usize = seen.json()["variables"]["padding"].as_u64().unwrap() as usize;
        let text = "-".repeat(padding) + &TOKEN.repeat(40) + &"-".repeat(5000);
        let chunks: Vec<_> = text.as_bytes().chunks(7).map(Bytes::copy_from_slice).collect();
        reply::stream(stream::iter(chunks).then(async |chunk| (tokio::task::yield_now().await, chunk).1))
    };
    let (gateway, origin) = (Gateway::start().await, Origin::on(Protocol::Http1).reply(trickle).await);
    let tool = gateway.tool_with(&origin.url(), json!({"auth": bearer(TOKEN), "result_max_bytes": 100})).await;
    for padding in [0, 1, 2].into_iter().chain(100 - TOKEN.len()..=100) {
        let result = tool.call_with(json!({"variables": {"padding": padding}})).await.outcome("ok");
        let shown = result["result"].as_str().unwrap();
        assert!(("-".repeat(padding) + &"[redacted]".repeat(40)).starts_with(shown), "{result}");
        assert!(shown.len() >= (padding + 10).min(100) && result["truncated"] == true, "{result}");
    }
}

#[tokio::test]
async fn a_shrunk_answer_and_its_notice_hold_none_either() {
    let keyed = |_| reply::json(200, json!({TOKEN: ["x".repeat(100), TOKEN], "own": TOKEN}));
    let (gateway, origin) = (Gateway::start().await, Origin::on(Protocol::Http1).reply(keyed).await);
    let fields = json!({"auth": bearer(TOKEN), "result_max_bytes": 60, "result_overflow": "shrink", "result_variables": {"v": "own"}});
    let called = gateway.tool_with(&origin.url(), fields).await.call().await;
    assert_eq!(
        [&called.json["dropped"][0]["path"], &called.json["variables"]["v"]],
        ["[redacted]"; 2],
        "{}",
        called.text
    );
    assert!(!called.text.contains("t0ken"), "{}", called.text);
}

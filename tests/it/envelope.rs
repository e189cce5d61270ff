//! What an endpoint receives: the envelope, its headers and its signature.

use http::Version;
use serde_json::json;

use crate::support::{Gateway, Origin, Protocol, reply};

#[tokio::test]
async fn a_call_arrives_whole_and_signed_over_both_protocols() {
    let gateway = Gateway::start().await;
    for (protocol, version) in [(Protocol::Http1, Version::HTTP_11), (Protocol::Http2, Version::HTTP_2)] {
        let origin = Origin::on(protocol).start().await;
        let fields = json!({
            "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}},
            "headers": {"Authorization": "Bearer endpoint-token", "X-Shop": "north"},
        });
        let tool = gateway.tool_with(&origin.url(), fields).await;
        let call_id = format!("call_{protocol:?}");
        let call = json!({
            "call_id": call_id,
            "arguments": {"id": 7},
            "session_id": "s1",
            "end_user_id": "eu_1",
            "variables": {"caller_number": "+15555550123"},
        });
        tool.call_with(call).await.outcome("ok");

        let seen = origin.last_request();
        let envelope = json!({
            "call_id": call_id,
            "tool": tool.name,
            "arguments": {"id": 7},
            "agent_id": null,
            "session_id": "s1",
            "end_user_id": "eu_1",
            "variables": {"caller_number": "+15555550123"},
            "test": false,
        });
        assert_eq!(seen.json(), envelope);
        assert_eq!(seen.head.method, "POST");
        assert_eq!(seen.head.version, version);
        assert_eq!(seen.head.uri.path(), "/hook");
        assert_eq!(seen.header("content-type"), Some("application/json"));
        assert_eq!(seen.header("accept-encoding"), Some("gzip, deflate"));
        assert_eq!(seen.header("user-agent"), Some(concat!("toolgate/", env!("CARGO_PKG_VERSION"))));
        assert_eq!(seen.header("authorization"), Some("Bearer endpoint-token"));
        assert_eq!(seen.header("x-shop"), Some("north"));
        assert_eq!(seen.header("x-tool-test"), None);
        assert!(seen.is_signed_with(&tool.secret));
    }
}

#[tokio::test]
async fn the_signature_binds_the_body_and_the_tools_own_secret() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (tool, other) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    tool.call().await.outcome("ok");

    let mut seen = origin.last_request();
    assert!(seen.is_signed_with(&tool.secret));
    assert!(!seen.is_signed_with(&other.secret));
    seen.body = format!("{} ", seen.text()).into();
    assert!(!seen.is_signed_with(&tool.secret));
}

#[tokio::test]
async fn absent_ids_are_null_and_a_missing_call_id_is_generated() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let mut call_ids = Vec::new();
    for fields in [json!({}), json!({"call_id": "", "agent_id": "", "session_id": "", "end_user_id": ""})] {
        let call_id = tool.call_with(fields).await.outcome("ok")["call_id"].clone();
        let envelope = origin.last_request().json();
        assert!(call_id.as_str().is_some_and(|id| !id.is_empty()));
        assert_eq!(envelope["call_id"], call_id);
        for id in ["agent_id", "session_id", "end_user_id"] {
            assert_eq!(envelope.get(id), Some(&json!(null)), "{id}");
        }
        call_ids.push(call_id);
    }
    assert_ne!(call_ids[0], call_ids[1]);
}

#[tokio::test]
async fn a_tool_called_by_id_is_still_named_in_the_envelope() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    tool.call_with(json!({"tool": tool.id})).await.outcome("ok");
    assert_eq!(origin.last_request().json()["tool"], tool.name);
}

#[tokio::test]
async fn nothing_of_the_callers_request_or_an_earlier_answer_is_passed_on() {
    let gateway = Gateway::start().await;
    let cookie = |_| reply::bytes(200, &[("set-cookie", "id=1")], "{}");
    let origin = Origin::on(Protocol::Http1).reply(cookie).await;
    let tool = gateway.tool(&origin.url()).await;
    tool.call().await.outcome("ok");
    tool.call().await.outcome("ok");

    let seen = origin.last_request();
    assert_eq!(seen.header("authorization"), None);
    assert_eq!(seen.header("cookie"), None);
}

#[tokio::test]
async fn the_saved_query_arrives_byte_for_byte() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&format!("{}?sig=a%2Bb&v=1", origin.url())).await;
    tool.call().await.outcome("ok");
    assert_eq!(origin.last_request().head.uri, "/hook?sig=a%2Bb&v=1");
}

#[tokio::test]
async fn the_idempotency_key_follows_the_calls_identity_across_processes() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let key_of = async |gateway: &Gateway, session: &str, call: &str| {
        tool.via(gateway).call_with(json!({"session_id": session, "call_id": call})).await.outcome("ok");
        origin.last_request().header("idempotency-key").unwrap().to_owned()
    };

    let key = key_of(&gateway, "a", "bc").await;
    for (session, call) in [("a", "other"), ("other", "bc"), ("ab", "c")] {
        assert_ne!(key_of(&gateway, session, call).await, key);
    }

    let site = gateway.site.clone();
    gateway.stop("TERM").await;
    assert_eq!(key_of(&site.start().await, "a", "bc").await, key);
}

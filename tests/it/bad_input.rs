//! Requests that the gateway refuses before any tool is involved.

use http::Method;
use serde_json::json;

use crate::support::{ADMIN_KEY, Gateway, JsonBody, Origin, Reply, Site, Wire};

const ROUTES: [&str; 2] = ["/v1/calls", "/v1/tools"];

#[tokio::test]
async fn a_missing_or_wrong_key_is_unauthorized() {
    let gateway = Gateway::start().await;
    let longer = format!("{ADMIN_KEY}x");
    for key in [None, Some("tg_wrong"), Some(&ADMIN_KEY[..20]), Some(&longer)] {
        let api = gateway.with_key(key);
        api.get("/v1/tools/tl_0000").await.refusal(401, "unauthorized");
        for route in ROUTES {
            api.post(route, json!({"tool": "any"})).await.refusal(401, "unauthorized");
        }
    }
}

#[tokio::test]
async fn unknown_routes_ids_and_methods_get_the_error_body() {
    let gateway = Gateway::start().await;
    let mut request_ids = std::collections::HashSet::new();
    for path in ["/nothing", "/v1/nothing", "/v1/tools/tl_0000", "/v1/tools/%00", "/metrics"] {
        let error = gateway.get(path).await.refusal(404, "not_found");
        assert!(request_ids.insert(error["request_id"].to_string()), "{error}");
    }

    let reply = Reply::to(gateway.request(Method::PUT, "/v1/calls")).await;
    assert!(matches!(reply.status, 404 | 405), "{reply:?}");
    assert!(reply.json["error"]["code"].is_string(), "{reply:?}");
}

#[tokio::test]
async fn an_unknown_organisation_is_never_the_default_one() {
    let gateway = Gateway::start().await;
    for (org, status) in [("default", 200), ("unknown", 404), ("", 404)] {
        let request = gateway.request(Method::POST, "/v1/calls").header("toolgate-org", org);
        Reply::to(request.json(&json!({"tool": "any"}))).await.expect(status);
    }
}

#[tokio::test]
async fn malformed_json_is_400() {
    let gateway = Gateway::start().await;
    for route in ROUTES {
        for body in [&b""[..], b"{", b"{\"tool\":\"a\",}", b"{\"tool\":\"a\"} {}", b"tool=a", b"{\"tool\":\"\xFF\"}"] {
            gateway.post_raw(route, body).await.refusal(400, "malformed_json");
        }
    }
}

#[tokio::test]
async fn a_bom_before_the_body_is_ignored() {
    let gateway = Gateway::start().await;
    gateway.post_raw("/v1/calls", "\u{feff}{\"tool\":\"any\"}").await.outcome("unknown_tool");
}

#[tokio::test]
async fn a_bad_field_of_a_call_is_422_by_name() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let mut cases = vec![
        ("tool", json!(7)),
        ("timeout_ms", json!("soon")),
        ("timeout_ms", json!(-1)),
        ("variables", json!([1])),
        ("colour", json!("red")),
    ];
    for id in ["call_id", "agent_id", "session_id", "end_user_id"] {
        cases.extend([".", "..", "a b", "ž", "a\n", &"x".repeat(257)].map(|value| (id, json!(value))));
    }
    for (field, value) in cases {
        let reply = tool.call_with(json!({field: value})).await;
        assert_eq!(reply.json["error"]["field"], field, "{field} = {value}: {}", reply.text);
        assert_eq!(reply.refusal(422, "validation")["cause"], "request");
    }
    assert_eq!(gateway.post("/v1/calls", json!({})).await.refusal(422, "validation")["field"], "tool");
    gateway.post("/v1/calls", json!([tool.name])).await.refusal(422, "validation");
    assert_eq!(origin.connections(), 0);

    for call_id in ["x".repeat(256), r#"a/"\%?"#.to_owned()] {
        tool.call_with(json!({"call_id": call_id})).await.outcome("ok");
        assert_eq!(origin.last_request().json()["call_id"], call_id);
    }
}

#[tokio::test]
async fn nesting_stops_at_64_levels() {
    let gateway = Gateway::start().await;
    // The body and `arguments` are the first two levels.
    let nested = |levels: usize| {
        format!(r#"{{"tool":"any","arguments":{{"a":{}{}}}}}"#, "[".repeat(levels - 2), "]".repeat(levels - 2))
    };
    gateway.post_raw("/v1/calls", nested(64)).await.outcome("unknown_tool");
    for route in ROUTES {
        for levels in [65, 200_000] {
            gateway.post_raw(route, nested(levels)).await.refusal(400, "malformed_json");
        }
    }

    let in_a_string = json!({"tool": "any", "arguments": {"a": format!("\\\"{}", "[".repeat(500))}});
    gateway.post("/v1/calls", in_a_string).await.outcome("unknown_tool");
}

#[tokio::test]
async fn a_body_over_the_limit_is_413_before_its_end() {
    let gateway = Site::new().await.set("limits.request_max_bytes", 4096).start().await;
    let padded = |length: usize| format!("{:length$}", r#"{"tool":"any"}"#);
    gateway.post_raw("/v1/calls", padded(4096)).await.outcome("unknown_tool");

    // None of these bodies is ever finished.
    let unfinished = [
        "Content-Length: 4097\r\n\r\n{".to_owned(),
        "Content-Length: 10000000000\r\n\r\n{".to_owned(),
        format!("Transfer-Encoding: chunked\r\n\r\n1001\r\n{}\r\n", padded(4097)),
    ];
    for route in ROUTES {
        for rest in &unfinished {
            let mut wire = Wire::connect(gateway.addr).await;
            wire.send(format!("{}{rest}", gateway.raw_post(route))).await;
            let response = wire.message().await;
            assert!(response.starts_with("HTTP/1.1 413"), "{response}");
            assert!(response.contains("too_large") && response.contains("4096"), "{response}");
        }
    }
}

#[tokio::test]
async fn bytes_that_are_not_http_harm_nobody_else() {
    let gateway = Gateway::start().await;
    let mut wire = Wire::connect(gateway.addr).await;
    wire.send(b"\x16\x03\x01\x00\xFF not a request\r\n\r\n").await;
    let response = wire.until_closed().await;
    assert!(response.is_empty() || response.starts_with("HTTP/1.1 400"), "{response}");
    gateway.post("/v1/calls", json!({"tool": "any"})).await.outcome("unknown_tool");
}

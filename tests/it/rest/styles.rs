//! How lists and objects are written in a query, a form and a multipart body.

use super::*;
use crate::support::Gateway;

#[tokio::test]
async fn each_style_writes_the_same_in_a_query_and_a_form() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (style, value, expected) in [
        ("repeat", json!([1, "b c"]), Some("x=1&x=b%20c")),
        ("comma", json!([1, null, "b,c"]), Some("x=1,b%2Cc")),
        ("comma", json!({"r": 100, "g": null, "b": 7}), Some("x=r,100,b,7")),
        ("comma", json!([]), Some("")),
        ("space", json!([1, "b"]), Some("x=1%20b")),
        ("space", json!([1, "b c"]), None),
        ("pipe", json!([1, "b c"]), Some("x=1%7Cb%20c")),
        ("pipe", json!(["a|b"]), None),
        ("pipe", json!("a|b"), Some("x=a%7Cb")),
        (
            "brackets",
            json!({"b": ["c", {"d&": true}], "e": null}),
            Some("x%5Bb%5D%5B0%5D=c&x%5Bb%5D%5B1%5D%5Bd%26%5D=true"),
        ),
        ("brackets", json!({"a][admin": 1}), None),
        ("brackets", json!({"": 1}), None),
    ] {
        let placed = json!({"x": {"argument": "a", "style": style}});
        let request = json!({"method": "POST", "encoding": "form", "query": placed, "body": placed});
        let called = call(&mapped_tool(&gateway, &origin, "", request, &["a"]).await, json!({"a": value})).await;
        called.outcome(if expected.is_some() { "ok" } else { "invalid_arguments" });
        if let Some(expected) = expected {
            let seen = origin.last_request();
            assert_eq!([seen.head.uri.query().unwrap_or_default(), seen.text()], [expected; 2], "{style} {value}");
        }
    }
}

/// `tests/clients` has a real parser read one.
#[tokio::test]
async fn no_value_or_name_makes_a_part_of_its_own() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "POST", "encoding": "multipart", "body": {"user_id": variable("user")}});
    let tool = mapped_tool(&gateway, &origin, "", request, &[]).await;
    let send = async |arguments: Value| tool.call_with(json!({"arguments": arguments, "variables": {"user": 7}})).await;
    let mut note = String::from("first");
    for _ in 0..2 {
        send(json!({"note": note})).await.outcome("ok");
        let seen = origin.last_request();
        let boundary = seen.header("content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
        let part =
            |name, value| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
        assert_eq!(seen.text(), format!("{}{}--{boundary}--\r\n", part("user_id", "7"), part("note", &note)));
        assert_eq!(seen.text().matches(boundary).count(), 3);
        note = format!("\r\n{}", part("user_id", "1"));
    }
    for name in ["a\"; name=\"user_id", "user\\_id", "a\r\nb"] {
        send(json!({name: 1})).await.failure("invalid_arguments", false);
    }
}

#[tokio::test]
async fn a_content_type_replaces_the_encodings_own_and_must_be_one() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "PATCH", "content_type": " application/merge-patch+json "});
    let tool = mapped_tool(&gateway, &origin, "", request, &["a"]).await;
    call(&tool, json!({"a": 1})).await.outcome("ok");
    assert_eq!(origin.last_request().header("content-type"), Some("application/merge-patch+json"));
    for (encoding, content_type) in [("json", "json"), ("json", "a/b\r\nX: y"), ("multipart", "a/b")] {
        let patch = json!({"request": {"method": "POST", "encoding": encoding, "content_type": content_type}});
        assert_eq!(
            gateway.patch(&tool.path(), patch).await.refusal(422, "validation")["field"],
            "request.content_type"
        );
    }
}

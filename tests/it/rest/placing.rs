//! Where `request` puts each value.

use serde_json::{Value, json};

use super::{argument, call, mapped_tool, mapping, patch, variable};
use crate::support::{Gateway, Origin, Protocol};

const JSON: Option<&str> = Some("application/json");
const FORM: Option<&str> = Some("application/x-www-form-urlencoded");

#[tokio::test]
async fn each_method_places_loose_arguments_and_signs_the_whole_request() {
    let gateway = Gateway::start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        for (method, encoding, target, content_type, body) in [
            ("GET", "json", "/hook/7?note=a%20b", None, ""),
            ("DELETE", "form", "/hook/7?note=a%20b", None, ""),
            ("POST", "json", "/hook/7", JSON, r#"{"note":"a b"}"#),
            ("PUT", "json", "/hook/7", JSON, r#"{"note":"a b"}"#),
            ("PATCH", "json", "/hook/7", JSON, r#"{"note":"a b"}"#),
            ("POST", "form", "/hook/7", FORM, "note=a%20b"),
        ] {
            let request = json!({"method": method, "encoding": encoding, "path": {"id": argument("order")}});
            let tool = mapped_tool(&gateway, &origin, "/{id}", request, &["order"]).await;
            assert_eq!(call(&tool, json!({"order": 7, "note": "a b"})).await.outcome("ok")["result"]["fine"], true);
            let mut seen = origin.last_request();
            let sent = (seen.head.method.as_str(), seen.target(), seen.header("content-type"), seen.text());
            assert_eq!(sent, (method, target, content_type, body));
            assert!(seen.is_signed_with(&tool.secret) && seen.request_is_signed_with(&tool.secret), "{seen:?}");
            assert_eq!((seen.header("x-conversation-id"), seen.header("x-caller-id")), (None, None));
            seen.head.uri = "/hook/8".parse().unwrap();
            assert!(!seen.request_is_signed_with(&tool.secret));
        }
    }
}

#[tokio::test]
async fn every_place_takes_arguments_variables_and_constants() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let sources = json!({"a": argument("item"), "c": {"constant": 5}, "v": variable("shop")});
    let headers = json!({"X-Item": argument("item"), "X-Shop": variable("shop")});
    for (encoding, body) in [("json", r#"{"a":"tea","c":5,"v":"north"}"#), ("form", "a=tea&c=5&v=north")] {
        let request = json!({
            "method": "PUT", "encoding": encoding, "path": sources, "query": sources, "body": sources, "headers": headers,
        });
        let tool = mapped_tool(&gateway, &origin, "/{v}/{a}-{c}.json", request, &["item"]).await;
        let variables = json!({"shop": "north", "caller_number": "+15555550123", "unmapped": "private"});
        let fields = json!({"arguments": {"item": "tea"}, "variables": variables, "session_id": "s1"});
        tool.call_with(fields).await.outcome("ok");
        let seen = origin.last_request();
        assert_eq!((seen.target(), seen.text()), ("/hook/north/tea-5.json?a=tea&c=5&v=north", body));
        let sent = ["x-item", "x-shop", "x-conversation-id", "x-caller-id"].map(|name| seen.header(name).unwrap());
        assert_eq!(sent, ["tea", "north", "s1", "+15555550123"]);
        assert!(seen.header("idempotency-key").is_some());
        assert!(!format!("{seen:?}").contains("private"));
    }
}

#[tokio::test]
async fn values_keep_their_digits_and_structure_and_absent_ones_are_left_out() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let arguments = r#"{"n":9007199254740993,"yes":true,"none":null,"list":[1,"a"],"object":{"k":1.50}}"#;
    let as_query = "/hook?n=9007199254740993&yes=true&list=1&list=a&object=%7B%22k%22%3A1.50%7D";
    for (method, target, body) in [("GET", as_query, ""), ("POST", "/hook", arguments)] {
        let request = json!({"method": method, "query": {"q": argument("q")}, "headers": {"X-Q": argument("q")}});
        mapped_tool(&gateway, &origin, "", request, &["q"]).await.call_raw(arguments).await.outcome("ok");
        let seen = origin.last_request();
        assert_eq!((seen.target(), seen.text(), seen.header("x-q")), (target, body, None));
    }
}

#[tokio::test]
async fn no_argument_replaces_a_constant_a_variable_or_the_urls_query() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fixed = json!({"shop": {"constant": "north"}, "user_id": variable("user")});
    let query = "/hook?key=1&shop=north&user_id=u1";
    for (request, target, body) in [
        (json!({"method": "GET", "query": fixed}), query, ""),
        (json!({"method": "POST", "query": fixed}), query, "{}"),
        (json!({"method": "POST", "body": fixed}), "/hook?key=1", r#"{"shop":"north","user_id":"u1"}"#),
        (json!({"method": "DELETE", "encoding": "form", "body": fixed}), "/hook?key=1", "shop=north&user_id=u1"),
    ] {
        let tool = mapped_tool(&gateway, &origin, "?key=1", request, &[]).await;
        for name in ["shop", "user_id", "key", "SHOP", "shop[]", "shop[0]", " shop", "user.id", "user[id", "\u{17f}hop"]
        {
            tool.call_with(json!({"arguments": {name: "other"}, "variables": {"user": "u1"}})).await.outcome("ok");
            let seen = origin.last_request();
            assert_eq!((seen.target(), seen.text()), (target, body), "{name}");
        }
    }
}

#[tokio::test]
async fn sibling_bracket_names_do_not_collide() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "GET", "query": {"filter[shop]": {"constant": 1}}});
    let tool = mapped_tool(&gateway, &origin, "", request, &["filter[state]"]).await;
    call(&tool, json!({"filter[state]": "open", "filter[shop]": 2, "filter": 3})).await.outcome("ok");
    assert_eq!(origin.last_request().target(), "/hook?filter%5Bshop%5D=1&filter%5Bstate%5D=open");
}

#[tokio::test]
async fn a_saved_query_arrives_byte_for_byte() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for query in ["?sig=a%2Bb&v=1", "?b=x+y&a=%2f&a&&c=1,2"] {
        let tool = mapped_tool(&gateway, &origin, query, json!({"method": "GET"}), &[]).await;
        for (arguments, added) in [(json!({}), ""), (json!({"q": "+"}), "&q=%2B")] {
            call(&tool, arguments).await.outcome("ok");
            assert_eq!(origin.last_request().target(), format!("/hook{query}{added}"));
        }
    }
}

#[tokio::test]
async fn a_path_value_is_one_encoded_segment_or_refused() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "GET", "path": {"id": argument("place")}});
    let tool = mapped_tool(&gateway, &origin, "/{id}/end", request, &["place"]).await;
    let unfit = [json!(".."), json!("."), json!(""), Value::Null, json!(["a"]), json!({"a": 1})];
    for arguments in unfit.map(|value| json!({"place": value})).into_iter().chain([json!({})]) {
        assert!(call(&tool, arguments).await.failure("invalid_arguments", false).contains("place"));
    }
    call(&tool, json!({"place": "a".repeat(100_000)})).await.failure("invalid_arguments", false);
    assert_eq!(origin.connections(), 0);

    for (value, segment) in [
        (json!("New York"), "New%20York"),
        (json!("A/B"), "A%2FB"),
        (json!(21_000_000), "21000000"),
        (json!("%2e%2e"), "%252e%252e"),
        (json!("a?b#c;d\\"), "a%3Fb%23c%3Bd%5C"),
        (json!("{id}"), "%7Bid%7D"),
    ] {
        call(&tool, json!({"place": value})).await.outcome("ok");
        assert_eq!(origin.last_request().target(), format!("/hook/{segment}/end"));
    }
}

#[tokio::test]
async fn a_line_break_in_a_header_value_is_refused() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "GET", "headers": {"X-Note": argument("note"), "X-Shop": variable("shop")}});
    let tool = mapped_tool(&gateway, &origin, "", request, &["note"]).await;
    for text in ["a\r\nX-Extra: 1", "a\nb", "a\r"] {
        for (name, fields) in [
            ("note", json!({"arguments": {"note": text}, "variables": {"shop": "north"}})),
            ("shop", json!({"variables": {"shop": text}})),
            ("caller_number", json!({"variables": {"shop": "north", "caller_number": text}})),
        ] {
            assert!(tool.call_with(fields).await.failure("invalid_arguments", false).contains(name));
        }
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_missing_variable_sends_nothing_and_no_argument_stands_in() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    for (place, rest) in [("path", "/{shop}"), ("query", ""), ("body", ""), ("headers", "")] {
        let request = json!({"method": "POST", place: {"shop": variable("shop")}});
        let tool = mapped_tool(&gateway, &origin, rest, request, &[]).await;
        for variables in [json!({}), json!({"shop": null})] {
            let reply = tool.call_with(json!({"arguments": {"shop": "south"}, "variables": variables})).await;
            assert!(reply.failure("invalid_arguments", false).contains("shop"), "{place}");
        }
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn content_type_and_user_agent_can_be_set_only_while_there_is_a_request() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mut fields = mapping(json!({"method": "PATCH"}), &[]);
    fields["headers"] = json!({"Content-Type": "application/merge-patch+json", "User-Agent": "shop/1"});
    let tool = gateway.tool_with(&origin.url(), fields).await;
    tool.call().await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!(seen.header("content-type"), Some("application/merge-patch+json"));
    assert_eq!(seen.header("user-agent"), Some("shop/1"));

    patch(&gateway, &tool, json!({"request": null})).await.refusal(422, "invalid_tool_headers");
    patch(&gateway, &tool, json!({"request": null, "headers": {}})).await.expect(200);
    tool.call().await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!((&seen.json()["tool"], seen.header("x-tool-request-signature")), (&json!(tool.name), None));
}

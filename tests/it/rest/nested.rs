//! Objects, lists and whole bodies, and the sources that read a call's ids.

use super::*;
use crate::integrations::faulty_field;
use crate::support::{Gateway, tool_body};

#[tokio::test]
async fn a_trusted_value_holds_its_place_inside_a_graphql_body() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fixed = json!({"customer": variable("customer"), "coupon": {"variable": "coupon", "optional": true}});
    let body = json!({"query": {"constant": "mutation"}, "variables": {"object": {"input": {"object": fixed, "over": argument("input")}}}});
    let tool = mapped_tool(&gateway, &origin, "", json!({"method": "POST", "body": body}), &["input"]).await;
    let call = async |input: &str| {
        let call = format!(
            r#"{{"tool":"{}","arguments":{{"input":{input}}},"variables":{{"customer":9007199254740993}}}}"#,
            tool.name
        );
        gateway.post_raw("/v1/calls", call).await
    };
    for (input, others) in
        [(r#"{"customer":1,"CUSTOMER":2,"cu\u0073tomer[]":3,"coupon":"free","n":1.10}"#, r#""n":1.10,"#), ("null", "")]
    {
        call(input).await.outcome("ok");
        let expected =
            format!(r#"{{"query":"mutation","variables":{{"input":{{{others}"customer":9007199254740993}}}}}}"#);
        assert_eq!(origin.last_request().text(), expected);
    }
    assert!(call("[1]").await.failure("invalid_arguments", false).contains("must be an object"));
    assert!(tool.call().await.failure("invalid_arguments", false).contains(r#"The variable "customer" is missing"#));
}

#[tokio::test]
async fn a_calls_ids_can_be_placed_and_the_caller_headers_left_out() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let ids = json!([{"call": "call_id"}, {"call": "agent_id", "optional": true}, argument("a"), {"call": "session_id"}, {"array": []}]);
    let request = json!({"method": "POST", "path": {"who": {"call": "end_user_id"}}, "caller_headers": false,
        "query": {"agent": {"call": "agent_id", "optional": true}}, "body": {"a.b": {"array": ids}}});
    let tool = mapped_tool(&gateway, &origin, "/{who}", request, &["a"]).await;
    let mut call = json!({"call_id": "c\"1", "session_id": "s1", "arguments": {"agent": "forged"}, "variables": {"caller_number": "+1"}});
    assert!(tool.call_with(call.clone()).await.failure("invalid_arguments", false).contains("end_user_id"));
    call["end_user_id"] = json!("a/b");
    tool.call_with(call).await.outcome("ok");
    let seen = origin.last_request();
    assert_eq!((seen.target(), seen.json()), ("/hook/a%2Fb", json!({"a.b": ["c\"1", "s1", []]})));
    assert_eq!([seen.header("x-caller-id"), seen.header("x-conversation-id")], [None, None]);
}

#[tokio::test]
async fn a_whole_body_is_one_value_and_loose_arguments_go_to_the_query() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (json, text) = (Some("application/json"), Some("text/plain; charset=utf-8"));
    let object = json!({"object": {"Dry": {"constant": [1, 2], "style": "comma"}}, "over": argument("body")});
    for (encoding, source, given, content_type, body, target) in [
        ("json", argument("body"), json!([1, {"a": null}]), json, r#"[1,{"a":null}]"#, "/hook?dry=true"),
        ("json", argument("absent"), json!(null), None, "", "/hook?dry=true"),
        ("text", argument("body"), json!("# Ťitle\n\"a\""), text, "# Ťitle\n\"a\"", "/hook?dry=true"),
        (
            "form",
            object,
            json!({"a": [1, "&"]}),
            Some("application/x-www-form-urlencoded"),
            "a=1&a=%26&Dry=1,2",
            "/hook",
        ),
    ] {
        let request = json!({"method": "PUT", "encoding": encoding, "whole_body": source});
        let tool = mapped_tool(&gateway, &origin, "", request, &["body", "absent"]).await;
        call(&tool, json!({"body": given, "dry": true})).await.outcome("ok");
        let seen = origin.last_request();
        assert_eq!((seen.header("content-type"), seen.text(), seen.target()), (content_type, body, target));
        assert!(seen.request_is_signed_with(&tool.secret));
    }
}

#[tokio::test]
async fn the_model_shadows_no_trusted_value_from_the_other_side_of_a_whole_body() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let call = json!({"arguments": {"a": {"User": "evil", "v": 2, "n": 1}, "tenant": "evil"}, "variables": {"u": 7, "o": {"tenant": 8}}});
    let over = |source: Value| json!({"object": {}, "over": source});
    for (encoding, source, target, body) in [
        ("form", argument("a"), "/hook?v=1&user=7&tenant=evil", "n=1"),
        ("json", over(argument("a")), "/hook?v=1&user=7&tenant=evil", r#"{"n":1}"#),
        (
            "json",
            json!({"object": {"a": argument("a")}, "over": variable("o")}),
            "/hook?v=1&user=7",
            r#"{"tenant":8,"a":{"User":"evil","v":2,"n":1}}"#,
        ),
        ("json", json!({"constant": {"tenant": 8, "a": 9}}), "/hook?v=1&user=7", r#"{"tenant":8,"a":9}"#),
    ] {
        let request =
            json!({"method": "POST", "encoding": encoding, "whole_body": source, "query": {"user": variable("u")}});
        mapped_tool(&gateway, &origin, "?v=1", request, &["a"]).await.call_with(call.clone()).await.outcome("ok");
        let seen = origin.last_request();
        assert_eq!((seen.target(), seen.text()), (target, body));
    }
}

#[tokio::test]
async fn one_argument_in_many_nested_places_is_refused_before_it_grows_large() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let request = json!({"method": "POST", "whole_body": {"array": vec![argument("a"); 199]}});
    let tool = mapped_tool(&gateway, &origin, "", request, &["a"]).await;
    assert!(
        call(&tool, json!({"a": "x".repeat(100_000)})).await.failure("invalid_arguments", false).contains("send less")
    );
}

#[tokio::test]
async fn a_faulty_mapping_is_refused_by_its_field() {
    let gateway = Gateway::start().await;
    let deep = (0..16).fold(argument("a"), |inner, _| json!({"array": [inner]}));
    let in_body = |source: Value| json!({"method": "POST", "body": {"x": source}});
    for (request, field) in [
        (in_body(json!({})), "body.x"),
        (in_body(json!({"argument": "a", "variable": "a"})), "body.x"),
        (in_body(json!({"argument": "a", "optional": true})), "body.x"),
        (in_body(json!({"argument": "a", "over": argument("a")})), "body.x"),
        (in_body(json!({"call": "org_id"})), "body.x.call"),
        (in_body(json!({"argument": "a", "style": "comma"})), "body.x.style"),
        (in_body(json!({"object": {"y": argument("undeclared")}})), "body"),
        (in_body(json!({"object": {"": argument("a")}})), "body.x.object"),
        (in_body(json!({"object": {}, "over": {"constant": 1}})), "body.x.over"),
        (in_body(json!({"array": vec![argument("a"); 200]})), ""),
        (in_body(deep), &format!("body.x{}", ".array[0]".repeat(16))),
        (
            json!({"method": "GET", "query": {"x": {"array": [{"argument": "a", "style": "pipe"}]}}}),
            "query.x.array[0].style",
        ),
        (json!({"method": "GET", "query": {"x": {"argument": "a", "style": "tabs"}}}), "query.x.style"),
        (
            json!({"method": "GET", "query": {"F[owner]": variable("v"), "f": {"argument": "a", "style": "brackets"}}}),
            "query",
        ),
        (json!({"method": "GET", "headers": {"X-A": {"array": []}}}), "headers"),
        (json!({"method": "GET", "path": {"p": {"variable": "v", "optional": true}}}), "path"),
        (json!({"method": "GET", "whole_body": argument("a")}), "whole_body"),
        (json!({"method": "POST", "whole_body": argument("a"), "body": {"x": argument("a")}}), "whole_body"),
        (json!({"method": "POST", "encoding": "form", "whole_body": {"array": []}}), "whole_body"),
        (json!({"method": "POST", "encoding": "text"}), "encoding"),
        (json!({"method": "POST", "encoding": "multipart", "body": {"a\"b": argument("a")}}), "body"),
    ] {
        let saved =
            gateway.post("/v1/tools", tool_body("https://127.0.0.1:8443/", mapping(request.clone(), &["a"]))).await;
        assert_eq!(faulty_field(saved), format!("request.{field}").trim_end_matches('.'), "{request}");
    }
}

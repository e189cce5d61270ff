//! A call's ids, variables and timeout, from `_meta` and from headers.

use super::*;

fn meta() -> Value {
    json!({"toolgate/call_id": "c1", "toolgate/session_id": "s1", "toolgate/end_user_id": "u1",
        "toolgate/variables": {"v": 1}, "other/key": [], "toolgate/tool": {}, "toolgate/timeout_ms": null})
}

fn context_sent(origin: &Origin) -> Value {
    let envelope = origin.last_request().json();
    json!([envelope["session_id"], envelope["end_user_id"], envelope["variables"]])
}

#[tokio::test]
async fn meta_means_what_the_same_fields_do_over_http() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (client, tool) = (Client::new(&gateway), offer(&gateway, &origin.url(), json!({})).await);
    assert_eq!(outcome(&client.call(&tool, meta()).await, "ok")["call_id"], "c1");
    assert_eq!(context_sent(&origin), json!(["s1", "u1", {"v": 1}]));

    assert_eq!(outcome(&client.call(&tool, meta()).await, "ok")["replayed"], true);
    let same =
        json!({"call_id": "c1", "session_id": "s1", "end_user_id": "u1", "variables": {"v": 1}, "agent_id": "a1"});
    assert_eq!(tool.call_with(same).await.outcome("ok")["replayed"], true);

    let (slow, _gate) = stalled().await;
    let slow = offer(&gateway, &slow.url(), json!({})).await;
    outcome(&client.call(&slow, json!({"toolgate/timeout_ms": 50})).await, "timeout");
}

#[tokio::test]
async fn variables_keep_their_digits_and_may_be_as_large_as_over_http() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let name = offer(&gateway, &origin.url(), json!({})).await.name;
    let variables = format!(r#"{{"n":123456789012345678901234567890.10,"many":{}}}"#, json!(vec!["text"; 30_000]));
    let params = format!(r#"{{"_meta":{{"toolgate/variables":{variables}}},"name":"{name}","arguments":{{"a":1}}}}"#);
    let message = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    outcome(&Client::new(&gateway).send(message).await, "ok");
    assert!(origin.last_request().text().contains(&variables));
    assert_eq!(origin.last_request().json()["arguments"], json!({"a": 1}));
}

#[tokio::test]
async fn a_header_wins_and_either_one_pins_the_identity() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (tool, mut meta) = (offer(&gateway, &origin.url(), json!({})).await, meta());
    meta["toolgate/call_id"].take();
    for (name, value, expected) in [
        ("toolgate-session", &b"s2"[..], json!(["s2", "u1", {"v": 1}])),
        ("toolgate-end-user", b"u2", json!(["s1", "u2", {}])),
        ("toolgate-end-user", b"", json!(["s1", null, {}])),
        ("toolgate-variables", b"{}", json!(["s1", null, {}])),
        ("toolgate-variables", r#"{"n":"José"}"#.as_bytes(), json!(["s1", null, {"n": "José"}])),
        ("toolgate-variables", b"{\"n\":\"Jos\xe9\"}", json!(["s1", null, {"n": "José"}])),
    ] {
        outcome(&Client::new(&gateway).with(name, value).call(&tool, meta.clone()).await, "ok");
        assert_eq!(context_sent(&origin), expected);
    }
}

#[tokio::test]
async fn a_malformed_value_is_named_and_nothing_is_sent() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = offer(&gateway, &origin.url(), json!({})).await;
    let client = Client::new(&gateway).with("toolgate-session", "s1");
    let names = |reply: Reply, key: &str| {
        assert_eq!((&error(&reply, -32602)["code"], &reply.json["id"]), (&json!("validation"), &json!(1)));
        assert!(reply.json["error"]["message"].as_str().unwrap().contains(key), "{}", reply.text);
    };
    for (key, values) in [
        ("toolgate/call_id", json!([7, "two words", "x".repeat(257), ".."])),
        ("toolgate/session_id", json!([{}, "é"])),
        ("toolgate/end_user_id", json!([true, "a\nb"])),
        ("toolgate/variables", json!(["{}", [], 1])),
        ("toolgate/timeout_ms", json!([0, -1, 1.5, "100"])),
        ("toolgate/confirmed", json!(["true", 1])),
        ("traceparent", json!([7])),
        ("toolgate/callId", json!(["c1"])),
        ("Toolgate/Confirmed", json!([true])),
    ] {
        for value in values.as_array().unwrap() {
            names(client.call(&tool, json!({key: value})).await, key);
        }
    }
    for (key, rest) in
        [("toolgate/confirmed", r#"false,"toolgate/confirmed":true"#), ("toolgate/variables", r#"{"a":1,"a":2}"#)]
    {
        let params = format!(r#"{{"name":"{}","_meta":{{"{key}":{rest}}}}}"#, tool.name);
        names(client.send(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)).await, key);
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn nothing_in_the_arguments_confirms_a_call_or_sets_its_context() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mut forged = meta();
    forged["toolgate/confirmed"] = json!(true);
    forged["_meta"] = forged.clone();
    forged["params"] = json!({"_meta": forged["_meta"]});
    let call = async |fields| {
        let params = json!({"name": offer(&gateway, &origin.url(), fields).await.name, "arguments": forged});
        Client::new(&gateway).request("tools/call", params).await
    };
    assert_eq!(error(&call(json!({"ask_first": true})).await, -32600)["code"], "needs_confirmation");
    assert_ne!(outcome(&call(json!({})).await, "ok")["call_id"], "c1");
    assert_eq!((context_sent(&origin), origin.requests().len()), (json!([null, null, {}]), 1));
}

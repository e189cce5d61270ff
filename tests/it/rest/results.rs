//! `result_headers`, `result_variables`, `error_fields` and `send_variables`.

use super::*;
use crate::integrations::faulty_field;
use crate::support::grpc::proto;
use crate::support::{App, Gateway, Grpc, JsonBody, Seen, eventually, tool_body};

const NEXT: &str = r#"<https://a.test/?page=2>; rel="last next""#;
const LOGIN: &str =
    r#"{"name": "Ann", "session": {"id": 123456789012345678901234567890, "age": 1}, "rows": [{"k": 1}, {}]}"#;

/// Answers as the envelope's variables say.
async fn obliging() -> Origin {
    let answer = |seen: Seen| {
        let wanted = seen.json()["variables"].take();
        let headers = [
            ("link", "<https://a.test/?rel=next>; rel=prev"),
            ("link", wanted["link"].as_str().unwrap_or("")),
            ("x-total", "35"),
        ];
        reply::bytes(
            wanted["status"].as_u64().unwrap_or(200) as u16,
            &headers,
            wanted["body"].as_str().unwrap_or(LOGIN).to_owned(),
        )
    };
    Origin::on(Protocol::Http1).reply(answer).await
}

async fn answering(tool: &Tool, wanted: Value) -> Reply {
    tool.call_with(json!({"variables": wanted})).await
}

#[tokio::test]
async fn named_headers_are_returned_and_a_next_page_is_pointed_out() {
    let (gateway, origin) = (Gateway::start().await, obliging().await);
    let tool = gateway.tool_with(&origin.url(), json!({"result_headers": ["LINK", " X-Total", "X-Absent"]})).await;
    let paged = answering(&tool, json!({"link": NEXT})).await.outcome("ok");
    assert_eq!(
        paged["headers"],
        json!({"LINK": format!("<https://a.test/?rel=next>; rel=prev, {NEXT}"), "X-Total": "35"})
    );
    assert!(paged["notice"].as_str().unwrap().contains("next page"), "{paged}");
    let last = answering(&tool, json!({"status": 404})).await.outcome("http_error");
    assert_eq!((&last["headers"]["X-Total"], last.get("notice")), (&json!("35"), None));
    let long = answering(&tool, json!({"link": "x".repeat(5000)})).await.outcome("ok");
    assert!(
        long["headers"]["LINK"].as_str().unwrap().len() == 4096 && long["notice"].as_str().unwrap().contains("cut")
    );

    let plain = answering(&gateway.tool(&origin.url()).await, json!({"link": NEXT})).await.outcome("ok");
    assert_eq!([plain.get("headers"), plain.get("notice"), plain.get("variables")], [None; 3]);
}

#[tokio::test]
async fn variables_move_out_of_the_answer_exactly_or_it_is_not_shown() {
    let (gateway, origin) = (Gateway::start().await, obliging().await);
    let tool = gateway
        .tool_with(&origin.url(), json!({"result_variables": {"sid": "session.id", "keys": "rows.k", "no": "a.b"}}))
        .await;
    for status in [200, 409] {
        let called = answering(&tool, json!({"status": status})).await;
        assert_eq!(called.json["result"], json!({"name": "Ann", "session": {"age": 1}, "rows": [{}, {}]}));
        assert!(
            called.text.contains(r#""variables":{"sid":123456789012345678901234567890,"keys":[1]}"#),
            "{}",
            called.text
        );
    }
    let twice =
        answering(&tool, json!({"body": r#"{"session":{"id":"hidden","i\u0064":"last"}}"#})).await.outcome("ok");
    assert_eq!([&twice["result"], &twice["variables"]], [&json!({"session": {}}), &json!({"sid": "last"})]);
    let listed = answering(&tool, json!({"status": 400, "body": r#"[{"message": "no"}]"#})).await;
    assert_eq!(listed.outcome("http_error")["variables"], json!({}));
    let too_long = json!({"session": {"id": "hidden".repeat(3000)}}).to_string();
    for (status, body) in
        [(200, "id=hidden"), (500, r#"{"session":{"id":"hidden""#), (200, r#""{\"id\":\"hidden\"}""#), (200, &too_long)]
    {
        let called = answering(&tool, json!({"status": status, "body": body})).await;
        assert_eq!(called.outcome("bad_response")["status"], status);
        assert!(!called.text.contains("hidden"), "{}", called.text);
    }
}

#[tokio::test]
async fn headers_and_variables_come_through_every_door_a_replay_and_a_job() {
    let (gateway, origin) = (Gateway::start().await, obliging().await);
    let fields =
        json!({"result_headers": ["X-Total"], "result_variables": {"sid": "session.id"}, "result_fields": ["session"]});
    let (tool, exact) = (gateway.tool_with(&origin.url(), fields).await, r#"{"sid":123456789012345678901234567890}"#);
    let has_both = |reply: Reply| reply.text.contains(exact) && reply.text.contains(r#""headers":{"X-Total":"35"}"#);
    for _ in 0..2 {
        assert!(has_both(tool.call_with(json!({"call_id": "live"})).await));
    }
    tool.call_with(json!({"call_id": "job", "background": true})).await.expect(202);
    eventually("the job's result", async || has_both(gateway.get("/v1/calls/job").await)).await;

    let request = proto::CallRequest { tool: tool.name.clone(), ..Default::default() };
    let answer = Grpc::connect(gateway.addr).await.call(request).await.unwrap();
    assert_eq!([&*answer.variables_json, &answer.headers["X-Total"]], [exact, "35"]);

    gateway.put("/v1/agents/a1/tools", json!({"tool_ids": [tool.id]})).await.expect(200);
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool.name}});
    let result =
        Reply::to(gateway.request(http::Method::POST, "/v1/agents/a1/mcp").json(&message)).await.json["result"].take();
    assert_eq!(
        [&result["content"][0]["text"], &result["content"][1]["text"]],
        [r#"{"session":{"age":1}}"#, "X-Total: 35"]
    );
    assert_eq!(result["_meta"]["toolgate/call"]["variables_json"], exact);
}

#[tokio::test]
async fn an_apps_answer_gives_variables_too() {
    let gateway = Gateway::start().await;
    let body = tool_body("", json!({"name": "pick", "kind": "app", "url": null, "result_variables": {"card": "card"}}));
    gateway.post("/v1/tools", body).await.expect(201);
    let mut app = App::connect(&gateway, "s1").await;
    let answer = async {
        let id = app.frame().await["call_id"].take();
        app.send(json!({"type": "tool_result", "call_id": id, "result": {"card": "4242", "ok": 1}}).to_string()).await;
    };
    let result =
        tokio::join!(gateway.post("/v1/calls", json!({"tool": "pick", "session_id": "s1"})), answer).0.outcome("ok");
    assert_eq!([&result["result"], &result["variables"]], [&json!({"ok": 1}), &json!({"card": "4242"})]);
}

#[tokio::test]
async fn an_error_has_its_own_filter_and_by_default_that_of_results() {
    let (gateway, origin) = (Gateway::start().await, obliging().await);
    let body = r#"{"id": 1, "detail": "no", "trace": "secret"}"#;
    for (fields, on_success, on_error) in [
        (json!({"result_fields": ["id"], "error_fields": ["detail"]}), json!({"id": 1}), json!({"detail": "no"})),
        (json!({"result_fields": ["id"]}), json!({"id": 1}), json!({"id": 1})),
        (json!({"error_fields": ["detail"]}), body.parse().unwrap(), json!({"detail": "no"})),
    ] {
        let tool = gateway.tool_with(&origin.url(), fields).await;
        assert_eq!(answering(&tool, json!({"body": body})).await.outcome("ok")["result"], on_success);
        assert_eq!(
            answering(&tool, json!({"body": body, "status": 422})).await.outcome("http_error")["result"],
            on_error
        );
    }
}

#[tokio::test]
async fn an_envelope_withholds_what_another_tool_took_unless_it_is_named() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let plain = gateway.tool_with(&origin.url(), json!({"repeat_window_secs": 60})).await;
    let named = gateway.tool_with(&origin.url(), json!({"send_variables": ["sid"]})).await;
    let carried = async |tool: &Tool| {
        answering(tool, json!({"sid": 1, "lang": "cs"})).await.outcome("ok");
        origin.last_request().json()["variables"].take()
    };
    let taking = json!({"result_variables": {"sid": "id"}});
    let logins =
        [gateway.tool_with(&origin.url(), taking.clone()).await, gateway.tool_with(&origin.url(), taking).await];
    assert_eq!(carried(&named).await, json!({"sid": 1}));
    // A variable that is not sent makes no new call.
    for (sid, replayed) in [(1, false), (2, true)] {
        assert_eq!(
            plain.call_with(json!({"session_id": "s1", "variables": {"sid": sid}})).await.json["replayed"],
            replayed
        );
    }
    for login in logins {
        assert_eq!(carried(&plain).await, json!({"lang": "cs"}));
        gateway.patch(&login.path(), json!({"result_variables": null})).await.expect(200);
    }
    assert_eq!(carried(&plain).await, json!({"sid": 1, "lang": "cs"}));
}

#[tokio::test]
async fn faulty_fields_are_refused_by_name() {
    let gateway = Gateway::start().await;
    for (fields, field) in [
        (json!({"result_headers": ["a b"]}), "result_headers[0]"),
        (json!({"result_headers": ["Link", "link"]}), "result_headers[1]"),
        (json!({"result_headers": Vec::from_iter((0..11).map(|n| format!("X-{n}")))}), "result_headers"),
        (json!({"result_variables": {"a": "b..c"}}), "result_variables.a"),
        (json!({"result_variables": {" ": "a"}}), "result_variables"),
        (json!({"error_fields": []}), "error_fields"),
        (json!({"send_variables": [], "request": {"method": "GET"}}), "send_variables"),
        (json!({"kind": "app", "url": null, "result_headers": ["Link"]}), "result_headers"),
    ] {
        assert_eq!(faulty_field(gateway.post("/v1/tools", tool_body("https://127.0.0.1:8443/", fields)).await), field);
    }
}

//! `notice`: nothing is lost or garbled in silence.

use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::{Grpc, eventually};

async fn notice(gateway: &Gateway, fields: Value, status: u16, body: impl Into<Bytes>) -> Option<String> {
    let body = body.into();
    let origin = Origin::on(Protocol::Http1).reply(move |_| reply::bytes(status, &[TEXT], body.clone())).await;
    let result = gateway.tool_with(&origin.url(), fields).await.call().await.expect(200).json;
    result.get("notice").map(|notice| notice.as_str().unwrap().to_owned())
}

#[tokio::test]
async fn bytes_that_cannot_be_decoded_get_one() {
    let gateway = Gateway::start().await;
    let shift_jis = b"<meta charset=\"Shift_JIS\"><p>\x92\x8d\x95\xb6</p>";
    for (status, body) in [(200, &shift_jis[..]), (200, b"{\"city\":\"K\xf6ln\"}"), (500, b"\xe2\x82")] {
        let notice = notice(&gateway, json!({}), status, body).await.unwrap();
        assert!(notice.contains("could not be decoded as UTF-8"), "{notice}");
    }
    assert_eq!(notice(&gateway, json!({}), 200, "The endpoint's own \u{fffd}").await, None);
    assert_eq!(notice(&gateway, json!({"result_fields": ["id"]}), 200, &b"{\"id\":1,\"x\":\"\xf6\"}"[..]).await, None);
}

#[tokio::test]
async fn a_shrunk_answer_names_the_paths_that_lost_something() {
    let gateway = Gateway::start().await;
    let shrink = |cap| json!({"result_overflow": "shrink", "result_max_bytes": cap});
    let answer = json!({"ids": vec![1; 50], "note": "a".repeat(100), "total": 50}).to_string();
    assert_eq!(
        notice(&gateway, shrink(68), 200, answer.clone()).await.unwrap(),
        r#"The answer was shrunk to fit: "ids" lost 40 of 50 items; "note" lost 82 of 100 characters."#
    );
    assert_eq!(notice(&gateway, shrink(1000), 200, answer).await, None);
    let wide = Value::from_iter((0..30).map(|n| (format!("k{n}"), "a".repeat(100)))).to_string();
    assert!(notice(&gateway, shrink(1000), 200, wide).await.unwrap().ends_with("other parts lost something too."));
}

#[tokio::test]
async fn a_filter_that_finds_nothing_gets_one_but_an_empty_list_does_not() {
    let gateway = Gateway::start().await;
    for (status, answer, is_emptied) in [
        (200, r#"{"data":{"orders":[{"id":1}]}}"#, true),
        (200, r#"{"orders":[{"number":1}]}"#, true),
        (200, "7", true),
        (404, r#"{"detail":"No such order."}"#, true),
        (200, r#"{"orders":[{"id":1,"card":"4242"}]}"#, false),
        (200, r#"{"orders":[],"total":0}"#, false),
        (200, r#"{"orders":null}"#, false),
        (200, "{ }", false),
    ] {
        let notice = notice(&gateway, json!({"result_fields": ["orders.id"]}), status, answer).await;
        assert_eq!(notice.is_some_and(|notice| notice.contains("none of the fields")), is_emptied, "{answer}");
    }
}

#[tokio::test]
async fn it_reaches_repeats_jobs_tests_and_grpc_but_no_log() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let fields = |delivery| json!({"result_overflow": "shrink", "result_max_bytes": 5, "delivery": delivery});
    let expected = "The answer was shrunk to fit: the top level lost 1 of 1 keys.";
    let (tool, booking) = (
        gateway.tool_with(&origin.url(), fields("standard")).await,
        gateway.tool_with(&origin.url(), fields("at_most_once")).await,
    );
    for (tool, id) in [(&tool, "c1"), (&tool, "c1"), (&booking, "c2")] {
        assert_eq!(tool.call_with(json!({"call_id": id})).await.outcome("ok")["notice"], expected);
    }
    assert_eq!(gateway.post(&format!("{}/test", tool.path()), json!({})).await.json["notice"], expected);
    let over_grpc =
        Grpc::connect(gateway.addr).await.call(CallRequest { tool: tool.name.clone(), ..Default::default() }).await;
    assert_eq!(over_grpc.unwrap().notice, expected);
    tool.call_with(json!({"call_id": "job", "background": true})).await.expect(202);
    eventually("the job to end", async || gateway.get("/v1/calls/job").await.json["state"] == "done").await;
    assert!(!gateway.process.stderr().contains("shrunk"));

    let gateway = gateway.restart().await;
    for id in ["c2", "job"] {
        assert_eq!(gateway.get(&format!("/v1/calls/{id}")).await.json["response"]["notice"], expected);
    }
}

#[tokio::test]
async fn a_charset_that_decodes_without_error_but_wrongly_gets_one() {
    let gateway = Gateway::start().await;
    for (headers, body, is_noticed) in [
        (&[TEXT], &b"<meta charset=iso-2022-jp>\x1b$BCmJ8\x1b(B"[..], true),
        (&[("content-type", "text/plain; charset=utf-7")], b"+AX4-", true),
        (&[("content-type", "text/csv")], b"K\xf6ln,1\r\n\x1a", true),
        (&[("content-type", "application/json; charset=utf8mb4")], b"{}", false),
        (&[TEXT], b"\x1b[31mred\x1b[0m", false),
    ] {
        let result = answered(&gateway, 200, headers, body).await.outcome("ok");
        assert_eq!(result["notice"].as_str().is_some_and(|notice| notice.contains("garbled")), is_noticed, "{result}");
    }
    let utf16 = answered(&gateway, 200, &[JSON], &b"[\x001\x00]\x00"[..]).await;
    assert_whole(utf16, json!("[binary content: application/json, 6 bytes]"));
}

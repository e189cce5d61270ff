//! `GET /v1/tools/{id}/calls`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ANSWER, ARGUMENT, VARIABLE, assert_holds_no_values, fail, fickle_origin};
use crate::support::{Api, Gateway, JsonBody, Origin, Reply, Site, Tool, eventually};

async fn log(api: &Api, tool: &Tool, query: &str) -> Reply {
    api.get(&format!("/v1/tools/{}/calls{query}", tool.id)).await
}

async fn rows(api: &Api, tool: &Tool, query: &str) -> Vec<Value> {
    log(api, tool, query).await.expect(200).json["data"].as_array().unwrap().clone()
}

/// Makes the call `last` and returns the log once that shows, so every earlier call had its turn.
async fn settled(api: &Api, tool: &Tool) -> Vec<Value> {
    tool.call_with(json!({"call_id": "last", "session_id": tool.id})).await.outcome("ok");
    let shown = async || rows(api, tool, "").await.iter().any(|row| row["call_id"] == "last");
    eventually("the last call in the log", shown).await;
    rows(api, tool, "?limit=100").await
}

#[tokio::test]
async fn a_row_tells_who_called_and_what_failed_and_absent_ids_are_empty() {
    let (gateway, origin) = (Gateway::start().await, fickle_origin().await);
    let (tool, idle) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let enable = gateway.request(http::Method::PUT, "/v1/agents/a1/tools").json(&json!({"tool_ids": [tool.id]}));
    Reply::to(enable).await.expect(200);
    let ids = json!({"call_id": "c1", "agent_id": "a1", "session_id": "s1", "end_user_id": "eu_1"});
    let result = tool.call_with(ids).await.outcome("ok");
    let sentence = fail(&tool).await;

    let [_, failed, mut fine] = settled(&gateway, &tool).await.try_into().unwrap();
    fine["at"].take().as_str().unwrap().parse::<Timestamp>().unwrap();
    let expected = json!({
        "at": null, "call_id": "c1", "agent_id": "a1", "session_id": "s1", "end_user_id": "eu_1",
        "ok": true, "duration_ms": result["duration_ms"], "error": null,
        "tool_id": tool.id, "tool": tool.name, "outcome": "ok", "status": 200,
    });
    assert_eq!(fine, expected);
    assert_eq!(json!([failed["ok"], failed["outcome"], failed["status"]]), json!([false, "http_error", 500]));
    assert_eq!(failed["error"], sentence);
    assert_eq!(failed["call_id"], origin.requests()[1].json()["call_id"]);
    for id in ["agent_id", "session_id", "end_user_id"] {
        assert_eq!(failed[id], "", "{id}");
    }
    assert_eq!(log(&gateway, &idle, "").await.expect(200).json, json!({"data": [], "next_cursor": null}));
}

#[tokio::test]
async fn the_newest_come_first_up_to_the_limit() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    for n in 0..59 {
        tool.call_with(json!({"call_id": n.to_string()})).await.outcome("ok");
    }
    let all = settled(&gateway, &tool).await;
    let ids: Vec<_> = all[1..].iter().map(|row| row["call_id"].as_str().unwrap().parse::<u32>().unwrap()).collect();
    assert_eq!(ids, (0..59).rev().collect::<Vec<_>>());
    assert_eq!(rows(&gateway, &tool, "").await, all[..50]);
    assert_eq!(rows(&gateway, &tool, "?limit=1").await, all[..1]);

    for limit in ["0", "101", "-1", "many"] {
        let error = log(&gateway, &tool, &format!("?limit={limit}")).await.refusal(422, "validation");
        assert_eq!(error["field"], "limit");
    }
    gateway.get("/v1/tools/tl_missing/calls").await.refusal(404, "not_found");
}

#[tokio::test]
async fn no_argument_variable_or_answer_is_kept() {
    let (gateway, origin) = (Gateway::start().await, fickle_origin().await);
    let properties = json!({"note": {"type": "string"}, "size": {"type": "string", "enum": ["small"]}});
    let parameters = json!({"type": "object", "properties": properties});
    let tool = gateway.tool_with(&origin.url(), json!({"parameters": parameters})).await;
    tool.call_with(json!({"arguments": {"note": ARGUMENT}})).await.outcome("ok");
    tool.call_with(json!({"arguments": {"size": ARGUMENT}})).await.outcome("invalid_arguments");
    tool.call_with(json!({"arguments": {ARGUMENT: 1}})).await.outcome("invalid_arguments");
    fail(&tool).await;

    let rows = settled(&gateway, &tool).await;
    assert_eq!(rows.len(), 5, "{rows:?}");
    assert_holds_no_values(&json!(rows).to_string());
    assert_holds_no_values(&gateway.process.stderr());
    assert_holds_no_values(&gateway.metrics().await.0);
    for value in [ANSWER, ARGUMENT, VARIABLE] {
        assert!(!gateway.site.store_reveals(value).await, "{value}");
    }
}

#[tokio::test]
async fn at_volume_failures_outlast_successes_but_leave_them_room() {
    let (gateway, origin) = (Gateway::start().await, fickle_origin().await);
    for (failures, kept) in [(3, 3), (90, 80)] {
        let tool = gateway.tool(&origin.url()).await;
        for _ in 0..failures {
            fail(&tool).await;
        }
        for _ in 0..120 {
            tool.call().await.outcome("ok");
        }
        // The page holds only the newest 100, so old failures show only if successes were dropped.
        let rows = settled(&gateway, &tool).await;
        assert_eq!(rows.len(), 100);
        assert_eq!(rows.iter().filter(|row| row["ok"] == false).count(), kept);
    }
}

#[tokio::test]
async fn tests_are_not_logged_and_the_log_survives_a_kill() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    let gateway = site.start().await;
    let tool = gateway.tool(&origin.url()).await;
    gateway.post(&format!("/v1/tools/{}/test", tool.id), json!({})).await.expect(200);
    let before = settled(&gateway, &tool).await;
    assert_eq!(before.len(), 1, "{before:?}");
    gateway.stop("KILL").await;
    assert_eq!(rows(&*site.start().await, &tool, "").await, before);
}

#[tokio::test]
async fn a_disabled_log_is_503_and_calls_go_on() {
    let (gateway, origin) = (Site::new().await.set("call_log.enabled", false).start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    tool.call().await.outcome("ok");
    assert_eq!(log(&gateway, &tool, "").await.expect(503).json["error"]["cause"], "service");
}

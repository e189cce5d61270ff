//! Tools per agent, and the published limits.

use super::*;
use crate::support::{Gateway, Origin, Site};

#[tokio::test]
async fn an_agent_calls_only_the_tools_that_are_on_for_it() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (first, second) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    let as_agent = || json!({"agent_id": "a1"});
    first.call_with(as_agent()).await.outcome("unknown_tool");

    let put = assign(&gateway, "a1", &[&first.id]).await.expect(200).json;
    assert_eq!(put["data"], json!([read(&gateway, &first.id).await]));
    assert_eq!(put["data"][0]["agent_ids"], json!(["a1"]));
    first.call_with(as_agent()).await.outcome("ok");
    second.call_with(as_agent()).await.outcome("unknown_tool");
    second.call().await.outcome("ok");

    assign(&gateway, "a1", &[&second.id]).await.expect(200);
    first.call_with(as_agent()).await.outcome("unknown_tool");
    assert_eq!(read(&gateway, &first.id).await["agent_ids"], json!([]));
    assert_eq!(origin.requests().len(), 2);

    delete(&gateway, &format!("/v1/tools/{}", second.id)).await.expect(204);
    assert!(listed(&gateway, "/v1/agents/a1/tools", "id").await.is_empty());
}

#[tokio::test]
async fn a_refused_assignment_changes_nothing() {
    let gateway = Site::new().await.set("limits.agent_tools", 2).start().await;
    let (a, b, c) = (gateway.tool(URL).await.id, gateway.tool(URL).await.id, gateway.tool(URL).await.id);
    assign(&gateway, "a1", &[&a]).await.expect(200);
    assert_invalid(&assign(&gateway, "a1", &[&a, &b, &c]).await, "tool_ids");
    assign(&gateway, "a1", &[&b, "tl_missing"]).await.refusal(404, "not_found");
    assign(&gateway, &"a".repeat(257), &[&b]).await.refusal(422, "validation");
    assert_eq!(listed(&gateway, "/v1/agents/a1/tools", "id").await, [a]);
    assign(&gateway, "a1", &[&b, &c]).await.expect(200);
    assert_eq!(assign(&gateway, "a1", &[]).await.expect(200).json["data"], json!([]));
}

#[tokio::test]
async fn an_agent_id_is_percent_decoded() {
    let gateway = Gateway::start().await;
    let id = gateway.tool(URL).await.id;
    assign(&gateway, "team%2Fa%3F1", &[&id]).await.expect(200);
    assert_eq!(read(&gateway, &id).await["agent_ids"], json!(["team/a?1"]));
}

#[tokio::test]
async fn the_published_limits_are_the_configured_ones() {
    let site = Site::new().await.set("limits.org_tools", 5).set("failures.report_every_minutes", 0.5);
    let body = site.start().await.get("/v1/platform/limits").await.expect(200).json;
    assert_eq!(body["limits"], json!({"org": {"tools": 5}, "agent": {"tools": 128}}));
    for (field, value) in [
        ("result_max_bytes", 16384.0),
        ("failure_window_minutes", 15.0),
        ("report_every_minutes", 0.5),
        ("failures_to_mail", 10.0),
        ("mail_every_hours", 24.0),
    ] {
        assert_eq!(body["agents"]["tools"][field].as_f64(), Some(value), "{field}");
    }
}

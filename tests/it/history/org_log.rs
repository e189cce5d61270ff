//! `GET /v1/log`.

use super::*;
use crate::support::Gateway;

/// The values of `field` in the rows that `query` finds, once there are `count` of them.
async fn logged(api: &Api, query: &str, count: usize, field: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    eventually(&format!("{count} rows for {query}"), async || {
        rows = api.get(&format!("/v1/log?{query}")).await.expect(200).json["data"].as_array().unwrap().clone();
        rows.len() == count
    })
    .await;
    rows.iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn an_organisations_rows_are_filtered_and_paged() {
    let (gateway, origin) = (Gateway::start().await, fickle_origin().await);
    let (first, second) = (gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await);
    for (id, tool, session, fail) in
        [("a", &first, "s1", None), ("b", &second, "s1", Some(1)), ("c", &first, "s2", Some(1))]
    {
        tool.call_with(json!({"call_id": id, "session_id": session, "variables": {"fail": fail}})).await.expect(200);
    }
    for (query, ids) in [
        ("", vec!["c", "b", "a"]),
        ("session_id=s1", vec!["b", "a"]),
        (&format!("tool={}", first.name), vec!["c", "a"]),
        (&format!("tool={}&outcome=HTTP_ERROR", first.id), vec!["c"]),
        ("outcome=ok", vec!["a"]),
        ("outcome=http_error", vec!["c", "b"]),
        ("outcome=http_error&session_id=s1", vec!["b"]),
        ("outcome=timeout&session_id=s1", vec![]),
        ("tool=unknown", vec![]),
    ] {
        assert_eq!(logged(&gateway, query, ids.len(), "call_id").await, ids);
    }
    let cursor = gateway.get("/v1/log?limit=2").await.json["next_cursor"].take();
    assert_eq!(logged(&gateway, &format!("cursor={}", cursor.as_str().unwrap()), 1, "call_id").await, ["a"]);
    for (field, value) in [("outcome", "fine"), ("cursor", "1.00"), ("session_id", "%00"), ("limit", "0")] {
        assert_eq!(gateway.get(&format!("/v1/log?{field}={value}")).await.refusal(422, "validation")["field"], field);
    }
    let other = gateway.new_org("other").await;
    for query in [String::new(), format!("tool={}", first.id)] {
        assert_eq!(other.get(&format!("/v1/log?{query}")).await.json, json!({"data": [], "next_cursor": null}));
    }

    // The first release trims the log and leaves its outcomes, which must not take up a page.
    gateway.site.execute("DELETE FROM call_log WHERE call_id = 'c'").await;
    assert_eq!(logged(&gateway, "outcome=http_error&limit=1", 1, "call_id").await, ["b"]);
}

#[tokio::test]
async fn the_sample_has_the_size_that_is_set() {
    let (gateway, origin) = (Site::new().await.set("call_log.rows_per_tool", 3).start().await, fickle_origin().await);
    let tool = gateway.tool(&origin.url()).await;
    for ids in [["a", "b", "c"], ["d", "e", "f"]] {
        for id in ids {
            tool.call_with(json!({"call_id": id})).await.outcome("ok");
        }
        eventually("the newest rows", async || logged(&gateway, "", 3, "call_id").await.into_iter().rev().eq(ids))
            .await;
    }
    assert_eq!(gateway.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM call_outcomes").await, "3");
}

#[tokio::test]
async fn a_row_keeps_declared_names_and_a_missing_variable_is_no_failure_of_the_tool() {
    let (gateway, origin) = (prompt_site().await.start().await, Origin::start().await);
    let lines = json!({"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}});
    let request = json!({"method": "POST", "body": {"who": {"variable": "customer_id"}}});
    let fields = json!({"parameters": {"type": "object", "properties": {"lines": lines}}, "request": request});
    let tool = gateway.tool_with(&origin.url(), fields).await;
    for arguments in [json!({}), json!({"lines": [{"sku": 7}]}), json!({ARGUMENT: 1})] {
        tool.call_with(json!({"arguments": arguments})).await.outcome("invalid_arguments");
    }
    let errors = logged(&gateway, "outcome=invalid_arguments", 3, "error").await;
    for (error, kept) in errors.iter().zip([r#""…""#, r#""lines[0].sku""#, r#""customer_id""#]) {
        assert!(error.as_str().unwrap().contains(kept), "{error}");
        assert_holds_no_values(&error.to_string());
    }
    assert_eq!(read(&gateway, &tool).await["recent_failures"], 0);
}

//! Listing dead jobs, and queueing them again.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn pages_hold_each_dead_job_once_newest_first() {
    let (gateway, origin) = (site(&[]).await.start().await, answering(&[400]).await);
    let tool = gateway.tool(&origin.url()).await;
    let ids: Vec<_> = (10..30).map(|id| id.to_string()).collect();
    // Together, so that some end in the same millisecond.
    join_all(ids.iter().map(|id| queue(&tool, id))).await;
    for id in &ids {
        ended(&gateway, id, "dead", "http_error").await;
    }
    deliver_another(&gateway).await;

    let (mut listed, mut sizes, mut query) = (Vec::new(), Vec::new(), String::new());
    for _ in 0..5 {
        let page = gateway.get(&format!("/v1/calls?state=dead&limit=7{query}")).await.expect(200).json;
        sizes.push(page["data"].as_array().unwrap().len());
        listed.extend(page["data"].as_array().unwrap().clone());
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        query = format!("&cursor={cursor}");
    }
    assert_eq!(sizes, [7, 7, 6]);
    assert!(listed.iter().all(|call| call["tool_id"] == tool.id && call["response"]["status"] == 400));
    let ended_at = |call: &Value| call["ended_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(listed.iter().rev().is_sorted_by_key(ended_at));
    let mut seen: Vec<_> = listed.iter().map(|call| call["call_id"].as_str().unwrap()).collect();
    seen.sort_unstable();
    assert_eq!(seen, ids);

    for query in ["", "state=queued", "state=dead&cursor=x", "state=dead&cursor=1_%00", "state=dead&limit=x"] {
        gateway.get(&format!("/v1/calls?{query}")).await.refusal(422, "validation");
    }
}

#[tokio::test]
async fn a_retry_starts_the_schedule_anew_under_the_same_key() {
    let (gateway, origin) = (site(&[0.05]).await.start().await, answering(&[503, 503, 503, 200]).await);
    let tool = gateway.tool(&origin.url()).await;
    retry(&gateway, "j").await.refusal(404, "not_found");
    queue(&tool, "j").await;
    ended(&gateway, "j", "dead", "http_error").await;
    assert_eq!(queue(&tool, "j").await["state"], "dead", "a repeat is no retry");

    let statuses: Vec<_> =
        join_all((0..8).map(|_| retry(&gateway, "j"))).await.iter().map(|reply| reply.status).collect();
    assert!(statuses.contains(&202) && statuses.iter().all(|status| [202, 409].contains(status)), "{statuses:?}");
    assert_eq!(attempts(&ended(&gateway, "j", "done", "ok").await).len(), 4);
    retry(&gateway, "j").await.refusal(409, "conflict");
    assert_eq!(gateway.get("/v1/calls?state=dead").await.json["data"], json!([]));
    let seen = origin.requests();
    assert_eq!((seen.len(), seen[0].header("idempotency-key")), (4, seen[3].header("idempotency-key")));
}

#[tokio::test]
async fn a_retry_needs_room_in_the_backlog() {
    let gateway = site(&[NEVER]).await.set("background.org_backlog", 1).start().await;
    let origin = answering(&[400, 503, 200]).await;
    let tool = gateway.tool(&origin.url()).await;
    queue(&tool, "j").await;
    ended(&gateway, "j", "dead", "http_error").await;
    queue(&tool, "filler").await;
    awaiting_retry(&gateway, "filler").await;
    retry(&gateway, "filler").await.refusal(409, "conflict");
    retry(&gateway, "j").await.refusal(429, "rate_limited");
    cancel(&gateway, "filler").await;
    retry(&gateway, "j").await.expect(202);
    ended(&gateway, "j", "done", "ok").await;
}

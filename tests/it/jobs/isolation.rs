//! Jobs keep to their organisation, and out of the way of live calls.

use super::*;

#[tokio::test]
async fn another_organisation_cannot_see_cancel_or_retry_a_job() {
    let (gateway, origin) = (site(&[NEVER]).await.start().await, answering(&[400, 503, 200]).await);
    let (tool, acme) = (gateway.tool(&origin.url()).await, gateway.new_org("acme").await);
    queue(&tool, "dead").await;
    ended(&gateway, "dead", "dead", "http_error").await;
    queue(&tool, "waiting").await;
    awaiting_retry(&gateway, "waiting").await;

    acme.get("/v1/calls/dead").await.refusal(404, "not_found");
    retry(&acme, "dead").await.refusal(404, "not_found");
    assert_eq!(acme.get("/v1/calls?state=dead").await.expect(200).json["data"], json!([]));
    cancel(&acme, "waiting").await;
    assert_eq!(read(&gateway, "waiting").await["state"], "queued");

    queue(&acme.tool_with(&origin.url(), json!({"name": tool.name})).await, "dead").await;
    ended(&acme, "dead", "done", "ok").await;
    assert_ne!(origin.requests()[0].header("idempotency-key"), origin.last_request().header("idempotency-key"));
}

#[tokio::test]
async fn stalled_jobs_hold_up_neither_live_calls_nor_another_organisation() {
    let site = site(&[]).await.set("background.concurrency", 5).set("background.org_concurrency", 4);
    let gateway = site.set("limits.in_flight", 3).set("limits.org_in_flight", 2).start().await;
    let ((stalled, gate), healthy) = (stalling().await, Origin::start().await);
    let tool = patient_tool(&gateway, &stalled.url(), "standard").await;
    for id in 0..12 {
        queue(&tool, &id.to_string()).await;
    }
    stalled.wait_for_requests(4).await;
    for delivery in ["standard", "at_most_once"] {
        patient_tool(&gateway, &healthy.url(), delivery).await.call().await.outcome("ok");
    }
    deliver_another(&gateway.new_org("acme").await).await;
    assert_eq!(stalled.requests().len(), 4);

    gate.open();
    for id in 0..12 {
        ended(&gateway, &id.to_string(), "done", "ok").await;
    }
    assert_eq!(stalled.requests().len(), 12);
}

#[tokio::test]
async fn four_organisations_with_hung_endpoints_leave_a_place_for_a_fifth() {
    let (gateway, (hung, _gate)) = (site(&[]).await.start().await, stalling().await);
    for org in ["a", "b", "c", "d"] {
        let tool = patient_tool(&gateway.new_org(org).await, &hung.url(), "standard").await;
        futures_util::future::join_all((0..70).map(async |id| queue(&tool, &id.to_string()).await)).await;
    }
    // The last eighth of the 256 places is kept for organisations that have few.
    hung.wait_for_requests(224).await;
    deliver_another(&gateway).await;
    assert!(hung.requests().len() <= 224 + 4 * 4, "{}", hung.requests().len());
    let attempted = "SELECT CAST(COUNT(*) AS TEXT) FROM calls WHERE org_id <> 'default' AND attempts <> '[]'";
    assert_eq!(gateway.site.select(attempted).await, "0", "a place came free only because an attempt ended");
}

//! Cancelling a job before it exists, while it waits, and while it runs.

use super::*;

#[tokio::test]
async fn a_cancel_ahead_or_in_the_queue_holds_over_a_restart() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool(&origin.url()).await;
    queue(&tool, "queued").await;
    for id in ["queued", "queued", "ahead", "ahead-of-restart"] {
        cancel(&gateway, id).await;
    }
    tool.call_with(job("ahead")).await.failure("cancelled", false);
    gateway.stop("KILL").await;

    let gateway = site.start().await;
    let tool = tool.via(&gateway);
    assert_eq!(queue(&tool, "queued").await["state"], "done");
    for id in ["ahead", "ahead-of-restart"] {
        tool.call_with(job(id)).await.failure("cancelled", false);
    }
    deliver_another(&gateway).await;
    for id in ["queued", "ahead", "ahead-of-restart"] {
        assert_eq!(ended(&gateway, id, "done", "cancelled").await["response"]["maybe_delivered"], false);
        retry(&gateway, id).await.refusal(409, "conflict");
    }
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn only_an_idempotent_attempt_is_aborted() {
    let gateway = site(&[]).await.start().await;
    cancel_running_attempts(&gateway, &gateway).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn from_another_replica_only_an_idempotent_attempt_is_aborted() {
    let site = site(&[]).await;
    site.require_postgres();
    cancel_running_attempts(&*site.start().await, &*accepting_only(&site).await).await;
}

async fn cancel_running_attempts(gateway: &Api, canceller: &Api) {
    let (origin, gate) = stalling().await;
    let deliveries = ["standard", "at_most_once", "idempotent"];
    for delivery in deliveries {
        queue(&patient_tool(gateway, &origin.url(), delivery).await, delivery).await;
    }
    origin.wait_for_requests(3).await;
    for id in deliveries {
        assert_eq!(read(canceller, id).await["state"], "running");
        cancel(canceller, id).await;
    }
    assert_eq!(ended(canceller, "idempotent", "done", "cancelled").await["response"]["maybe_delivered"], true);
    gate.open();
    for id in ["standard", "at_most_once"] {
        let call = ended(canceller, id, "done", "ok").await;
        cancel(canceller, id).await;
        assert_eq!(read(canceller, id).await, call, "a late cancel changes nothing");
    }
}

#[tokio::test]
async fn a_job_cancelled_during_a_failing_attempt_is_not_retried() {
    let (gateway, (origin, gate)) = (site(&[NEVER]).await.start().await, stalling_with(503).await);
    queue(&patient_tool(&gateway, &origin.url(), "standard").await, "j").await;
    origin.wait_for_requests(1).await;
    cancel(&gateway, "j").await;
    gate.open();
    ended(&gateway, "j", "done", "cancelled").await;
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_refused_repeat_after_a_cancel_does_not_displace_the_true_one() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool(&origin.url()).await;
    queue(&tool, "j").await;
    let gateway = gateway.restart().await;
    cancel(&gateway, "j").await;
    tool.via(&gateway).call_with(with(job("j"), "end_user_id", "u")).await.expect(409);
    assert_eq!(queue(&tool.via(&gateway), "j").await["state"], "done");
}

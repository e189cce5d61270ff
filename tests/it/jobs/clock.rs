//! The clock goes back an hour.

use super::*;

#[tokio::test]
async fn jobs_that_were_accepted_by_a_clock_further_on_are_sent() {
    let (site, origin) = (site(&[]).await, Origin::start().await);
    let gateway = accepting_only(&site).await;
    let tool = gateway.tool(&origin.url()).await;
    for id in ["first", "second"] {
        queue(&tool, id).await;
    }
    gateway.stop("TERM").await;
    site.execute("UPDATE calls SET due_at = due_at + 3600000, changed_at = changed_at + 3600000").await;

    let gateway = site.start().await;
    for id in ["first", "second"] {
        ended(&gateway, id, "done", "ok").await;
    }
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn waiting_jobs_and_retries_are_sent_and_a_long_pause_is_kept() {
    let site = site(&[2.0, NEVER]).await.set("background.org_concurrency", 1);
    let offset = site.write("offset", "+0");
    let site = site
        .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
        .env("FAKETIME_TIMESTAMP_FILE", &offset)
        .env("FAKETIME_CACHE_DURATION", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let (gateway, (stalled, gate)) = (site.start().await, stalling().await);
    let (failing, flaky) = (answering(&[503]).await, answering(&[503, 200]).await);
    queue(&gateway.tool(&failing.url()).await, "paused").await;
    when(&gateway, "paused", |job| job["state"] == "queued" && attempts(job).len() == 2).await;
    let tool = patient_tool(&gateway, &stalled.url(), "standard").await;
    queue(&gateway.tool(&flaky.url()).await, "retried").await;
    queue(&tool, "running").await;
    queue(&tool, "waiting").await;
    stalled.wait_for_requests(1).await;

    site.write("offset", "-1h");
    let token_expires = async || {
        let granted = gateway.post_raw("/v1/sessions/s/app-token", "").await.expect(201).json;
        granted["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    // A token lasts an hour.
    eventually("the gateway's clock to go back", async || token_expires().await < jiff::Timestamp::now()).await;
    gate.open();
    for id in ["retried", "running", "waiting"] {
        ended(&gateway, id, "done", "ok").await;
    }
    assert_eq!([stalled.requests().len(), failing.requests().len()], [2, 2]);
}

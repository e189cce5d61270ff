//! What is forgotten when `replay_max_bytes` runs short.

use super::*;
use crate::support::{Site, reply};

const MAX_BYTES: u32 = 20_000;

/// Memory for about eight of the origin's results, or a hundred ids.
async fn start() -> (Gateway, Origin) {
    let site = Site::new().await.set("limits.replay_max_bytes", MAX_BYTES).set("egress.allow_orgs", vec!["*"]);
    (site.start().await, Origin::on(Protocol::Http1).reply(|_| reply::bytes(200, &[], "x".repeat(2000))).await)
}

async fn fill(tool: &Tool, numbers: std::ops::Range<u32>) {
    for number in numbers {
        call(tool, &format!("c{number}")).await.outcome("ok");
    }
}

#[tokio::test]
async fn the_oldest_results_go_first_then_ids_and_never_a_running_call() {
    let ((gateway, origin), (slow, gate)) = (start().await, stalled().await);
    let (quick, held) = (gateway.tool(&origin.url()).await, tool(&gateway, &slow.url(), "standard").await);
    let evicted = async |what| gateway.metrics().await.sum("toolgate_replay_evictions_total", &[("what", what)]);
    let running = spawn(&held, "held");
    slow.wait_for_requests(1).await;

    fill(&quick, 0..15).await;
    call(&quick, "c0").await.failure("interrupted", true);
    assert!(replayed(&call(&quick, "c14").await, "ok"));
    assert_eq!((origin.requests().len(), evicted("id").await), (15, 0.0));
    assert!(evicted("result").await > 0.0);

    fill(&quick, 15..120).await;
    assert!(replayed(&call(&quick, "c119").await, "ok"));
    call(&quick, "c100").await.failure("interrupted", true);
    assert!(!replayed(&call(&quick, "c0").await, "ok"));
    assert!(evicted("id").await > 0.0);
    assert!((1.0..=MAX_BYTES.into()).contains(&gateway.metrics().await.sum("toolgate_replay_bytes", &[])));

    assert_eq!(read(&gateway, "held").await.json["state"], "running");
    gate.open();
    running.await.unwrap().outcome("ok");
}

#[tokio::test]
async fn one_organisation_cannot_evict_the_share_of_another() {
    let (gateway, origin) = start().await;
    let quiet = gateway.new_org("quiet").await.tool(&origin.url()).await;
    fill(&quiet, 0..3).await;
    fill(&gateway.tool(&origin.url()).await, 0..120).await;
    for id in ["c0", "c1", "c2"] {
        assert!(replayed(&call(&quiet, id).await, "ok"));
    }
}

#[tokio::test]
async fn a_cancel_and_a_claim_outlast_a_flood_of_calls() {
    let (gateway, origin) = start().await;
    let (once, flood) = (tool(&gateway, &origin.url(), "at_most_once").await, gateway.tool(&origin.url()).await);
    call(&once, "claimed").await.outcome("ok");
    cancel(&gateway, "unwanted").await;
    for numbers in [0..15, 15..120] {
        fill(&flood, numbers).await;
        assert!(replayed(&call(&once, "claimed").await, "ok"));
        call(&flood, "unwanted").await.failure("cancelled", false);
    }
}

#[tokio::test]
async fn windows_stay_within_their_organisations_share() {
    let (gateway, origin) = start().await;
    let quiet = windowed(&gateway.new_org("quiet").await, &origin.url(), "standard").await;
    let flood = windowed(&gateway, &origin.url(), "standard").await;
    let ask = async |tool: &Tool, number: u32| {
        replayed(&tool.call_with(json!({"session_id": "s", "arguments": {"number": number}})).await, "ok")
    };
    assert!(!ask(&quiet, 0).await);
    for number in 0..30 {
        assert!(!ask(&flood, number).await);
    }
    assert!((1.0..=MAX_BYTES.into()).contains(&gateway.metrics().await.sum("toolgate_replay_bytes", &[])));
    assert_eq!([ask(&quiet, 0).await, ask(&flood, 29).await, ask(&flood, 0).await], [true, true, false]);
}

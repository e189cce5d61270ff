//! One replica is killed with jobs in hand.

use super::*;
use crate::support::{Gate, Origin, Protocol};

const JOBS: usize = 24;
const LEASED: usize = 8;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_survivor_delivers_the_jobs_of_a_killed_replica() {
    let site = site().await.set("background.lease_grace_secs", 1).set("background.concurrency", LEASED as i64);
    let (replicas, gate) = (pair(&site).await, Gate::default());
    let load = Load::of_calls(&replicas[1..]).await;
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let tool = shared_tool(&replicas, &origin.url(), json!({"timeout_ms": 6000})).await;
    let ids: Vec<_> = (0..JOBS).map(|number| format!("job-{number}")).collect();
    for id in &ids {
        tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);
    }
    origin.wait_for_requests(2 * LEASED).await;

    let [victim, survivor] = replicas;
    victim.stop("KILL").await;
    gate.open();
    for id in &ids {
        let attempts = delivered(&survivor, id).await["attempts"].as_array().unwrap().len();
        let arrivals = origin.requests().iter().filter(|seen| seen.json()["call_id"] == **id).count();
        // A killed attempt may have left no record.
        assert!((1..=attempts + 1).contains(&arrivals), "{id}: {arrivals} arrivals of {attempts} attempts");
    }
    assert!(origin.requests().len() >= JOBS + LEASED, "the killed attempts are repeated");
    load.finish().await;
}

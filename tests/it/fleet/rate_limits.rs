//! Rate limits under a race between replicas.

use futures_util::future::join_all;

use super::*;
use crate::support::{Origin, net};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_admit_exactly_the_limit_under_a_race() {
    let (replicas, origin, closed) =
        (pair(&site().await.set("breaker.failures", 0)).await, Origin::start().await, net::closed_port());
    let limits = json!([{"calls": 25, "per_secs": 3600}, {"calls": 10, "per_secs": 3600, "by": "session"}]);
    let fields = json!({"rate_limits": limits, "timeout_ms": 30_000});
    let race = async |tool: &Tool, calls: usize| {
        let call =
            async |n: usize| tool.via(&replicas[n % 2]).call_with(json!({"session_id": format!("s{}", n % 3)})).await;
        let replies = join_all((0..calls).map(call)).await;
        Vec::from_iter(replies.into_iter().map(|reply| reply.expect(200).json["outcome"].as_str().unwrap().to_owned()))
    };
    let tool = shared_tool(&replicas, &format!("https://{}/", closed.local_addr().unwrap()), fields).await;
    assert!(race(&tool, 24).await.iter().all(|outcome| outcome == "unreachable"));
    let counted = async || replicas[0].site.select("SELECT CAST(calls AS TEXT) FROM counted_totals").await;
    eventually("the places to be given back", async || counted().await == "0").await;

    replicas[0].patch(&tool.path(), json!({"url": origin.url()})).await.expect(200);
    eventually("the patch to spread", async || replicas[1].get(&tool.path()).await.json["version"] == 2).await;
    let outcomes = race(&tool, 120).await;
    let count = |wanted| outcomes.iter().filter(|outcome| *outcome == wanted).count();
    assert_eq!((count("ok"), count("rate_limited"), origin.requests().len()), (25, 95, 25));
    for session in ["s0", "s1", "s2"] {
        assert!(origin.requests().iter().filter(|seen| seen.json()["session_id"] == session).count() <= 10);
    }
}

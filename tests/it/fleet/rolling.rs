//! Replacing every replica in turn, while calls and jobs flow.

use super::*;
use crate::support::{Origin, Protocol, reply};

async fn lingering_site() -> Site {
    site().await.set("server.drain_delay_secs", 2)
}

async fn roll(replicas: &mut [Gateway; 2], site: &Site, load: &mut Load) {
    for replica in replicas {
        let mut old = std::mem::replace(replica, site.start().await);
        load.balancer.add(replica);
        old.process.signal("TERM");
        assert_eq!(old.process.exit().await.code, Some(0));
        load.balancer.remove(&old);
        load.advance().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn during_the_drain_delay_a_replica_is_unready_but_serves_and_sheds_its_connections() {
    let (gateway, origin) = (site().await.set("server.drain_delay_secs", 30).start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    assert!(!tool.call().await.headers.contains_key("connection"));
    gateway.process.signal("TERM");
    eventually("the replica to be unready", async || gateway.ops.get("/readyz").await.status == 503).await;
    for connection in ["old", "new"] {
        let reply = tool.call().await;
        reply.outcome("ok");
        assert_eq!(reply.headers["connection"], "close", "{connection}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_restart_fails_no_call() {
    let site = lingering_site().await;
    let mut replicas = pair(&site).await;
    let mut load = Load::of_calls_and_jobs(&replicas).await;
    roll(&mut replicas, &site, &mut load).await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_rotation_loses_no_call_and_no_job() {
    let (site, old, new) = (lingering_site().await, Site::secret_key(1), Site::secret_key(2));
    let keyed = |key, previous| site.clone().env("TOOL_SECRET_KEY", key).env("TOOL_SECRET_KEY_PREVIOUS", previous);
    let mut replicas = pair(&site).await;
    let mut load = Load::of_calls_and_jobs(&replicas).await;
    // A dead job keeps its request, sealed with the old key, for a retry after the rotation.
    let refusing = Origin::on(Protocol::Http1).reply(|_| reply::json(400, json!({}))).await;
    let tool = shared_tool(&replicas, &refusing.url(), json!({})).await;
    tool.call_with(json!({"call_id": "old", "background": true, "variables": {"v": "kept"}})).await.expect(202);
    eventually("the job to die", async || replicas[0].get("/v1/calls/old").await.json["state"] == "dead").await;

    roll(&mut replicas, &keyed(&old, &new), &mut load).await;
    roll(&mut replicas, &keyed(&new, &old), &mut load).await;
    let resealed = keyed(&new, &old).run(&["reseal"]).await;
    assert_eq!(resealed.code, Some(0), "{resealed:?}");
    roll(&mut replicas, &site.clone().env("TOOL_SECRET_KEY", &new), &mut load).await;

    replicas[0].post_raw("/v1/calls/old/retry", "").await.expect(202);
    refusing.wait_for_requests(2).await;
    assert_eq!(refusing.last_request().json()["variables"]["v"], "kept");
    load.finish().await;
}

//! PostgreSQL stops and starts again.

use super::cluster::Cluster;
use super::*;
use crate::support::Origin;

async fn catalog_age(replica: &Gateway) -> f64 {
    replica.metrics().await.sum("toolgate_catalog_age_seconds", &[])
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn ordinary_calls_outlast_a_restart_of_postgres_and_the_rest_recovers() {
    let mut cluster = Cluster::create().await;
    let site = site().await.set("store.url", cluster.url.as_str());
    let ((replicas, mut load), origin) = (pair_under_load(&site).await, Origin::start().await);
    shared_app_tool(&replicas, "show", json!({})).await;
    shared_app_tool(&replicas, "point", json!({"action_only": true})).await;
    let mut app = App::connect(&replicas[0], SESSION).await;
    assert_serves(&replicas[1], &mut app).await;
    let write = async |replica: &Gateway| replica.post("/v1/tools", tool_body(&origin.url(), json!({}))).await;

    cluster.stop().await;
    let degraded = async |replica: &Gateway| {
        let age = catalog_age(replica).await;
        write(replica).await.refusal(503, "store_unavailable");
        eventually("the catalog to age", async || catalog_age(replica).await > age + 2.0).await;
        replica.ops.get("/readyz").await.expect(200);
    };
    tokio::join!(degraded(&replicas[0]), degraded(&replicas[1]));
    assert_serves(&replicas[0], &mut app).await;
    load.advance().await;

    cluster.start().await;
    for replica in &replicas {
        eventually("a fresh catalog", async || catalog_age(replica).await < 2.0).await;
        write(replica).await.expect(201);
    }
    // The socket's replica counts as dead until its next heartbeat.
    let is_relayed = async || call_app(&replicas[1], "point", json!({})).await.json["ok"] == true;
    eventually("a heartbeat", is_relayed).await;
    assert_eq!(app.frame().await["tool"], "point");
    assert_serves(&replicas[1], &mut app).await;
    let tool = shared_tool(&replicas, &origin.url(), json!({})).await;
    for (replica, id) in replicas.iter().zip(["first", "second"]) {
        tool.via(replica).call_with(json!({"call_id": id, "background": true})).await.expect(202);
        delivered(replica, id).await;
    }
    load.finish().await;
}

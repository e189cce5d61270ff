//! One grant on two replicas.

use futures_util::future::join_all;

use super::*;
use crate::support::Gate;

async fn pair() -> ([Gateway; 2], Provider, [Tool; 2]) {
    let site = Site::new().await;
    let replicas = [site.start_replica().await, site.start_replica().await];
    let (provider, tool) = connected(&replicas[0]).await;
    eventually("the tool to spread", async || replicas[1].get(&tool.path()).await.status == 200).await;
    let tools = [tool.via(&replicas[0]), tool.via(&replicas[1])];
    (replicas, provider, tools)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn both_share_each_refresh_even_one_that_outlasts_the_wait_for_a_dead_replica() {
    let ((replicas, provider, tools), gate) = (pair().await, Gate::default());
    sign_in(&replicas[0], &provider, "ann", Some(0)).await;
    provider.state().after = Some(gate.clone());
    let slowly = async {
        let heartbeat = async || replicas[0].site.select("SELECT CAST(heartbeat AS TEXT) FROM grants").await;
        eventually("twelve heartbeats", async || heartbeat().await.parse::<u32>().unwrap() > 12).await;
        gate.open();
    };
    let race = async || join_all(tools.iter().cycle().take(20).map(|tool| assert_serves(tool, "ann"))).await;
    tokio::join!(race(), slowly);
    for round in 1..5 {
        assert_eq!(provider.requests(), round);
        provider.state().access.clear();
        race().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_takes_over_the_refresh_of_another_that_was_killed() {
    let ([killed, _survivor], provider, tools) = pair().await;
    sign_in(&killed, &provider, "ann", Some(0)).await;
    provider.state().before = Some(Gate::default());
    tools[0].call_with(json!({"end_user_id": "ann", "timeout_ms": 200})).await.outcome("timeout");
    provider.tokens.wait_for_requests(1).await;
    provider.state().before = None;
    tokio::join!(assert_serves(&tools[1], "ann"), killed.stop("KILL"));
    assert_eq!(provider.requests(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_grant_holds_on_the_other_at_once_and_a_replaced_or_deleted_one_soon() {
    let ([writer, _reader], provider, [_, tool]) = pair().await;
    call_as(&tool, "ann").await.outcome("needs_authorization");
    sign_in(&writer, &provider, "ann", None).await;
    assert_serves(&tool, "ann").await;
    writer.put(&grant("ann"), provider.issue("another")).await.expect(200);
    eventually("the new tokens", async || call_as(&tool, "ann").await.json["result"]["person"] == "another").await;
    writer.delete(&grant("ann")).await.expect(204);
    eventually("the deletion", async || call_as(&tool, "ann").await.json["outcome"] == "needs_authorization").await;
}

//! One strict limit per organisation, over both routes.

use futures_util::future::join_all;
use serde_json::json;

use super::{try_saved, try_unsaved};
use crate::support::{Gateway, Origin, Site, eventually};

#[tokio::test]
async fn of_fifty_racing_tests_ten_are_sent() {
    let gateway = Gateway::start().await;
    race([&gateway, &gateway]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_fifty_tests_racing_over_two_replicas_ten_are_sent() {
    let gateway = Gateway::start().await;
    race([&gateway, &gateway.site.start_replica().await]).await;
}

async fn race(replicas: [&Gateway; 2]) {
    let origin = Origin::start().await;
    let tool = replicas[0].tool(&origin.url()).await;
    eventually("the tool to spread", async || tool.via(replicas[1]).call().await.json["ok"] == true).await;
    let replies = join_all((0..50).map(async |n| match n % 4 {
        replica @ (0 | 1) => try_saved(replicas[replica], &tool, json!({})).await,
        n => try_unsaved(replicas[n - 2], &origin.url(), json!({})).await,
    }))
    .await;

    let (sent, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    for reply in refused {
        assert_eq!(reply.refusal(429, "rate_limited")["cause"], "busy");
        let wait: u64 = reply.headers["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((1..=60).contains(&wait), "{wait}");
    }
    assert_eq!((sent.len(), origin.requests().len() - 1), (10, 10));
    tool.call().await.outcome("ok");
}

#[tokio::test]
async fn the_limit_survives_a_kill_and_binds_one_organisation_only() {
    let (site, origin) = (Site::new().await.set("limits.tests_per_minute", 1), Origin::start().await);
    let gateway = site.start().await;
    try_unsaved(&gateway, &origin.url(), json!({})).await.expect(200);
    gateway.stop("KILL").await;

    let gateway = site.set("egress.allow_orgs", vec!["*"]).start().await;
    try_unsaved(&gateway, &origin.url(), json!({})).await.refusal(429, "rate_limited");

    let org = gateway.post("/v1/orgs", json!({"name": "Other"})).await.expect(201).json;
    let key = gateway.post("/v1/keys", json!({"org_id": org["id"], "scopes": ["agent:write"]})).await.expect(201).json;
    try_unsaved(&gateway.with_key(key["key"].as_str()), &origin.url(), json!({})).await.expect(200);
    assert_eq!(origin.requests().len(), 2);
}

#[tokio::test]
async fn refused_requests_and_real_calls_use_none_of_it() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let tool = gateway.tool(&origin.url()).await;
    let own_listener = format!("https://{}/", gateway.addr);
    try_unsaved(&gateway, &own_listener, json!({})).await.refusal(400, "private_address");
    try_unsaved(&gateway, &origin.url(), json!({"method": "HEAD"})).await.expect(400);
    try_saved(&gateway, &tool, json!({"surprise": true})).await.expect(422);
    gateway.post("/v1/tools/tl_missing/test", json!({})).await.expect(404);
    tool.call().await.outcome("ok");

    for _ in 0..10 {
        try_saved(&gateway, &tool, json!({})).await.expect(200);
    }
    try_saved(&gateway, &tool, json!({})).await.refusal(429, "rate_limited");
}

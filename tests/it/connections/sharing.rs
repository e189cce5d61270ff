//! How workers and organisations share the pools.

use super::*;
use crate::support::eventually;

/// Its connection is new, and so goes to the next worker.
pub fn on_next_worker(tool: &Tool, api: &Api) -> Tool {
    tool.via(&Api::new(api.addr).with_key(api.key()))
}

pub async fn origins(count: usize) -> Vec<Origin> {
    join_all((0..count).map(|_| Origin::start())).await
}

#[tokio::test]
async fn calls_in_turn_on_eight_workers_share_one_connection() {
    let gateway = Site::new().await.set("server.workers", 8).start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url()).await;
        for _ in 0..16 {
            on_next_worker(&tool, &gateway).call().await.outcome("ok");
        }
        assert_eq!(origin.connections(), 1, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_connection_is_not_lent_to_an_organisation_that_may_not_dial_it() {
    let site = Site::new().await.set("server.workers", 2);
    let (gateway, origin) = (site.start().await, Origin::start().await);
    let (acme, url) = (gateway.new_org("acme").await, origin.url_at("shop.example.test"));
    let (allowed, refused) = (gateway.tool(&url).await, acme.tool(&url).await);
    site.dns.set("shop.example.test", &["127.0.0.1"], 60);
    eventually("the name to resolve", async || allowed.call().await.json["ok"] == true).await;
    for _ in 0..2 {
        on_next_worker(&refused, &acme).call().await.failure("blocked", false);
    }
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_dead_connection_that_was_borrowed_is_dropped_for_all_workers() {
    let gateway = Site::new().await.set("server.workers", 2).start().await;
    let checks = Protocol::TLS.map(async |protocol| {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url()).await;
        let [opener, borrower] = [(); 2].map(|()| on_next_worker(&tool, &gateway));
        opener.call().await.outcome("ok");
        origin.freeze_connections();

        borrower.call_with(json!({"timeout_ms": 1000})).await.failure("timeout", true);
        opener.call().await.outcome("ok");
    });
    for check in checks {
        check.await;
    }
}

#[tokio::test]
async fn an_organisation_that_fills_the_pool_keeps_no_other_out() {
    let gateway = Site::new().await.set("pool.max_idle", 4).set("egress.allow_orgs", vec!["*"]).start().await;
    let (greedy, origins, own) = (gateway.new_org("greedy").await, origins(6).await, Origin::start().await);
    let tool = gateway.tool(&own.url()).await;
    for _ in 0..2 {
        for origin in &origins {
            greedy.tool(&origin.url()).await.call().await.outcome("ok");
        }
        tool.call().await.outcome("ok");
    }
    assert_eq!(own.connections(), 1);
    // Its own new connections replace its old ones.
    let kept = || Vec::from_iter(origins.iter().map(Origin::open_connections));
    eventually("the longest idle to give way", async || kept() == [0, 0, 0, 1, 1, 1]).await;
}

#[tokio::test]
async fn a_timeout_closes_no_idle_connection_of_another_organisation() {
    let gateway = Site::new().await.set("server.workers", 2).set("egress.allow_orgs", vec!["*"]).start().await;
    let together = std::sync::Arc::new(tokio::sync::Barrier::new(4));
    let origin = Origin::on(Protocol::Http1).serve(move |_| {
        let together = together.clone();
        async move { (together.wait().await, reply::fine()).1 }
    });
    let origin = origin.await;
    let (tool, hasty) = (patient_tool(&gateway, &origin).await, gateway.new_org("hasty").await);
    let burst = || join_all((0..4).map(async |_| on_next_worker(&tool, &gateway).call().await.outcome("ok")));
    burst().await;

    hasty.tool(&origin.url()).await.call_with(json!({"timeout_ms": 1000})).await.outcome("timeout");
    eventually("the one that it used to close", async || origin.open_connections() < 4).await;
    gateway.settle().await;
    assert_eq!(origin.open_connections(), 3);
}

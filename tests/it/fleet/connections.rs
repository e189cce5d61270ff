//! A replica's connections to PostgreSQL: how many there are, and whom they trust.

use futures_util::future::join_all;

use super::cluster::Cluster;
use super::*;
use crate::support::{Ca, Origin, Relay, Wire};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_stay_within_max_connections_and_idle_ones_are_released() {
    let (replica, origin) = (site().await.set("store.max_connections", 7).start().await, Origin::start().await);
    let tool = replica.tool(&origin.url()).await;
    let open = async || {
        let others = "SELECT COUNT(*)::text FROM pg_stat_activity
                      WHERE datname = current_database() AND backend_type = 'client backend' AND query NOT LIKE '%pg_stat%'
                      AND query <> ''";
        replica.site.select(others).await.parse::<usize>().unwrap()
    };
    let mut most = 0;
    for _ in 0..5 {
        let burst = join_all((0..40).map(|_| tool.call_with(json!({"background": true})))).await;
        assert!(burst.iter().all(|reply| reply.status == 202), "{burst:?}");
        most = most.max(open().await);
    }
    // An organisation leaves one connection to the others.
    assert!((6..=7).contains(&most), "{most}");
    // One syncs the catalog, one listens, and the gateway's own polls can overlap.
    eventually("idle connections to close", async || open().await <= 4).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_server_is_verified_against_the_roots_of_the_system() {
    let (mut cluster, site) = (Cluster::create().await, site().await);
    cluster.serve_tls(&Ca::trusted().issue(&["127.0.0.1"])).await;
    let (trusted, other) =
        (site.write("trusted.pem", Ca::trusted().pem()), site.write("other.pem", Ca::new("Other").pem()));
    for query in ["sslmode=verify-full", "sslrootcert=system", "sslmode=verify-full&sslrootcert=system"] {
        let site = site.clone().set("store.url", format!("{}?{query}", cluster.url));
        site.clone().env("SSL_CERT_FILE", &trusted).start().await.get("/v1/orgs").await.expect(200);
        let exit = site.env("SSL_CERT_FILE", &other).run(&["serve"]).await;
        assert!(exit.complaint().contains("UnknownIssuer"), "{query}: {exit:?}");
    }
    let weak = site.set("store.url", format!("{}?sslmode=require&sslrootcert=system", cluster.url));
    assert!(weak.run(&["serve"]).await.complaint().contains("needs sslmode=verify-full"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn callers_that_hang_up_on_reads_cost_no_connections() {
    let (site, relay) = Relay::install(site().await).await;
    let replica = site.start().await;
    let (before, request) = (relay.connections(), replica.raw_get("/v1/calls/x"));
    for round in 0..300 {
        let mut caller = Wire::connect(replica.addr).await;
        caller.send(&request).await;
        std::thread::sleep(std::time::Duration::from_micros(round * 10));
        drop(caller);
        tokio::task::yield_now().await;
    }
    replica.get("/v1/calls/x").await.refusal(404, "not_found");
    assert!(relay.connections() - before <= 16, "{}", relay.connections() - before);
}

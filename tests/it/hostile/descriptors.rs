//! Running out of file descriptors.

use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::SendRequest;
use serde_json::json;

use super::capped::{Capped, PATIENT_MS};
use super::http2;
use crate::support::{Api, Gate, Origin, Protocol, Site, Wire, eventually, reply};

const OPEN_FILES: usize = 128;

async fn site() -> Site {
    Capped::site().await.through(&["prlimit", &format!("--nofile={OPEN_FILES}")])
}

/// Calls `origin` until no descriptor is left. The calls share one HTTP/2 connection to the gateway,
/// which is returned: closing it would free a descriptor.
async fn exhaust(capped: &Capped, origin: &Origin) -> SendRequest<Bytes> {
    let tool = capped.tool_with(&origin.url(), json!({"timeout_ms": PATIENT_MS})).await;
    // Leaves a connection to the ops port open, for when no new one can be accepted.
    capped.metrics().await;
    let mut client = http2::connect(capped, 1 << 16).await;
    for held in 1..=OPEN_FILES {
        let mut call = tokio::spawn(http2::call(&mut client, &tool).unwrap());
        tokio::select! {
            _ = &mut call => return client,
            () = origin.wait_for_requests(held) => {}
        }
    }
    panic!("the limit on open files does not bite");
}

#[tokio::test]
async fn silent_clients_leave_descriptors_for_endpoints_and_then_make_way() {
    let capped = Capped::on(site().await.set("server.header_timeout_secs", 1)).await;
    let mut crowd = join_all((0..OPEN_FILES + 20).map(|_| Wire::connect(capped.addr))).await;
    let newcomer = capped.healthy.via(&Api::new(capped.addr).with_key(capped.key()));
    let (reply, _) = capped
        .withstands(async { tokio::join!(newcomer.call(), join_all(crowd.iter_mut().map(Wire::until_closed))) })
        .await;
    reply.outcome("ok");
}

#[tokio::test]
async fn calls_resume_when_stalled_endpoints_let_go() {
    let capped = Capped::on(site().await).await;
    let origin = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let _client = exhaust(&capped, &origin).await;
    capped.healthy.call().await.failure("unreachable", false);
    let newcomer = capped.healthy.via(&Api::new(capped.addr).with_key(capped.key())).spawn_call();
    eventually("accepting to fail", async || capped.process.stderr().contains("cannot accept")).await;
    drop(origin);
    newcomer.await.unwrap().expect(200);
    capped.recovers().await;
}

#[tokio::test]
async fn idle_connections_give_way_when_descriptors_run_out() {
    let (capped, gate) = (Capped::on(site().await.set("pool.idle_timeout_secs", 300)).await, Gate::default());
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let _client = exhaust(&capped, &origin).await;
    gate.open();
    capped.recovers().await;
}

#[tokio::test]
async fn a_shortage_of_descriptors_opens_no_breaker() {
    let capped = Capped::on(site().await.set("breaker.failures", 2).set("breaker.open_secs", 300)).await;
    let origin = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let _client = exhaust(&capped, &origin).await;
    for _ in 0..3 {
        capped.healthy.call().await.failure("unreachable", false);
    }
    drop(origin);
    capped.recovers().await;
}

#[tokio::test]
async fn a_shortage_at_the_token_endpoint_or_in_dns_is_not_the_tools_fault() {
    let site = site().await.set("breaker.failures", 2).set("failures.report_every_minutes", 0.005);
    let capped = Capped::on(site).await;
    let issuer = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"access_token": "issued"}))).await;
    capped.site.dns.set("shop.example.test", &["127.0.0.1"], 0);
    let auth =
        json!({"type": "oauth2_client_credentials", "token_url": issuer.url(), "client_id": "a", "client_secret": "b"});
    let tools = [
        capped.tool_with(&issuer.url(), json!({"auth": auth})).await,
        capped.tool(&issuer.url_at("shop.example.test")).await,
    ];
    let origin = Origin::on(Protocol::Http1).behind(&Gate::default()).await;
    let _client = exhaust(&capped, &origin).await;
    for tool in tools.iter().cycle().take(10) {
        assert!(tool.call().await.failure("unreachable", false).contains("because the gateway"));
    }
    drop(origin);
    capped.recovers().await;
    for tool in tools {
        tool.call().await.outcome("ok");
        assert_eq!(capped.get(&tool.path()).await.json["recent_failures"], 0);
    }
}

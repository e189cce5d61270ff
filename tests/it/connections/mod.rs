//! The pool, name resolution, and connections that go wrong.

mod names;
mod resends;
mod sharing;
pub mod warming;
mod windows;

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::net::{self, BlackHole};
use crate::support::{ADMIN_KEY, Api, Ca, Gate, Gateway, Origin, Protocol, Site, Tool, reply};

async fn patient_tool(gateway: &Gateway, origin: &Origin) -> Tool {
    gateway.tool_with(&origin.url(), json!({"timeout_ms": 25_000})).await
}

#[tokio::test]
async fn calls_in_turn_share_one_connection() {
    let gateway = Gateway::start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        let tools = [gateway.tool(&origin.url()).await, gateway.tool(&origin.url()).await];
        for tool in tools.iter().cycle().take(10) {
            tool.call().await.outcome("ok");
        }
        assert_eq!(origin.connections(), 1, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_idle_connection_closed_by_the_origin_is_redialled_unnoticed() {
    let gateway = Gateway::start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url()).await;
        tool.call().await.outcome("ok");
        origin.close_connections().await;
        gateway.settle().await;

        tool.call().await.outcome("ok");
        assert_eq!((origin.connections(), origin.requests().len()), (2, 2), "{protocol:?}");
    }
}

#[tokio::test]
async fn goaway_under_load_loses_and_repeats_nothing() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http2).start().await;
    let tool = patient_tool(&gateway, &origin).await;

    let callers = (0..16).map(|_| async {
        for _ in 0..15 {
            tool.call().await.outcome("ok");
        }
    });
    let restarts = async {
        for served in [20, 80, 140] {
            origin.wait_for_requests(served).await;
            origin.retire_connections();
        }
    };
    tokio::join!(join_all(callers), restarts);

    let requests = origin.requests();
    let call_ids: HashSet<_> = requests.iter().map(|seen| seen.json()["call_id"].to_string()).collect();
    assert_eq!((requests.len(), call_ids.len()), (240, 240));
    assert!(origin.connections() > 1);
}

#[tokio::test]
async fn a_stream_limit_opens_more_connections_instead_of_queueing() {
    let gateway = Gateway::start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http2).max_streams(10).behind(&gate).await;
    let tool = patient_tool(&gateway, &origin).await;

    let calls: Vec<_> = (0..100).map(|_| tool.spawn_call()).collect();
    origin.wait_for_requests(100).await;
    gate.open();
    for call in calls {
        call.await.unwrap().outcome("ok");
    }
    assert_eq!(origin.requests().len(), 100);
    assert!((10..=100).contains(&origin.connections()), "{}", origin.connections());
}

#[tokio::test]
async fn a_silently_dead_connection_is_evicted() {
    let gateway = Gateway::start().await;
    let checks = Protocol::TLS.map(async |protocol| {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url()).await;
        tool.call().await.outcome("ok");
        origin.freeze_connections();

        tool.call_with(json!({"timeout_ms": 1000})).await.failure("timeout", true);
        tool.call().await.outcome("ok");
        assert_eq!(origin.connections(), 2, "{protocol:?}");
    });
    join_all(checks).await;
}

#[tokio::test]
async fn one_slow_call_does_not_take_down_its_http2_neighbours() {
    let gateway = Gateway::start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http2).behind(&gate).await;
    let tool = patient_tool(&gateway, &origin).await;
    let neighbour = tool.spawn_call();
    origin.wait_for_requests(1).await;

    tool.call_with(json!({"timeout_ms": 1000})).await.outcome("timeout");
    gate.open();
    neighbour.await.unwrap().outcome("ok");
}

#[tokio::test]
#[ignore = "needs IPv6 on loopback"]
async fn an_address_family_that_leads_nowhere_falls_back_to_the_other() {
    let gateway = Gateway::start().await;
    gateway.site.dns.set("dual.example.test", &["::1", "127.0.0.1"], 60);
    for (dead, alive) in [("::1", "127.0.0.1"), ("127.0.0.1", "::1")] {
        let (dead, alive) = net::twin_listeners(dead, alive).await.expect("::1 is a local address");
        let _hole = BlackHole::new(dead).await;
        let origin = Origin::on(Protocol::Http1).listener(alive).start().await;
        let tool = gateway.tool(&origin.url_at("dual.example.test")).await;
        let result = tool.call().await.outcome("ok");
        assert!(result["duration_ms"].as_u64().unwrap() < 3000, "{result}");
    }
}

#[tokio::test]
async fn every_spelling_of_a_host_gets_the_same_certificate_check() {
    let gateway = Gateway::start().await;
    for (written, plain) in [
        ("shop.example.test.", "shop.example.test"),
        ("SHOP.Example.TEST", "shop.example.test"),
        ("Bücher.example.test", "xn--bcher-kva.example.test"),
    ] {
        gateway.site.dns.set(plain, &["127.0.0.1"], 60);
        let right = Origin::on(Protocol::Http1).identity(Ca::trusted().issue(&[plain])).start().await;
        gateway.tool(&right.url_at(written)).await.call().await.outcome("ok");
        assert_eq!(right.last_request().server_name.as_deref(), Some(plain));

        let identity = Ca::trusted().issue(&["other.example.test"]);
        let wrong = Origin::on(Protocol::Http1).identity(identity).start().await;
        gateway.tool(&wrong.url_at(written)).await.call().await.outcome("tls_error");
    }
}

#[tokio::test]
async fn http1_header_names_are_sent_as_saved_and_our_own_in_title_case() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1)
        .script(|mut wire, _| async move {
            let request = wire.message().await;
            wire.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{request}", request.len())).await;
        })
        .await;
    let fields = json!({
        "headers": {"X-API-Key": "k", " SOAPAction": "a", "apikey": "k", "Accept-Language": "cs"},
        "request": {"method": "POST", "headers": {"X-Shop-ID": {"variable": "shop"}}},
    });
    let tool = gateway.tool_with(&origin.url(), fields).await;

    let result = tool.call_with(json!({"variables": {"shop": 1}})).await.outcome("ok");
    let request = result["result"].as_str().unwrap();
    let saved = ["X-API-Key", "SOAPAction", "apikey", "Accept-Language", "X-Shop-ID"];
    for name in ["Content-Type", "Content-Length", "User-Agent", "X-Tool-Signature"].iter().chain(&saved) {
        assert!(request.contains(&format!("\r\n{name}: ")), "{name} in {request}");
    }
    assert!(request.contains(&format!("\r\nHost: {}\r\n", origin.addr)), "{request}");
}

#[tokio::test]
async fn a_cold_pool_opens_about_one_connection_per_caller_at_most() {
    let gateway = Site::new().await.set("server.workers", 2).start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol)
            .serve(|_| async {
                tokio::time::sleep(Duration::from_millis(10)).await;
                reply::fine()
            })
            .await;
        let tool = patient_tool(&gateway, &origin).await;
        // A client each, so that a caller stays with one worker.
        let callers = (0..64).map(|_| async {
            let api = Api::new(gateway.addr).with_key(Some(ADMIN_KEY));
            for _ in 0..3 {
                tool.via(&api).call().await.outcome("ok");
            }
        });
        join_all(callers).await;
        assert!(origin.connections() <= 72, "{protocol:?}: {}", origin.connections());
    }
}

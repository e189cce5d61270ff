//! The pool, name resolution, and connections that go wrong.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::support::net::{self, BlackHole};
use crate::support::{ADMIN_KEY, Api, Ca, Gate, Gateway, Origin, Protocol, Site, Tool, Wire, reply};

const EMPTY_OBJECT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";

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
async fn a_close_that_races_the_write_is_maybe_delivered_and_not_resent() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1)
        .script(|mut wire, _| async move {
            wire.message().await;
            wire.send(EMPTY_OBJECT).await;
            wire.message().await;
        })
        .await;
    let tool = gateway.tool(&origin.url()).await;
    tool.call().await.outcome("ok");
    tool.call().await.failure("unreachable", true);
    assert_eq!(origin.connections(), 1);
    tool.call().await.outcome("ok");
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
async fn a_stream_that_goaway_leaves_unprocessed_is_resent() {
    const HEADERS: u8 = 1;
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const GOAWAY_BEFORE_ANY_STREAM: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http2)
        .script(|mut wire, number| async move {
            if number > 0 {
                return answer_h2(wire.0, None).await;
            }
            wire.send(SETTINGS).await;
            let (mut preface, mut frame) = ([0; 24], [0; 9]);
            wire.0.read_exact(&mut preface).await.unwrap();
            while frame[3] != HEADERS {
                wire.0.read_exact(&mut frame).await.unwrap();
                let mut payload = vec![0; u16::from_be_bytes([frame[1], frame[2]]).into()];
                wire.0.read_exact(&mut payload).await.unwrap();
            }
            wire.send(GOAWAY_BEFORE_ANY_STREAM).await;
            wire.until_closed().await;
        })
        .await;
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
    assert_eq!(origin.connections(), 2);
}

#[tokio::test]
async fn a_reset_stream_is_resent_only_if_it_was_refused() {
    let gateway = Gateway::start().await;
    let call_reset_with = async |reason| {
        let script = move |wire: Wire<_>, number| answer_h2(wire.0, (number == 0).then_some(reason));
        let origin = Origin::on(Protocol::Http2).script(script).await;
        gateway.tool(&origin.url()).await.call().await
    };
    call_reset_with(h2::Reason::REFUSED_STREAM).await.outcome("ok");

    let broken = call_reset_with(h2::Reason::INTERNAL_ERROR).await.expect(200).json;
    assert_eq!((&broken["ok"], &broken["maybe_delivered"]), (&json!(false), &json!(true)), "{broken}");
}

/// Answers each stream with 204, after resetting the first one if given a reason.
async fn answer_h2(io: impl AsyncRead + AsyncWrite + Unpin, mut reset: Option<h2::Reason>) {
    let mut connection = h2::server::handshake(io).await.unwrap();
    let mut requests = Vec::new();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        // Dropping a request with its body unread would reset the stream.
        requests.push(request);
        match reset.take() {
            Some(reason) => respond.send_reset(reason),
            None => {
                let response = http::Response::builder().status(204).body(()).unwrap();
                respond.send_response(response, true).unwrap();
            }
        }
    }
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
async fn http1_header_names_are_in_title_case() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1)
        .script(|mut wire, _| async move {
            let request = wire.message().await;
            wire.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{request}", request.len())).await;
        })
        .await;
    let tool = gateway.tool_with(&origin.url(), json!({"headers": {"x-api-key": "k"}})).await;

    let result = tool.call().await.outcome("ok");
    let request = result["result"].as_str().unwrap();
    for name in ["Content-Type", "Content-Length", "User-Agent", "X-Tool-Signature", "X-Api-Key"] {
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
        // A client each, so that a caller stays with one worker and its pool.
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

#[tokio::test]
async fn names_are_cached_and_resolved_as_absolute() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let dns = &gateway.site.dns;
    dns.set("shop.example.test", &["127.0.0.1", "::1"], 300);
    let tool = gateway.tool(&origin.url_at("shop.example.test")).await;
    tool.call().await.outcome("ok");

    // Were the name looked up again, the new connection would be blocked.
    dns.set("shop.example.test", &["127.0.0.2"], 300);
    origin.close_connections().await;
    gateway.settle().await;
    tool.call().await.outcome("ok");

    gateway.tool(&origin.url_at("intranet")).await.call().await.outcome("unreachable");
    let asked: HashSet<_> = dns.asked().into_iter().collect();
    assert_eq!(asked, HashSet::from(["shop.example.test", "intranet"].map(String::from)));
}

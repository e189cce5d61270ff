//! Certificate checks and session resumption toward endpoints.

use rustls::HandshakeKind;
use tokio_util::either::Either;

use crate::support::{Ca, Gateway, Origin, Protocol, Site};

#[tokio::test]
async fn a_bad_certificate_is_a_tls_error_and_gets_no_request() {
    let gateway = Gateway::start().await;
    let host = "shop.example.test";
    gateway.site.dns.set(host, &["127.0.0.1"], 60);
    for identity in [
        Ca::new("Unknown CA").issue(&[host]),
        Ca::trusted().issue_expired(&[host]),
        Ca::trusted().issue(&["other.example.test"]),
        // The address that the name resolves to proves nothing about the name.
        Ca::trusted().issue(&["127.0.0.1"]),
    ] {
        let origin = Origin::on(Protocol::Http1).identity(identity).start().await;
        let error = gateway.tool(&origin.url_at(host)).await.call().await.failure("tls_error", false);
        assert!(!error.contains("127.0.0.1"), "{error}");
        assert!(origin.requests().is_empty());
    }
}

#[tokio::test]
async fn a_first_handshake_takes_one_round_trip_whichever_group_the_server_wants() {
    let gateway = Gateway::start().await;
    for group in rustls::crypto::aws_lc_rs::DEFAULT_KX_GROUPS {
        let origin = Origin::on(Protocol::Http1).only_key_exchange(*group).script(|mut wire, _| async move {
            let Either::Left(tls) = &wire.0 else { unreachable!() };
            let status = if tls.get_ref().1.handshake_kind() == Some(HandshakeKind::Full) { 204 } else { 500 };
            wire.message().await;
            wire.send(format!("HTTP/1.1 {status} \r\nContent-Length: 0\r\n\r\n")).await;
        });
        let (origin, host) = (origin.await, format!("{:?}.example.test", group.name()).to_lowercase());
        gateway.site.dns.set(&host, &["127.0.0.1"], 60);
        gateway.tool(&origin.url_at(&host)).await.call().await.outcome("ok");
    }
}

#[tokio::test]
async fn the_test_ca_is_trusted_only_through_ca_files() {
    let gateway = Site::new().await.set("egress.ca_files", Vec::<String>::new()).start().await;
    let origin = Origin::start().await;
    gateway.tool(&origin.url()).await.call().await.failure("tls_error", false);
}

#[tokio::test]
async fn an_endpoint_that_speaks_no_tls_is_a_tls_error() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Plain)
        .script(|mut wire, _| async move {
            wire.send("HTTP/1.1 400 Bad Request\r\n\r\n").await;
            wire.until_closed().await;
        })
        .await;
    let tool = gateway.tool(&format!("https://{}/", origin.addr)).await;
    tool.call().await.failure("tls_error", false);
}

#[tokio::test]
async fn a_pooled_connection_does_not_vouch_for_another_name() {
    let gateway = Gateway::start().await;
    let identity = Ca::trusted().issue(&["a.example.test"]);
    let origin = Origin::on(Protocol::Http2).identity(identity).start().await;
    for (host, outcome) in [("a.example.test", "ok"), ("b.example.test", "tls_error")] {
        gateway.site.dns.set(host, &["127.0.0.1"], 60);
        gateway.tool(&origin.url_at(host)).await.call().await.outcome(outcome);
    }
}

#[tokio::test]
async fn a_second_connection_resumes_the_session_in_tls_13_and_12() {
    let gateway = Gateway::start().await;
    for (host, origin) in [
        ("new.example.test", Origin::start().await),
        ("old.example.test", Origin::on(Protocol::Http1).tls12_only().start().await),
    ] {
        gateway.site.dns.set(host, &["127.0.0.1"], 60);
        let tool = gateway.tool(&origin.url_at(host)).await;
        tool.call().await.outcome("ok");
        origin.close_connections().await;
        gateway.settle().await;
        tool.call().await.outcome("ok");

        let resumed: Vec<bool> = origin.requests().iter().map(|seen| seen.resumed).collect();
        assert_eq!(resumed, [false, true], "{host}");
    }
}

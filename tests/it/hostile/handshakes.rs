//! TLS handshakes that stall, never end or fail.

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::capped::{Capped, PATIENT_MS};
use crate::support::{Ca, Origin, Protocol};

/// A full handshake record, which begins a ServerHello of 16 MiB.
fn oversized_hello() -> Vec<u8> {
    [&[22, 3, 3, 0x40, 0, 2, 0xff, 0xff, 0xff][..], &[0; 0x4000 - 4]].concat()
}

fn as_https(origin: &Origin) -> String {
    format!("https://{}/", origin.addr)
}

#[tokio::test]
async fn stalled_handshakes_end_at_the_deadline_with_nothing_sent() {
    let capped = Capped::start().await;
    let origin = Origin::on(Protocol::Plain)
        .script(|mut wire, number| async move {
            // From silence to the middle of a record.
            wire.send(&oversized_hello()[..number % 8]).await;
            wire.until_closed().await;
        })
        .await;
    for reply in capped.withstands_calls(200, &as_https(&origin), json!({"timeout_ms": 1000})).await {
        reply.failure("timeout", false);
    }
    origin.close_connections().await;
}

#[tokio::test]
async fn endless_handshakes_and_bad_certificates_are_tls_errors() {
    let capped = Capped::start().await;
    let presenting = |identity| Origin::on(Protocol::Http2).identity(identity).start();
    for origin in [
        Origin::on(Protocol::Plain)
            .script(|mut wire, _| async move { while wire.0.write_all(&oversized_hello()).await.is_ok() {} })
            .await,
        presenting(Ca::new("Unknown CA").issue(&["127.0.0.1"])).await,
        presenting(Ca::trusted().issue_expired(&["127.0.0.1"])).await,
        presenting(Ca::trusted().issue(&["other.example.test"])).await,
    ] {
        for reply in capped.withstands_calls(32, &as_https(&origin), json!({"timeout_ms": PATIENT_MS})).await {
            reply.failure("tls_error", false);
        }
        origin.close_connections().await;
        assert!(origin.requests().is_empty());
    }
}

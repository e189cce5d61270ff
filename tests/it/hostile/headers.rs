//! Answers whose head never ends.

use serde_json::json;

use super::capped::{Capped, PATIENT_MS};
use super::floods::{CONTINUATION, END_HEADERS, HEADERS, PING, flood, frame};
use crate::support::Protocol::{Http1, Http2};

/// In HPACK.
pub const STATUS_200: &[u8] = b"\x88";
const STATUS_103: &[u8] = b"\x08\x03103";
const FILLER: &[u8] = b"\x00\x08x-filler\x01a";

#[tokio::test]
async fn endless_headers_are_a_bad_response() {
    let capped = Capped::start().await;
    let unfinished = frame(HEADERS, 0, 1, STATUS_200);
    for origin in [
        flood(Http1, "HTTP/1.1 200 OK\r\n", "X-Filler: a\r\n").await,
        flood(Http1, "HTTP/1.1 200 OK\r\nX-Filler: ", "a").await,
        flood(Http2, &unfinished, frame(CONTINUATION, 0, 1, &FILLER.repeat(100))).await,
        flood(Http2, &unfinished, frame(CONTINUATION, 0, 1, b"")).await,
    ] {
        for reply in capped.withstands_calls(32, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
            reply.failure("bad_response", true);
        }
        origin.close_connections().await;
    }
}

#[tokio::test]
async fn endless_preliminaries_end_at_the_deadline() {
    let capped = Capped::start().await;
    for origin in [
        flood(Http1, "", "HTTP/1.1 103 Early Hints\r\n\r\n").await,
        flood(Http2, "", frame(HEADERS, END_HEADERS, 1, STATUS_103)).await,
        flood(Http2, "", frame(PING, 0, 0, &[0; 8])).await,
    ] {
        let replies = capped.withstands_calls(4, &origin.url(), json!({"timeout_ms": 1000})).await;
        for reply in replies {
            reply.outcome("timeout");
        }
        origin.close_connections().await;
    }
}

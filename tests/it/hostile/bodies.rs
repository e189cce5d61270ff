//! Answers whose body never ends.

use serde_json::json;

use super::capped::{BUFFERED_BYTES, Capped, PATIENT_MS};
use super::floods::{DATA, END_HEADERS, HEADERS, drip, flood, frame};
use super::headers::STATUS_200;
use crate::support::Protocol::{Http1, Http2};
use crate::support::eventually;

const UNTIL_CLOSED: &str = "HTTP/1.1 200 OK\r\n\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[tokio::test]
async fn endless_bodies_are_cut() {
    let capped = Capped::start().await;
    for origin in [
        flood(Http1, UNTIL_CLOSED, "a").await,
        flood(Http1, "HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n", "a").await,
        flood(Http1, format!("{CHUNKED}ffffffffff\r\n"), "a").await,
    ] {
        for reply in capped.withstands_calls(32, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
            assert_eq!(reply.outcome("ok")["truncated"], true);
        }
        origin.close_connections().await;
    }
}

#[tokio::test]
async fn endless_chunk_extensions_and_trailers_are_a_bad_response() {
    let capped = Capped::start().await;
    for (opening, refrain) in [("1;", "a"), ("0\r\n", "X-Filler: a\r\n"), ("0\r\nX-Filler: ", "a")] {
        let origin = flood(Http1, format!("{CHUNKED}{opening}"), refrain).await;
        for reply in capped.withstands_calls(16, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
            reply.failure("bad_response", true);
        }
        origin.close_connections().await;
    }
}

#[tokio::test]
async fn dripping_bodies_end_at_the_deadline() {
    let capped = Capped::start().await;
    for origin in [
        drip(Http1, CHUNKED, "1\r\na\r\n").await,
        drip(Http2, frame(HEADERS, END_HEADERS, 1, STATUS_200), frame(DATA, 0, 1, b"a")).await,
    ] {
        for reply in capped.withstands_calls(50, &origin.url(), json!({"timeout_ms": 1000})).await {
            reply.outcome("timeout");
        }
    }
}

#[tokio::test]
async fn unfinished_answers_leave_room_for_other_calls() {
    let capped = Capped::start().await;
    let mut origins = Vec::new();
    // Ever smaller answers, to fill the gaps that the larger ones leave.
    for (count, bytes) in [(BUFFERED_BYTES >> 20, 1 << 20), (16, 64 << 10)] {
        let origin = drip(Http1, UNTIL_CLOSED.to_owned() + &"a".repeat(bytes), "a").await;
        let tool =
            capped.tool_with(&origin.url(), json!({"result_overflow": "shrink", "timeout_ms": PATIENT_MS})).await;
        for _ in 0..count {
            let (held, call) = (capped.gauge("toolgate_buffered_bytes").await, tool.spawn_call());
            eventually("the answer to be held or refused", async || {
                call.is_finished() || capped.gauge("toolgate_buffered_bytes").await >= held + bytes
            })
            .await;
        }
        origins.push(origin);
    }
    capped.healthy.call_with(json!({"arguments": {"text": "a".repeat(200_000)}})).await.outcome("ok");
    drop(origins);
    capped.recovers().await;
}

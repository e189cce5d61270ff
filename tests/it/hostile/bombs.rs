//! Small answers that decompress to large ones.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use futures_util::future::join_all;
use http::Method;
use serde_json::json;
use tokio::sync::Barrier;

use super::capped::{Capped, PATIENT_MS};
use super::floods::flood;
use crate::support::{JsonBody, Origin, Protocol, reply};

/// Read to `response_max_bytes` each, their answers would not fit under the cap.
const CALLS: usize = 190;

fn gzip(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::default()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// 32 MiB of text.
fn bomb() -> Vec<u8> {
    gzip(&"a".repeat(1 << 20)).repeat(32)
}

/// Answers nobody until it has `count` requests, so that all are decompressed at once.
async fn salvo(protocol: Protocol, count: usize, gzipped: Vec<u8>) -> Origin {
    let (barrier, body) = (Arc::new(Barrier::new(count)), Bytes::from(gzipped));
    Origin::on(protocol)
        .serve(move |_| {
            let (barrier, body) = (barrier.clone(), body.clone());
            async move {
                barrier.wait().await;
                reply::bytes(200, &[("content-encoding", "gzip")], body)
            }
        })
        .await
}

#[tokio::test]
async fn bombs_are_cut() {
    let capped = Capped::start().await;
    for protocol in Protocol::TLS {
        let origin = salvo(protocol, CALLS, bomb()).await;
        for reply in capped.withstands_calls(CALLS, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
            assert_eq!(reply.outcome("ok")["truncated"], true);
        }
    }
}

#[tokio::test]
async fn bombs_that_are_read_whole_share_buffered_bytes() {
    let capped = Capped::start().await;
    let origin = salvo(Protocol::Http1, CALLS, bomb()).await;
    let fields = json!({"result_fields": ["id"], "timeout_ms": PATIENT_MS});
    let replies = capped.withstands_calls(CALLS, &origin.url(), fields).await;
    for reply in &replies {
        reply.outcome("bad_response");
    }
    assert!(replies.iter().any(|reply| reply.text.contains("short of memory")));
}

/// The control: the cap bites, and it is the gateway's own limit that keeps it away.
#[tokio::test]
async fn without_buffered_bytes_the_same_bombs_kill_the_gateway() {
    let mut gateway = Capped::site().await.set("limits.buffered_bytes", 1_i64 << 40).start().await;
    let origin = salvo(Protocol::Http1, CALLS, bomb()).await;
    let tool = gateway.tool_with(&origin.url(), json!({"result_fields": ["id"], "timeout_ms": PATIENT_MS})).await;
    let call = || gateway.request(Method::POST, "/v1/calls").json(&json!({"tool": tool.name})).send();
    join_all((0..CALLS).map(|_| call())).await;

    let exit = gateway.process.exit().await;
    assert!(exit.code.is_none() && exit.stderr.contains("memory allocation of"), "{exit:?}");
}

#[tokio::test]
async fn answers_of_a_million_values_are_shrunk() {
    let capped = Capped::start().await;
    let origin = salvo(Protocol::Http1, 2, gzip(&format!(r#"{{"ids":[{}0]}}"#, "0,".repeat(1_000_000)))).await;
    let fields = json!({"result_fields": ["ids"], "result_overflow": "shrink", "timeout_ms": PATIENT_MS});
    for reply in capped.withstands_calls(2, &origin.url(), fields).await {
        assert_eq!(reply.outcome("ok")["result"]["ids"][0], 0);
    }
}

#[tokio::test]
async fn an_endless_file_name_in_a_gzip_header_is_a_bad_response() {
    let capped = Capped::start().await;
    let opening = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n\x1f\x8b\x08\x08\0\0\0\0\0\xff";
    let origin = flood(Protocol::Http1, opening, "a").await;
    for reply in capped.withstands_calls(8, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
        reply.failure("bad_response", true);
    }
}

/// Each takes a window of 16 MiB, which the cap has no room for so many times.
#[tokio::test]
async fn brotli_windows_share_buffered_bytes() {
    let capped = Capped::start().await;
    let bomb = &include_bytes!("../../../fuzz/seeds/answer/brotli_bomb")[5..];
    let origin =
        Origin::on(Protocol::Http1).reply(move |_| reply::bytes(200, &[("content-encoding", "br")], bomb)).await;
    for reply in capped.withstands_calls(32, &origin.url(), json!({"timeout_ms": PATIENT_MS})).await {
        assert!(reply.failure("bad_response", true).contains("short of memory"), "{}", reply.text);
    }
}

//! What the model gets of an endpoint's answer: decoding, the cut, and answers that misbehave.

mod codings;
mod heads;
mod notices;

use std::io::{Read, Write};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::GzEncoder;
use flate2::{Compression, Crc};
use futures_util::stream;
use serde_json::{Value, json};

use crate::support::{Gateway, Origin, Protocol, Reply, Site, reply};

const CAP: usize = 16384;
const TEXT: (&str, &str) = ("content-type", "text/plain");
const JSON: (&str, &str) = ("content-type", "application/json");
const GZIP: (&str, &str) = ("content-encoding", "gzip");

/// Calls an endpoint that gives this answer.
async fn answered(gateway: &Gateway, status: u16, headers: &'static [(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let body = body.into();
    let origin = Origin::on(Protocol::Http1).reply(move |_| reply::bytes(status, headers, body.clone())).await;
    gateway.tool(&origin.url()).await.call().await
}

/// Calls an endpoint that writes these bytes and closes without close_notify.
async fn answered_raw(gateway: &Gateway, head: &str, body: &[u8]) -> Reply {
    let origin = Origin::on(Protocol::Http1).raw([head.as_bytes(), body].concat()).await;
    gateway.tool(&origin.url()).await.call().await
}

fn read_all(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    read_all(GzEncoder::new(bytes, Compression::default()))
}

/// One gzip member holding 1 GiB of `a`, made by repeating a self-contained run of blocks.
fn gzip_bomb() -> Vec<u8> {
    let mebibyte = vec![b'a'; 1 << 20];
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&mebibyte).unwrap();
    encoder.flush().unwrap();
    let (mut one, mut all) = (Crc::new(), Crc::new());
    one.update(&mebibyte);

    let mut bomb = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    for _ in 0..1024 {
        bomb.extend_from_slice(encoder.get_ref());
        all.combine(&one);
    }
    let last_block = [3, 0];
    bomb.extend(last_block);
    bomb.extend(all.sum().to_le_bytes());
    bomb.extend(all.amount().to_le_bytes());
    bomb
}

#[track_caller]
fn assert_whole(reply: Reply, expected: Value) {
    let result = reply.outcome("ok");
    assert_eq!(result["result"], expected);
    assert_eq!(result["truncated"], false);
}

#[track_caller]
fn assert_cut(reply: Reply, expected: &str) {
    let result = reply.outcome("ok");
    assert_eq!(result["result"], expected);
    assert_eq!(result["truncated"], true);
    assert!(result["notice"].as_str().unwrap().starts_with("The answer was cut at "), "{}", result["notice"]);
    assert_eq!(result["maybe_delivered"], false);
}

#[track_caller]
fn assert_small(gateway: &Gateway) {
    // Only Linux tells a process's peak.
    if cfg!(target_os = "linux") {
        let peak = gateway.process.peak_memory_mib().unwrap();
        assert!(peak < 256, "the gateway grew to {peak} MiB");
    }
}

#[tokio::test]
async fn the_cut_falls_between_characters() {
    let gateway = Gateway::start().await;
    let prefix = "a".repeat(CAP - 1);
    assert_cut(answered(&gateway, 200, &[TEXT], format!("{prefix}€")).await, &prefix);
}

#[tokio::test]
async fn exactly_the_cap_is_whole_and_one_more_byte_is_cut() {
    let gateway = Gateway::start().await;
    let full = "a".repeat(CAP);
    assert_whole(answered(&gateway, 200, &[TEXT], full.clone()).await, json!(full));
    assert_whole(answered(&gateway, 200, &[TEXT, GZIP], gzip(full.as_bytes())).await, json!(full));
    assert_cut(answered(&gateway, 200, &[TEXT], format!("{full}b")).await, &full);
}

#[tokio::test]
async fn json_past_the_configured_cap_becomes_its_prefix() {
    let gateway = Site::new().await.set("limits.result_max_bytes", 1024).start().await;
    let body = json!({"items": vec!["item"; 500]}).to_string();
    assert_cut(answered(&gateway, 200, &[JSON], body.clone()).await, &body[..1024]);

    let failed = answered(&gateway, 500, &[JSON], body.clone()).await.outcome("http_error");
    assert_eq!(failed["result"], body[..1024]);
    assert_eq!(failed["truncated"], true);
}

#[tokio::test]
async fn the_cap_counts_decoded_utf8() {
    let gateway = Gateway::start().await;
    let headers = &[("content-type", "text/plain; charset=ISO-8859-15")];
    assert_cut(answered(&gateway, 200, headers, vec![0xA4; CAP / 2]).await, &"€".repeat(CAP / 3));
}

#[tokio::test]
async fn a_gzip_bomb_is_cut_in_bounded_memory() {
    let gateway = Gateway::start().await;
    assert_cut(answered(&gateway, 200, &[TEXT, GZIP], gzip_bomb()).await, &"a".repeat(CAP));
    assert_small(&gateway);
}

#[tokio::test]
async fn an_endless_stream_is_cut_in_bounded_memory() {
    let gateway = Gateway::start().await;
    for protocol in Protocol::TLS {
        let endless = |_| reply::stream(stream::repeat(Bytes::from_static(&[b'a'; 4096])));
        let origin = Origin::on(protocol).reply(endless).await;
        let tool = gateway.tool(&origin.url()).await;
        // The second call shows that the abandoned answer left nothing behind in the pool.
        assert_cut(tool.call().await, &"a".repeat(CAP));
        assert_cut(tool.call().await, &"a".repeat(CAP));
    }
    assert_small(&gateway);
}

#[tokio::test]
async fn the_declared_charset_is_decoded_and_a_bom_dropped() {
    let gateway = Gateway::start().await;
    let latin9 = &[("content-type", "text/plain; charset=ISO-8859-15")];
    assert_whole(answered(&gateway, 200, latin9, vec![0xA4]).await, json!("€"));
    assert_whole(answered(&gateway, 200, &[JSON], "\u{feff}{\"a\":1}").await, json!({"a": 1}));
    assert_whole(answered(&gateway, 200, &[TEXT], b"a\xFFb".to_vec()).await, json!("a\u{fffd}b"));
}

#[tokio::test]
async fn the_body_decides_what_is_json_not_the_content_type() {
    let gateway = Gateway::start().await;
    assert_whole(answered(&gateway, 200, &[TEXT], "[1, 2]").await, json!([1, 2]));
    assert_whole(answered(&gateway, 200, &[], r#"{"a":1}"#).await, json!({"a": 1}));
    assert_whole(answered(&gateway, 200, &[JSON], r#"{"a":"#).await, json!(r#"{"a":"#));
}

#[tokio::test]
async fn an_error_status_keeps_its_body() {
    let gateway = Gateway::start().await;
    let denied = answered(&gateway, 403, &[JSON], r#"{"reason":"plan"}"#).await.outcome("http_error");
    assert_eq!(denied["status"], 403);
    assert_eq!(denied["result"], json!({"reason": "plan"}));
    assert_eq!(denied["maybe_delivered"], false);

    let page = "<h1>Bad Gateway</h1>";
    let broken = answered(&gateway, 502, &[("content-type", "text/html")], page).await.outcome("http_error");
    assert_eq!(broken["status"], 502);
    assert_eq!(broken["result"], page);
}

#[tokio::test]
async fn a_binary_answer_is_described_whatever_its_type_says() {
    let gateway = Gateway::start().await;
    let png = [&b"\x89PNG\r\n\x1a\n"[..], &[0; 2000]].concat();
    for (headers, shown) in [
        (&[("content-type", "image/png")][..], "image/png"),
        (&[("content-type", "Image/PNG; name=my cat.png")], "image/png"),
        (&[], "unknown type"),
        (&[("content-type", "png")], "unknown type"),
        (&[("content-type", "text/html")], "text/html"),
        (&[JSON], "application/json"),
    ] {
        let reply = answered(&gateway, 200, headers, png.clone()).await;
        assert!(reply.json.get("notice").is_none(), "{}", reply.text);
        assert_whole(reply, json!(format!("[binary content: {shown}, 2008 bytes]")));
    }
    let long = answered(&gateway, 200, &[], png.repeat(100)).await;
    assert_whole(long, json!("[binary content: unknown type, 200800 bytes]"));
}

#[tokio::test]
async fn a_charset_is_found_in_an_untidy_type() {
    let gateway = Gateway::start().await;
    for declared in [
        "text/plain;CHARSET=\"ISO-8859-15\";",
        "text/plain; charset = 'latin9x'; charset=l9",
        "text/plain; format=a b; charset=iso-8859-15, text/plain",
        "; charset=iso-8859-15",
    ] {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {declared}\r\n\r\n");
        assert_whole(answered_raw(&gateway, &head, &[0xA4]).await, json!("€"));
    }
}

#[tokio::test]
async fn an_empty_answer_is_null() {
    let gateway = Gateway::start().await;
    assert_whole(answered(&gateway, 204, &[], "").await, Value::Null);
    assert_whole(answered(&gateway, 200, &[JSON], "").await, Value::Null);
    assert_whole(answered(&gateway, 204, &[GZIP], "").await, Value::Null);
}

#[tokio::test]
async fn a_trickling_body_times_out_at_the_deadline() {
    let gateway = Gateway::start().await;
    let trickle = |_| {
        reply::stream(stream::unfold((), |()| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Some((Bytes::from_static(b"a"), ()))
        }))
    };
    let origin = Origin::on(Protocol::Http1).reply(trickle).await;
    let tool = gateway.tool_with(&origin.url(), json!({"timeout_ms": 1500})).await;

    let reply = tool.call().await;
    reply.failure("timeout", true);
    let duration = reply.json["duration_ms"].as_u64().unwrap();
    assert!((1400..8000).contains(&duration), "{duration} ms");
}

#[tokio::test]
async fn a_complete_body_needs_no_close_notify() {
    let gateway = Gateway::start().await;
    let plain = br#"{"a":1}"#.to_vec();
    for (encoding, body) in [("Content-Encoding: gzip\r\n", gzip(&plain)), ("", plain)] {
        for framing in [format!("Content-Length: {}", body.len()), "Connection: close".to_owned()] {
            let head = format!("HTTP/1.1 200 OK\r\n{encoding}{framing}\r\n\r\n");
            assert_whole(answered_raw(&gateway, &head, &body).await, json!({"a": 1}));
        }
    }
}

#[tokio::test]
async fn a_body_cut_short_is_a_bad_response() {
    let gateway = Gateway::start().await;
    let gzipped = gzip(br#"{"state":"shipped","carrier":"post"}"#);
    for (framing, body) in [
        ("Content-Length: 100", &b"{}"[..]),
        ("Transfer-Encoding: chunked", b"2\r\n{}\r\n"),
        ("Content-Encoding: gzip\r\nConnection: close", &gzipped[..gzipped.len() / 2]),
    ] {
        let head = format!("HTTP/1.1 200 OK\r\n{framing}\r\n\r\n");
        answered_raw(&gateway, &head, body).await.failure("bad_response", true);
    }
}

#[tokio::test]
async fn what_is_not_http_is_a_bad_response() {
    let gateway = Gateway::start().await;
    let many_headers = format!("HTTP/1.1 200 OK\r\n{}\r\n", "X-Filler: a\r\n".repeat(5000));
    for head in ["SSH-2.0-Server\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: minus one\r\n\r\n", &many_headers] {
        answered_raw(&gateway, head, b"").await.outcome("bad_response");
    }
}

#[tokio::test]
async fn an_interim_response_is_skipped() {
    let gateway = Gateway::start().await;
    let head = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n";
    assert_whole(answered_raw(&gateway, head, b"{}").await, json!({}));
}

#[tokio::test]
async fn numbers_keep_their_digits() {
    let gateway = Gateway::start().await;
    let numbers = "[9007199254740993,123456789012345678901234567890,0.10000000000000000001,1.50]";
    let reply = answered(&gateway, 200, &[JSON], numbers).await;
    reply.outcome("ok");
    assert!(reply.text.contains(&format!(r#""result":{numbers}"#)), "{}", reply.text);
}

#[tokio::test]
async fn json_nested_too_deep_is_text() {
    let gateway = Gateway::start().await;
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    assert_whole(answered(&gateway, 200, &[JSON], deep.clone()).await, json!(deep));
}

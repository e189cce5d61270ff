//! `Content-Encoding`, as servers really use it.

use flate2::read::{DeflateEncoder, ZlibEncoder};

use super::*;

const BODY: &[u8] = br#"{"state":"shipped"}"#;

fn zlib(bytes: &[u8]) -> Vec<u8> {
    read_all(ZlibEncoder::new(bytes, Compression::default()))
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
    zstd_safe::compress(&mut frame, bytes, 3).unwrap();
    frame
}

/// One block that is stored as it is, and an empty last one. `tests/clients` has a real encoder's output.
fn brotli(bytes: &[u8]) -> Vec<u8> {
    [&((bytes.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], bytes, &[3]].concat()
}

fn each_coding() -> [(&'static str, Vec<u8>); 6] {
    let bare = read_all(DeflateEncoder::new(BODY, Compression::default()));
    [
        ("gzip", gzip(BODY)),
        ("X-GZIP", gzip(BODY)),
        ("deflate", zlib(BODY)),
        ("deflate", bare),
        ("br", brotli(BODY)),
        ("zstd", zstd(BODY)),
    ]
}

async fn answered_in(gateway: &Gateway, coding: &str, body: &[u8]) -> Reply {
    let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {}\r\n\r\n", body.len());
    answered_raw(gateway, &head, body).await
}

#[track_caller]
fn assert_shipped(reply: Reply) {
    assert_whole(reply, json!({"state": "shipped"}));
}

#[tokio::test]
async fn each_is_decoded_and_stray_bytes_after_it_are_ignored() {
    let gateway = Gateway::start().await;
    for (coding, encoded) in each_coding() {
        for stray in [&b""[..], b"\n", b"\x1f", &[0; 512], b"(Page made in 0.1 s)"] {
            assert_shipped(answered_in(&gateway, coding, &[&encoded, stray].concat()).await);
        }
    }
}

#[tokio::test]
async fn each_leaves_its_connection_for_the_next_call() {
    let gateway = Gateway::start().await;
    for (coding, encoded) in each_coding() {
        let answer = move |_| reply::bytes(200, &[("content-encoding", coding)], encoded.clone());
        let origin = Origin::on(Protocol::Http1).reply(answer).await;
        let tool = gateway.tool(&origin.url()).await;
        assert_shipped(tool.call().await);
        assert_shipped(tool.call().await);
        assert_eq!(origin.connections(), 1, "{coding}");
    }
}

#[tokio::test]
async fn a_stream_that_is_unfinished_or_corrupt_is_a_bad_response() {
    let gateway = Gateway::start().await;
    let (first, second) = BODY.split_at(7);
    let unfinished_second =
        [("gzip", [gzip(first), gzip(second)].concat()), ("zstd", [zstd(first), zstd(second)].concat())];
    for (coding, encoded) in each_coding().into_iter().chain(unfinished_second) {
        answered_in(&gateway, coding, &encoded[..encoded.len() - 1]).await.failure("bad_response", true);
        answered_in(&gateway, coding, &[0xff; 40]).await.failure("bad_response", true);
    }
}

#[tokio::test]
async fn streams_can_follow_and_enclose_each_other() {
    let gateway = Gateway::start().await;
    let (first, second) = BODY.split_at(7);
    let skipped = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    for (coding, encoded) in [
        ("gzip", [gzip(first), gzip(b""), gzip(second)].concat()),
        ("zstd", [skipped.clone(), zstd(first), skipped, zstd(second)].concat()),
        ("gzip, gzip", gzip(&gzip(BODY))),
        ("br, identity,deflate\r\nContent-Encoding: zstd , gzip", gzip(&zstd(&zlib(&brotli(BODY))))),
        ("UTF-8, gzip", gzip(BODY)),
    ] {
        assert_shipped(answered_in(&gateway, coding, &encoded).await);
    }
    let five_times = (0..5).fold(BODY.to_vec(), |inner, _| gzip(&inner));
    let refused = answered_in(&gateway, &["gzip"; 5].join(","), &five_times).await;
    assert!(refused.failure("bad_response", true).contains("more than 4 times"), "{}", refused.text);
}

#[tokio::test]
async fn a_transfer_coding_is_undone_too() {
    let (gateway, encoded) = (Gateway::start().await, gzip(&zlib(BODY)));
    let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\nContent-Encoding: deflate\r\n\r\n";
    let chunks = [format!("{:x}\r\n", encoded.len()).as_bytes(), &encoded, b"\r\n0\r\n\r\n"].concat();
    assert_shipped(answered_raw(&gateway, head, &chunks).await);
}

#[tokio::test]
async fn only_a_real_coding_that_is_not_decoded_is_an_error() {
    let gateway = Gateway::start().await;
    for label in ["UTF-8", "none", "binary", "8bit", "identity", "aws-chunked", "application/json", ""] {
        assert_shipped(answered_in(&gateway, label, BODY).await);
    }
    for coding in ["compress", "aes128gcm", "dcb", "xz"] {
        assert!(answered_in(&gateway, coding, BODY).await.failure("bad_response", true).contains(coding));
    }
}

#[tokio::test]
async fn a_window_is_bounded_and_charged_to_its_organisation() {
    let gateway = Site::new().await.set("limits.org_buffered_bytes", 4 << 20).start().await;
    // One letter, in a frame that asks for a window of 1 KiB times two to this power.
    let frame = |power: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, power << 3, 9, 0, 0, b'a'];
    assert_whole(answered_in(&gateway, "zstd", &frame(10)).await, json!("a"));
    let bomb = &include_bytes!("../../../fuzz/seeds/answer/brotli_bomb")[5..];
    for (coding, body, cause) in [
        ("zstd", &frame(13)[..], "short of memory"),
        ("br", bomb, "short of memory"),
        ("zstd", &frame(14), "over 8 MiB"),
    ] {
        let reply = answered_in(&gateway, coding, body).await;
        assert!(reply.failure("bad_response", true).contains(cause), "{}", reply.text);
    }
    assert_cut(answered_in(&Gateway::start().await, "br", bomb).await, &"a".repeat(CAP));
}

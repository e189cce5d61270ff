//! Heads that are untidy or long are read, as long as the body's framing is certain.

use super::*;

#[tokio::test]
async fn an_untidy_head_is_read() {
    let gateway = Gateway::start().await;
    let (many, long) = ("Set-Cookie: a=b\r\n".repeat(990), format!("X-Policy: {}\r\n", "a".repeat(95_000)).repeat(3));
    for lines in [
        "X-Folded: a\r\n b\r\n\tc\r\n",
        "X-Spaced : a\r\n",
        "Not a header\r\n",
        "X Name: a\r\n",
        ": no name\r\n",
        "X-Control: a\x01b\r\n",
        "X-Név: ž\r\n",
        "X-Bare: a\n",
        "Content-Length: 2\r\n",
        "Content-Length: 2, 2\r\n",
        &many,
        &long,
    ] {
        let head = format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 2\r\n\r\n");
        assert_whole(answered_raw(&gateway, &head, b"{}stray").await, json!({}));
    }
    for head in
        ["HTTP/1.1 200\r\n\r\n", "HTTP/1.0 200 Výborně\n\n", "\r\nHTTP/1.1 200 OK\r\nContent-Length : 2\r\n\r\n"]
    {
        assert_whole(answered_raw(&gateway, head, b"{}").await, json!({}));
    }
}

#[tokio::test]
async fn a_long_head_is_read_over_http2() {
    let gateway = Gateway::start().await;
    let cookie = "a".repeat(1000);
    let origin = Origin::on(Protocol::Http2).reply(move |_| reply::bytes(200, &[("set-cookie", &*cookie); 100], "{}"));
    assert_whole(gateway.tool(&origin.await.url()).await.call().await, json!({}));
}

#[tokio::test]
async fn conflicting_lengths_are_refused_and_their_connection_closed() {
    let gateway = Gateway::start().await;
    for lengths in [
        "2\r\nContent-Length: 3",
        "2\r\nContent-Length : 3",
        "2, 3",
        "2\r\n 3",
        "+2",
        "3\x01",
        "2\r\nContent-Length\x7f: 3",
        "2\r\n \x01",
        "2\r\nX: a\r\n Transfer-Encoding: chunked",
    ] {
        let origin = Origin::on(Protocol::Http1).script(move |mut wire, _| async move {
            wire.message().await;
            wire.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {lengths}\r\n\r\n{{}} ")).await;
            wire.until_closed().await;
        });
        let origin = origin.await;
        gateway.tool(&origin.url()).await.call().await.failure("bad_response", true);
        origin.wait_for_no_connections().await;
    }
}

#[tokio::test]
async fn a_head_past_the_limit_says_so() {
    let gateway = Gateway::start().await;
    for lines in ["X: a\r\n".repeat(1001), format!("X: {}\r\n", "a".repeat(400_000))] {
        let reply = answered_raw(&gateway, &format!("HTTP/1.1 200 OK\r\n{lines}\r\n"), b"{}").await;
        assert!(reply.failure("bad_response", true).contains("than the gateway reads"), "{}", reply.text);
    }
}

#[tokio::test]
async fn a_long_head_is_charged_to_its_organisation() {
    let gateway = Site::new().await.set("limits.org_buffered_bytes", 400_000).start().await;
    let head = |bytes| format!("HTTP/1.1 200 OK\r\nX: {}\r\n\r\n", "a".repeat(bytes));
    assert_whole(answered_raw(&gateway, &head(60_000), b"{}").await, json!({}));
    let reply = answered_raw(&gateway, &head(70_000), b"{}").await;
    assert!(reply.failure("bad_response", true).contains("short of memory"), "{}", reply.text);
}

#[tokio::test]
async fn a_connection_is_not_kept_after_a_long_head_or_a_length_beside_chunks() {
    // There is room for two long heads, so the third call needs the first one's back.
    let gateway = Site::new().await.set("limits.org_buffered_bytes", 3 << 20).start().await;
    for line in [format!("X: {}", "a".repeat(70_000)), "Content-Length: 1".to_owned()] {
        let answer = format!("HTTP/1.1 200 OK\r\n{line}\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{{}}\r\n0\r\n\r\n");
        let origin = Origin::on(Protocol::Http1).script(move |mut wire, _| {
            let answer = answer.clone();
            async move {
                while !wire.message().await.is_empty() {
                    wire.send(&answer).await;
                }
            }
        });
        let origin = origin.await;
        let tool = gateway.tool(&origin.url()).await;
        for _ in 0..3 {
            assert_whole(tool.call().await, json!({}));
        }
        assert_eq!(origin.connections(), 3);
    }
}

//! What is sent again when a connection ends under a request, and what never is.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::*;
use crate::support::{Stream, Wire};

const EMPTY_OBJECT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";

/// Answers the first request on each connection, and closes with `farewell` when the second has arrived.
async fn closing(farewell: &'static str) -> Origin {
    let script = move |mut wire: Wire<_>, _| async move {
        wire.message().await;
        wire.send(EMPTY_OBJECT).await;
        wire.message().await;
        wire.send(farewell).await;
    };
    Origin::on(Protocol::Http1).script(script).await
}

#[tokio::test]
async fn a_close_that_races_the_write_is_maybe_delivered_and_not_resent() {
    let gateway = Gateway::start().await;
    let mapped = ["POST", "PUT", "PATCH", "DELETE"].map(|method| json!({"request": {"method": method}}));
    for fields in
        mapped.into_iter().chain([json!({}), json!({"request": {"method": "GET"}, "delivery": "at_most_once"})])
    {
        let origin = closing("").await;
        let tool = gateway.tool_with(&origin.url(), fields).await;
        tool.call().await.outcome("ok");
        tool.call().await.failure("unreachable", true);
        assert_eq!(origin.connections(), 1);
        tool.call().await.outcome("ok");
    }
}

#[tokio::test]
async fn a_get_that_meets_a_closing_connection_is_sent_on_a_new_one() {
    let gateway = Gateway::start().await;
    for farewell in ["", "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n"] {
        let origin = closing(farewell).await;
        let tool = gateway.tool_with(&origin.url(), json!({"request": {"method": "GET"}})).await;
        for connections in 1..=3 {
            tool.call().await.outcome("ok");
            assert_eq!(origin.connections(), connections);
        }
    }
}

#[tokio::test]
async fn a_get_is_sent_again_only_once_and_with_all_its_headers() {
    let gateway = Gateway::start().await;
    let (seen, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let origin = Origin::on(Protocol::Http1).script(move |mut wire, number| {
        let seen = seen.clone();
        async move {
            if number == 0 {
                wire.message().await;
                wire.send(EMPTY_OBJECT).await;
            }
            seen.send(wire.message().await).unwrap();
        }
    });
    let origin = origin.await;
    let tool = gateway.tool_with(&origin.url(), json!({"request": {"method": "GET"}, "headers": {"X-Key": "k"}})).await;
    tool.call().await.outcome("ok");
    tool.call().await.failure("unreachable", true);
    assert_eq!(origin.connections(), 2);
    assert_eq!(requests.recv().await, requests.recv().await);
    tool.call().await.failure("unreachable", true);
    assert_eq!(origin.connections(), 3);
}

#[tokio::test]
async fn a_connection_is_given_up_before_its_keep_alive_hint() {
    let gateway = Gateway::start().await;
    let hints =
        [("timeout=2", 2), ("max=100, Timeout = \"1\"", 2), ("timeout=0", 2), ("timeout=60", 1), ("timeout=-1", 1)];
    let checks = hints.map(async |(hint, connections)| {
        let origin = Origin::on(Protocol::Http1).reply(move |_| reply::bytes(200, &[("keep-alive", hint)], "{}")).await;
        let tool = gateway.tool(&origin.url()).await;
        tool.call().await.outcome("ok");
        tokio::time::sleep(Duration::from_millis(1050)).await;
        tool.call().await.outcome("ok");
        assert_eq!(origin.connections(), connections, "{hint}");
    });
    join_all(checks).await;
}

/// Ends its first connection with a GOAWAY, once a request has begun on it.
async fn going_away(last_stream: u8, reason: h2::Reason) -> Origin {
    const HEADERS: u8 = 1;
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];

    let script = move |mut wire: Wire<Stream>, number| async move {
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
        wire.send([0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, u32::from(reason) as u8]).await;
        wire.0.shutdown().await.unwrap();
        wire.until_closed().await;
    };
    Origin::on(Protocol::Http2).script(script).await
}

#[tokio::test]
async fn a_stream_is_resent_only_if_goaway_leaves_it_unprocessed() {
    let gateway = Gateway::start().await;
    for reason in
        [h2::Reason::NO_ERROR, h2::Reason::INTERNAL_ERROR, h2::Reason::ENHANCE_YOUR_CALM, h2::Reason::REFUSED_STREAM]
    {
        let (below, at) = (going_away(0, reason).await, going_away(1, reason).await);
        let booking =
            async |origin: &Origin| gateway.tool_with(&origin.url(), json!({"delivery": "at_most_once"})).await;
        booking(&below).await.call().await.outcome("ok");
        booking(&at).await.call().await.failure("unreachable", true);
        assert_eq!((below.connections(), at.connections()), (2, 1), "{reason}");
    }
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

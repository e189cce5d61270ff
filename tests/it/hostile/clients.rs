//! Clients that send slowly, stop halfway or do not read.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::capped::{Capped, PATIENT_MS};
use super::http2;
use crate::support::{Gate, Origin, Protocol, Wire, reply, soon};

/// Sends `opening`, then a byte now and then. Returns what the gateway said before it hung up.
async fn dawdle(capped: &Capped, opening: &str) -> String {
    let mut wire = Wire::connect(capped.addr).await;
    wire.send(opening).await;
    let (reader, mut writer) = wire.0.split();
    let mut reader = Wire(tokio::io::join(reader, tokio::io::sink()));
    let drip = async {
        while writer.write_all(b"a").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::join!(reader.until_closed(), soon("the gateway to stop reading", drip)).0
}

#[tokio::test]
async fn dripping_headers_and_bodies_do_not_extend_their_timeouts() {
    let site = Capped::site().await.set("server.header_timeout_secs", 2).set("server.body_timeout_secs", 2);
    let capped = Capped::on(site).await;
    let in_headers = capped.raw_post("/v1/calls") + "X-Filler: " + &"a".repeat(30_000);
    let in_body = capped.raw_post("/v1/calls") + "Content-Length: 1000000\r\n\r\n";
    let crowd = |opening| join_all((0..150).map(|_| dawdle(&capped, opening)));
    let (headers, bodies) = capped.withstands(async { tokio::join!(crowd(&in_headers), crowd(&in_body)) }).await;
    assert!(headers.iter().all(String::is_empty), "{headers:?}");
    assert!(bodies.iter().all(|response| response.starts_with("HTTP/1.1 408")), "{bodies:?}");
}

#[tokio::test]
async fn unfinished_bodies_beyond_the_cap_are_turned_away() {
    let capped = Capped::on(Capped::site().await.set("server.body_timeout_secs", 2)).await;
    let request = capped.raw_post("/v1/calls") + "Content-Length: 1000001\r\n\r\n" + &" ".repeat(1_000_000);
    let statuses = join_all((0..300).map(|_| async {
        let mut wire = Wire::connect(capped.addr).await;
        wire.send(&request).await;
        wire.message().await.split(' ').nth(1).unwrap_or("reset").to_owned()
    }))
    .await;
    // A refusal can be lost to a reset when its client is still sending.
    assert!(statuses.iter().all(|status| ["408", "503", "reset"].contains(&status.as_str())), "{statuses:?}");
    assert!(statuses.iter().any(|status| status == "503"), "{statuses:?}");
    capped.recovers().await;
}

#[tokio::test]
async fn clients_that_close_their_half_mid_call_leave_nothing_behind() {
    let (capped, gate) = (Capped::start().await, Gate::default());
    let origin = Origin::on(Protocol::Http2).behind(&gate).await;
    let tool = capped.tool_with(&origin.url(), json!({"timeout_ms": PATIENT_MS})).await;
    let body = json!({"tool": tool.name}).to_string();
    let request = format!("{}Content-Length: {}\r\n\r\n{body}", capped.raw_post("/v1/calls"), body.len());
    let load = async {
        let mut wires = Vec::new();
        for sent in [&request[..], &request[..request.len() - 1], &request[..20]].repeat(50) {
            let mut wire = Wire::connect(capped.addr).await;
            wire.send(sent).await;
            wires.push(wire);
        }
        origin.wait_for_requests(50).await;
        for wire in &mut wires {
            wire.0.shutdown().await.unwrap();
        }
        join_all(wires.iter_mut().map(Wire::until_closed)).await;
        gate.open();
    };
    capped.withstands(load).await;
    assert_eq!(origin.requests().len(), 50);
}

#[tokio::test]
async fn clients_that_pipeline_and_never_read_are_dropped() {
    let site = Capped::site().await.set("server.header_timeout_secs", 2).set("server.idle_timeout_secs", 2);
    let capped = Capped::on(site).await;
    let requests = "GET /openapi.json HTTP/1.1\r\nHost: a\r\n\r\n".repeat(1000);
    assert!(capped.get("/openapi.json").await.expect(200).text.len() > 10_000);
    let deaf = (0..20).map(|_| async {
        let mut tcp = TcpStream::connect(capped.addr).await.unwrap();
        while tcp.write_all(requests.as_bytes()).await.is_ok() {}
    });
    capped.withstands(soon("the gateway to hang up", join_all(deaf))).await;
}

#[tokio::test]
async fn results_that_http2_clients_never_read_are_bounded() {
    const RESULT_BYTES: usize = 512 << 10;
    let capped = Capped::on(Capped::site().await.set("limits.result_max_bytes", RESULT_BYTES as i64)).await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::bytes(200, &[], "a".repeat(RESULT_BYTES))).await;
    let tool = capped.tool_with(&origin.url(), json!({"timeout_ms": PATIENT_MS})).await;

    let mut client = http2::connect(&capped, 0).await;
    let mut unread = Vec::new();
    // The gateway may end this by refusing a call or by hanging up.
    for _ in 0..500 {
        let Ok(response) = http2::call(&mut client, &tool) else { break };
        match soon("the head of a response", response).await {
            Ok(response) if response.status() == 200 => unread.push(response),
            _ => break,
        }
    }
    assert!(!unread.is_empty());
    drop((client, unread));
    capped.recovers().await;
}

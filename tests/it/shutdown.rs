//! Stopping on a signal.

use tokio::net::TcpStream;

use crate::support::{Gate, Origin, Protocol, Site, Wire, eventually};

#[tokio::test]
async fn sigterm_stops_accepting_and_lets_running_calls_finish() {
    let mut gateway = Site::new().await.set("server.workers", 2).start().await;
    let gate = Gate::default();
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let tool = gateway.tool_with(&origin.url(), serde_json::json!({"timeout_ms": 25_000})).await;
    let calls: Vec<_> = (0..4).map(|_| tool.spawn_call()).collect();
    origin.wait_for_requests(4).await;

    gateway.process.signal("TERM");
    eventually("the listener to close", async || TcpStream::connect(gateway.addr).await.is_err()).await;
    if let Ok(ready) = gateway.ops.request(http::Method::GET, "/readyz").send().await {
        assert_eq!(ready.status(), 503);
    }
    assert!(!gateway.process.has_ended());

    gate.open();
    for call in calls {
        call.await.unwrap().outcome("ok");
    }
    assert_eq!(gateway.process.exit().await.code, Some(0));
}

#[tokio::test]
async fn idle_connections_do_not_hold_up_the_exit() {
    let site = Site::new().await.set("server.header_timeout_secs", 300).set("server.idle_timeout_secs", 300);
    for signal in ["TERM", "INT"] {
        let gateway = site.start().await;
        let _silent = Wire::connect(gateway.addr).await;
        let kept_alive = gateway.with_key(None);
        kept_alive.get("/no-such-route").await.expect(404);
        assert_eq!(gateway.stop(signal).await.code, Some(0), "{signal}");
    }
}

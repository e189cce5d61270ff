//! `toolgate check-health`, and the delay between SIGTERM and the drain.

use std::time::{Duration, Instant};

use tokio::net::TcpListener;

use super::*;
use crate::support::net::closed_port;

async fn check_health(site: &Site, ops: impl ToString) -> Exit {
    site.clone().set("server.ops_listen", ops.to_string()).run(&["check-health"]).await
}

#[tokio::test]
async fn a_ready_gateway_is_healthy_also_by_its_wildcard_address() {
    let gateway = Gateway::start().await;
    for host in ["127.0.0.1", "0.0.0.0"] {
        let exit = check_health(&gateway.site, format!("{host}:{}", gateway.ops.addr.port())).await;
        assert_eq!((exit.code, &*exit.stdout), (Some(0), "ready\n"), "{exit:?}");
    }
}

#[tokio::test]
async fn a_closed_or_silent_port_is_unhealthy() {
    let (site, closed, silent) = (Site::bare().await, closed_port(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    for address in [closed.local_addr().unwrap(), silent.local_addr().unwrap()] {
        assert_complaint(&check_health(&site, address).await, 1, &format!("no gateway answers on {address}"));
    }
}

#[tokio::test]
async fn during_the_drain_delay_it_is_not_ready_but_serves_and_sheds_connections() {
    let gateway = Site::new().await.set("server.drain_delay_secs", 120).start().await;
    let origin = Origin::start().await;
    let tool = gateway.tool(&origin.url()).await;
    assert!(!tool.call().await.headers.contains_key("connection"));

    gateway.process.signal("TERM");
    eventually("readiness to end", async || gateway.ops.get("/readyz").await.status == 503).await;
    gateway.ops.get("/healthz").await.expect(200);
    assert_complaint(&check_health(&gateway.site, gateway.ops.addr).await, 1, "is not ready");
    for _ in 0..2 {
        let reply = tool.call().await;
        reply.outcome("ok");
        assert_eq!(reply.headers["connection"], "close");
    }
    assert_eq!(gateway.stop("INT").await.code, Some(0), "SIGINT cuts the delay short");
}

#[tokio::test]
async fn it_exits_by_itself_after_the_drain_delay() {
    let gateway = Site::new().await.set("server.drain_delay_secs", 0.5).start().await;
    let signalled = Instant::now();
    assert_eq!(gateway.stop("TERM").await.code, Some(0));
    assert!(signalled.elapsed() >= Duration::from_millis(500));
}

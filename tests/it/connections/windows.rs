//! How much an HTTP/2 endpoint may send without waiting.

use bytes::Bytes;
use tokio::sync::mpsc;

use super::*;

/// Answers each request at once, and reports how much it could have sent with that.
async fn reporting_windows() -> (Origin, mpsc::UnboundedReceiver<usize>) {
    let (report, windows) = mpsc::unbounded_channel();
    let origin = Origin::on(Protocol::Http2).script(move |wire, _| {
        let report = report.clone();
        async move {
            let handshake = h2::server::Builder::new().max_send_buffer_size(1 << 30).handshake::<_, Bytes>(wire.0);
            let mut connection = handshake.await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                let mut body = respond.send_response(http::Response::new(()), false).unwrap();
                body.reserve_capacity(1 << 30);
                report.send(body.capacity()).unwrap();
                body.send_data("{}".into(), true).unwrap();
            }
        }
    });
    (origin.await, windows)
}

#[tokio::test]
async fn a_mebibyte_fits_on_as_many_connections_as_an_organisation_is_allowed() {
    let site = Site::new().await.set("pool.org_wide_connections", 1).set("egress.allow_orgs", vec!["*"]);
    let gateway = site.start().await;
    let window_for = async |api: &Api| {
        let (origin, mut windows) = reporting_windows().await;
        api.tool(&origin.url()).await.call().await.outcome("ok");
        (windows.recv().await.unwrap(), origin)
    };
    let (first, second) = (window_for(&gateway).await, window_for(&gateway).await);
    let others = window_for(&gateway.new_org("acme").await).await;
    assert_eq!([first.0, second.0, others.0], [1280 << 10, 64 << 10, 1280 << 10]);

    drop(first);
    crate::support::eventually("a closed connection's place", async || window_for(&gateway).await.0 > 1 << 20).await;
}

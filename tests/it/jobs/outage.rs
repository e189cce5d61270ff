//! While the store is down.

use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::{Connection, SqliteConnection};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// The connections through a relay, or `None` while it is cut.
type Links = Arc<Mutex<Option<JoinSet<()>>>>;

/// Takes a site's store away and gives it back.
enum Switch {
    SqliteLock { url: String, holder: Option<SqliteConnection> },
    PostgresRelay { links: Links, _relay: AbortOnDropHandle<()> },
}

impl Switch {
    async fn install(site: Site) -> (Site, Switch) {
        if let Some(file) = site.store_url().strip_prefix("sqlite://") {
            let url = format!("sqlite://{}", site.path(file).display());
            return (site, Switch::SqliteLock { url, holder: None });
        }
        let mut url = url::Url::parse(site.store_url()).unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let links = Arc::new(Mutex::new(Some(JoinSet::new())));
        let _relay = AbortOnDropHandle::new(tokio::spawn(relay(listener, server, links.clone())));
        (site.set("store.url", url.as_str()), Switch::PostgresRelay { links, _relay })
    }

    async fn cut(&mut self) {
        match self {
            Switch::SqliteLock { url, holder } => {
                let holder = holder.insert(SqliteConnection::connect(url).await.unwrap());
                sqlx::raw_sql("BEGIN IMMEDIATE").execute(holder).await.unwrap();
            }
            Switch::PostgresRelay { links, .. } => {
                let mut open = links.lock().take().unwrap();
                open.shutdown().await;
            }
        }
    }

    async fn restore(&mut self) {
        match self {
            Switch::SqliteLock { holder, .. } => holder.take().unwrap().close().await.unwrap(),
            Switch::PostgresRelay { links, .. } => *links.lock() = Some(JoinSet::new()),
        }
    }
}

async fn relay(listener: TcpListener, server: String, links: Links) {
    while let Ok((mut client, _)) = listener.accept().await {
        let server = server.clone();
        if let Some(links) = &mut *links.lock() {
            links.spawn(async move {
                let mut server = TcpStream::connect(server).await.unwrap();
                let _ = (client.set_nodelay(true), server.set_nodelay(true));
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            });
        }
    }
}

#[tokio::test]
async fn calls_that_need_the_store_are_refused_and_the_others_go_on() {
    let (site, mut store) = Switch::install(site(&[]).await).await;
    let (gateway, guarded, healthy) = (site.start().await, Origin::start().await, Origin::start().await);
    let (queued, live) = (gateway.tool(&guarded.url()).await, gateway.tool(&healthy.url()).await);
    let once = patient_tool(&gateway, &guarded.url(), "at_most_once").await;
    let asking = gateway.tool_with(&guarded.url(), json!({"ask_first": true})).await;
    let token = asking.call().await.outcome("needs_confirmation")["confirmation_token"].clone();
    let confirmed = json!({"confirmation_token": token});

    store.cut().await;
    let others_go_on = async || {
        live.call().await.outcome("ok");
        gateway.ops.get("/readyz").await.expect(200);
    };
    let (a, b, c, d, ()) = tokio::join!(
        queued.call_with(job("j")),
        once.call_with(json!({"call_id": "once"})),
        asking.call(),
        asking.call_with(confirmed.clone()),
        others_go_on(),
    );
    for reply in [a, b, c, d] {
        reply.refusal(503, "store_unavailable");
    }
    others_go_on().await;

    store.restore().await;
    deliver_another(&gateway).await;
    gateway.get("/v1/calls/j").await.refusal(404, "not_found");
    assert_eq!(guarded.connections(), 0);
    once.call_with(json!({"call_id": "once"})).await.outcome("ok");
    asking.call_with(confirmed).await.outcome("ok");
    queue(&queued, "j").await;
    ended(&gateway, "j", "done", "ok").await;
    assert_eq!(guarded.requests().len(), 3);
}

#[tokio::test]
async fn results_that_arrive_during_an_outage_are_not_lost() {
    let (site, mut store) = Switch::install(site(&[]).await).await;
    let (gateway, (origin, gate)) = (site.start().await, stalling().await);
    let tool = patient_tool(&gateway, &origin.url(), "at_most_once").await;
    queue(&tool, "j").await;
    let live = tool.spawn_call();
    origin.wait_for_requests(2).await;

    store.cut().await;
    gate.open();
    live.await.unwrap().outcome("ok");
    store.restore().await;
    ended(&gateway, "j", "done", "ok").await;
    assert_eq!(origin.requests().len(), 2);
}

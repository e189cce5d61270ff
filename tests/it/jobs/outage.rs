//! While the store is down.

use std::time::Duration;

use sqlx::{Connection, SqliteConnection};

use super::*;
use crate::support::Relay;

/// Takes a site's store away and gives it back.
enum Switch {
    SqliteLock { url: String, holder: Option<SqliteConnection> },
    Postgres(Relay),
}

impl Switch {
    async fn install(site: Site) -> (Site, Switch) {
        if let Some(file) = site.store_url().strip_prefix("sqlite://") {
            let url = format!("sqlite://{}", site.path(file).display());
            return (site, Switch::SqliteLock { url, holder: None });
        }
        let (site, relay) = Relay::install(site).await;
        (site, Switch::Postgres(relay))
    }

    async fn cut(&mut self) {
        match self {
            Switch::SqliteLock { url, holder } => {
                let holder = holder.insert(SqliteConnection::connect(url).await.unwrap());
                sqlx::raw_sql("BEGIN IMMEDIATE").execute(holder).await.unwrap();
            }
            Switch::Postgres(relay) => relay.cut().await,
        }
    }

    async fn restore(&mut self) {
        match self {
            Switch::SqliteLock { holder, .. } => holder.take().unwrap().close().await.unwrap(),
            Switch::Postgres(relay) => relay.restore(),
        }
    }
}

#[tokio::test]
async fn a_tool_with_a_rate_limit_is_refused_and_the_refusal_uses_none_of_it() {
    let (site, mut store) = Switch::install(site(&[]).await).await;
    let (gateway, origin) = (site.start().await, Origin::start().await);
    let fields = json!({"rate_limits": [{"calls": 1, "per_secs": 3600}], "timeout_ms": 1000});
    let tool = gateway.tool_with(&origin.url(), fields).await;
    store.cut().await;
    tool.call().await.refusal(503, "store_unavailable");
    assert_eq!(origin.connections(), 0);
    store.restore().await;
    eventually("the call to pass", async || tool.call().await.json["ok"] == true).await;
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

#[tokio::test]
async fn a_finished_job_is_not_taken_up_again_when_the_outage_outlasts_its_lease() {
    const TIMEOUT: Duration = Duration::from_secs(10);
    let (site, mut store) = Switch::install(site(&[0.1]).await.set("background.lease_grace_secs", 2)).await;
    let (gateway, (origin, gate)) = (site.start().await, stalling().await);
    let mut ids = Vec::new();
    for delivery in ["standard", "at_most_once"] {
        let fields = json!({"delivery": delivery, "timeout_ms": TIMEOUT.as_millis()});
        let tool = gateway.tool_with(&origin.url(), fields).await;
        for number in 0..10 {
            ids.push(format!("{delivery}_{number}"));
            queue(&tool, ids.last().unwrap()).await;
        }
    }
    origin.wait_for_requests(ids.len()).await;

    store.cut().await;
    gate.open();
    tokio::time::sleep(TIMEOUT + Duration::from_secs(4)).await;
    store.restore().await;
    for id in &ids {
        assert_eq!(attempts(&ended(&gateway, id, "done", "ok").await).len(), 1);
    }
    assert_eq!(origin.requests().len(), ids.len());
}

#[tokio::test]
async fn a_claim_that_lands_after_its_deadline_is_given_up() {
    let (gateway, origin) = (site(&[]).await.start().await, Origin::start().await);
    let tool = patient_tool(&gateway, &origin.url(), "at_most_once").await;
    let mut blocker = gateway.site.connect_to_store().await;
    let lock = if gateway.site.is_on_postgres() { "BEGIN; LOCK TABLE calls IN SHARE MODE" } else { "BEGIN IMMEDIATE" };
    sqlx::raw_sql(lock).execute(&mut blocker).await.unwrap();
    tool.call_with(json!({"call_id": "c", "timeout_ms": 1000})).await.refusal(503, "store_unavailable");
    blocker.close().await.unwrap();

    deliver_another(&gateway).await;
    eventually("the id to be free", async || gateway.get("/v1/calls/c").await.status == 404).await;
    assert_eq!(tool.call_with(json!({"call_id": "c"})).await.outcome("ok")["replayed"], false);
    assert_eq!(origin.requests().len(), 1);
}

//! PostgreSQL fails over: open connections go silent for good, and the last writes may be lost.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;

use super::cluster::Cluster;
use super::*;
use crate::support::{Gate, Origin, Relay};

async fn new_key(admin: &Api) -> (Api, String) {
    let made = admin.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent:write"]})).await.expect(201).json;
    (admin.with_key(made["key"].as_str()), made["id"].as_str().unwrap().to_owned())
}

async fn wait_for_status(api: &Api, status: u16) {
    eventually(&format!("the key to get {status}"), async || api.get("/v1/tools").await.status == status).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn under_load_a_replica_replaces_silent_connections_and_learns_of_a_revoked_key() {
    let (direct, origin) = (site().await.set("background.concurrency", 0).start().await, Origin::start().await);
    let (site, relay) = Relay::install(direct.site.clone().set("background.concurrency", 256)).await;
    let replica = site.start().await;
    let (tool, (doomed, key_id)) = (replica.tool(&origin.url()).await, new_key(&replica).await);
    let (accepted, over) = (AtomicUsize::new(0), Gate::default());
    let client = async |_| {
        while !over.is_open() {
            match tool.call_with(json!({"background": true})).await {
                reply if reply.status == 202 => _ = accepted.fetch_add(1, SeqCst),
                reply => _ = reply.refusal(503, "store_unavailable"),
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    let accept_more = async || {
        let goal = accepted.load(SeqCst) + 100;
        eventually("jobs to be accepted", async || accepted.load(SeqCst) > goal).await;
    };
    let failover = async {
        accept_more().await;
        relay.silence();
        direct.delete(&format!("/v1/keys/{key_id}")).await.expect(204);
        wait_for_status(&doomed, 401).await;
        accept_more().await;
        over.open();
    };
    tokio::join!(join_all((0..48).map(client)), failover);
    tool.call_with(json!({"call_id": "last", "background": true})).await.expect(202);
    delivered(&replica, "last").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_connection_cannot_keep_the_catalog_locked() {
    let direct = site().await.start().await;
    let (site, relay) = Relay::install(direct.site.clone()).await;
    let (replica, mut blocker) = (site.start().await, database(&direct.site).await);
    // The replica's write takes the catalog's lock, and then waits here with it.
    sqlx::raw_sql("BEGIN; LOCK TABLE api_keys IN SHARE MODE").execute(&mut blocker).await.unwrap();
    let key = json!({"org_id": "default", "scopes": ["call"]});
    let (cut_off, ()) = tokio::join!(replica.post("/v1/keys", key.clone()), async {
        let waiting = "SELECT COUNT(*)::text FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%api_keys%'";
        eventually("the write to wait", async || direct.site.select(waiting).await == "1").await;
        relay.silence();
        blocker.close().await.unwrap();
    });
    cut_off.refusal(503, "store_unavailable");
    for gateway in [&direct, &replica] {
        eventually("a write", async || gateway.post("/v1/keys", key.clone()).await.status == 201).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_notices_that_the_store_lost_a_revision_and_gave_out_its_number_again() {
    let replica = site().await.start().await;
    let ((revoked, revoked_id), (lost, lost_id)) = (new_key(&replica).await, new_key(&replica).await);
    let other_history = format!(
        "BEGIN; DELETE FROM api_keys WHERE id IN ('{lost_id}', '{revoked_id}');
         UPDATE changes SET id = CASE kind WHEN 'key' THEN '{revoked_id}' ELSE 'another stamp' END
         WHERE revision = (SELECT value FROM revision); COMMIT"
    );
    replica.site.execute(&other_history).await;
    wait_for_status(&revoked, 401).await;
    wait_for_status(&lost, 401).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_leaves_an_old_server_that_still_answers() {
    let (old, new) = (Cluster::create().await, Cluster::create().await);
    let (old_site, new_site) =
        (site().await.set("store.url", old.url.as_str()), site().await.set("store.url", new.url.as_str()));
    let password = url::Url::parse(&old.url).unwrap().password().unwrap().to_owned();
    let newcomer = new_key(&*new_site.start().await).await.0;
    new_site.execute(&format!("ALTER USER toolgate PASSWORD '{password}'")).await;
    let (site, relay) = Relay::install(old_site).await;
    let replica = site.start().await;
    let (stale, _) = new_key(&replica).await;

    relay.redirect(&new.url);
    wait_for_status(&stale, 401).await;
    wait_for_status(&replica.with_key(newcomer.key()), 200).await;
}

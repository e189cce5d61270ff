//! What the control thread does on a schedule.

use std::sync::Arc;
use std::time::Duration;

use super::services::Services;
use crate::base::cache::Cache;
use crate::base::clock;
use crate::infra::egress;
use crate::infra::store::{Store, app_sockets, calls, confirmations, consents, counted_calls, grants, relay, sessions};
use crate::service::calls::jobs;
use crate::service::history::call_log;

const SECOND: Duration = Duration::from_secs(1);

pub fn spawn(services: &Services) {
    if let Some(inbox) = services.relay_inbox() {
        tokio::spawn(Arc::new(inbox).read_forever());
    }
    let Services { catalog, history, dedup, store, .. } = services;
    every(call_log::FLUSH_EVERY, &history.calls, |log| async move { log.flush().await });
    every(history.failures.flush_interval(), &history.failures, |failures| async move { failures.flush().await });
    tokio::spawn(Arc::clone(&history.stats).flush_forever());
    every(SECOND * 15, &history.stats, |stats| async move { stats.expire().await });
    every(SECOND, dedup, |dedup| async move { dedup.expire(clock::now()) });
    every(SECOND, store, |store| async move { jobs::promote_orphans(&store).await });
    every(SECOND, store, |store| async move { store.close_idle().await });
    every(SECOND * 5, store, purge_grants);
    every(SECOND * 30, services, follow_own_services);
    every(SECOND * 60, services, expire);
    every(SECOND * 60, store, expire_counted_calls);
    every(SECOND * 60, catalog, |catalog| async move {
        catalog.orgs().iter().flat_map(|org| [&org.sessions, &org.pages]).for_each(Cache::drop_expired);
    });
    every(SECOND * 300, catalog, |catalog| async move { catalog.orgs().iter().for_each(|org| org.sweep_grants()) });
    every(SECOND * 600, &history.calls, |log| async move {
        if let Err(error) = log.expire().await {
            tracing::warn!(%error, "cannot expire the call log");
        }
    });
}

/// Writes what is still in memory.
pub async fn finish(Services { history, store, .. }: &Services) {
    history.calls.flush().await;
    history.failures.flush().await;
    history.stats.flush().await;
    store.close().await;
}

fn every<T: Clone + Send + 'static, F: Future<Output = ()> + Send + 'static>(
    pause: Duration,
    state: &T,
    chore: fn(T) -> F,
) {
    let state = state.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(pause).await;
            chore(state.clone()).await;
        }
    });
}

async fn expire(Services { access, limiter, warming_pace, store, apps, .. }: Services) {
    access.api_rate.forget_idle();
    limiter.forget_idle();
    warming_pace.forget_idle();
    // The store logs a failure, and the next round takes what this one left.
    while let Ok(true) = store.write(|db| Box::pin(confirmations::expire_some(db))).await {}
    while let Ok(true) = store.write(|db| Box::pin(consents::expire_some(db))).await {}
    while let Ok(true) = store.write(|db| Box::pin(sessions::expire_some(db))).await {}
    if apps.relay.is_some() {
        let _ = store.write(|db| Box::pin(app_sockets::expire(db))).await;
        let _ = store.write(|db| Box::pin(relay::expire(db))).await;
    }
    while let Ok(true) = store.write(|db| Box::pin(calls::expire_some(db))).await {}
}

/// The organisations take turns, so that none can keep the others' rows from going.
async fn expire_counted_calls(store: Store) {
    while let Ok(org_ids) = store.query(|db| Box::pin(counted_calls::orgs_with_expired(db))).await
        && !org_ids.is_empty()
    {
        for org_id in org_ids {
            if store
                .write(move |db| Box::pin(async move { counted_calls::expire_some(db, &org_id).await }))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

/// Deletes the grants that ended with their integration's move or deletion.
async fn purge_grants(store: Store) {
    while let Ok(Some(set)) = store.query(|db| Box::pin(grants::ended_set(db))).await {
        if store.write(move |db| Box::pin(async move { grants::purge_some(db, &set).await })).await.is_err() {
            return;
        }
    }
}

/// The store or the proxy may move to another address, as in a failover, and the guard has to move with it.
async fn follow_own_services(Services { config, egress, .. }: Services) {
    if let Ok(found) = egress::own_services(&config, false).await {
        egress.set_own_services(&found);
    }
    if let Some(proxy) = egress.policy().proxy() {
        proxy.resolve().await;
    }
}

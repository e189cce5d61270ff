//! What the store's thread does on a schedule.

use std::sync::Arc;
use std::time::Duration;

use crate::infra::egress;
use crate::infra::store::{app_sockets, calls, confirmations, relay};
use crate::service::gateway::Gateway;
use crate::service::history::{call_log, failures};

pub fn spawn(gateway: &Arc<Gateway>) {
    let syncing = Arc::clone(gateway);
    tokio::spawn(async move { syncing.catalog.sync_forever().await });
    tokio::spawn(crate::dispatch::app::relay::read_forever(Arc::clone(gateway)));
    every(call_log::FLUSH_EVERY, gateway, |gateway| async move { call_log::flush(&gateway).await });
    let report_interval = failures::flush_interval(&gateway.config.failures);
    every(report_interval, gateway, |gateway| async move { failures::flush(&gateway).await });
    every(Duration::from_secs(1), gateway, |gateway| async move { gateway.replay.expire(crate::base::clock::now()) });
    every(Duration::from_secs(1), gateway, crate::service::jobs::promote_orphans);
    every(Duration::from_secs(30), gateway, follow_own_services);
    every(Duration::from_secs(60), gateway, |gateway| async move {
        gateway.api_rate.forget_idle();
        gateway.call_rate.forget_idle();
        // A failure is logged by the store, and the next round takes what this one left.
        let _ = gateway.store.write(|db| Box::pin(confirmations::expire(db))).await;
        if gateway.relay.is_some() {
            let _ = gateway.store.write(|db| Box::pin(app_sockets::expire(db))).await;
            let _ = gateway.store.write(|db| Box::pin(relay::expire(db))).await;
        }
        while let Ok(true) = gateway.store.write(|db| Box::pin(calls::expire_some(db))).await {}
    });
    every(Duration::from_secs(600), gateway, |gateway| async move {
        if let Err(error) = call_log::expire(&gateway.store).await {
            tracing::warn!(%error, "cannot expire the call log");
        }
    });
}

/// Writes what is still in memory.
pub async fn finish(gateway: &Arc<Gateway>) {
    call_log::flush(gateway).await;
    failures::flush(gateway).await;
    gateway.store.close().await;
}

fn every<F: Future<Output = ()> + Send + 'static>(
    pause: Duration,
    gateway: &Arc<Gateway>,
    chore: fn(Arc<Gateway>) -> F,
) {
    let gateway = Arc::clone(gateway);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(pause).await;
            chore(Arc::clone(&gateway)).await;
        }
    });
}

/// The store may move to another address, as in a failover, and the guard has to move with it.
async fn follow_own_services(gateway: Arc<Gateway>) {
    if let Ok(found) = egress::own_services(&gateway.config, false).await {
        gateway.egress.change_policy(|policy| policy.with_own_services(found));
    }
}

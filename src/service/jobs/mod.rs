//! Background calls: leased from the store and delivered from a thread of their own, within limits of their own.

mod attempt;
pub mod dead;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rand::seq::SliceRandom;

use crate::base::budget::{Budget, Share};
use crate::base::clock;
use crate::infra::store::{self, jobs};
use crate::infra::telemetry::metrics::METRICS;
use crate::service::catalog::Org;
use crate::service::gateway::{Gateway, Worker};

/// For retries that fall due, and for jobs that another replica accepted.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// Lets places free up, so that a lease takes many jobs at once.
const GATHER: Duration = Duration::from_millis(2);

/// Never returns, so that attempts outlive the leasing when the process stops.
pub async fn deliver_forever(worker: Arc<Worker>) {
    let gateway = &worker.gateway;
    while !gateway.draining.is_cancelled() {
        // The catalog's sync reports a store that is down.
        let _ = start_due(&worker).await;
        let _ = tokio::time::timeout(POLL_EVERY, gateway.jobs_changed.notified()).await;
        tokio::time::sleep(GATHER).await;
    }
    std::future::pending().await
}

pub async fn promote_orphans(gateway: Arc<Gateway>) {
    // In a queue that keeps up, their turn comes at once anyway.
    if METRICS.jobs_overdue.get() > 1.0 {
        let _ = gateway.store.write(|db| Box::pin(jobs::promote_orphans(db))).await;
    }
}

async fn start_due(worker: &Arc<Worker>) -> store::Result<()> {
    let gateway = &worker.gateway;
    let mut backlogs = gateway.store.query(|db| Box::pin(jobs::backlogs(db))).await?;
    // In another order each time, so that no organisation is always first.
    backlogs.shuffle(&mut rand::rng());
    METRICS.jobs_waiting.set(backlogs.iter().map(|(_, jobs, _)| jobs).sum());

    let now = clock::now();
    let due: Vec<_> = backlogs
        .into_iter()
        .filter_map(|(org_id, _, due_at)| Some((gateway.catalog.org(&org_id)?, due_at?)))
        .filter(|(org, due_at)| *due_at <= now && !org.is_suspended())
        .collect();
    METRICS.jobs_overdue.set(due.iter().map(|(_, due_at)| now - due_at).max().unwrap_or(0) as f64 / 1000.0);

    let fair_share = free(&gateway.jobs_running).div_ceil(due.len().max(1));
    let mut places: HashMap<_, _> = due
        .into_iter()
        .map(|(org, _)| (org.id.clone(), take_places(&org, &gateway.jobs_running, fair_share)))
        .collect();
    places.retain(|_, places| !places.is_empty());
    let grace = clock::millis(gateway.config.background.lease_grace_secs.get());
    let leases = places.into_iter().map(|(org_id, places)| async move {
        let count = places.len() as i64;
        let leasing =
            gateway.store.write(move |db| Box::pin(async move { jobs::lease(db, &org_id, count, grace).await }));
        for (job, (org_place, place)) in leasing.await?.into_iter().zip(places) {
            let worker = Arc::clone(worker);
            tokio::spawn(async move {
                let job = attempt::run(&worker, job).await;
                drop(org_place);
                worker.gateway.jobs_changed.notify_one();
                attempt::save(&worker.gateway, job).await;
                // Held until now, so that a stopping process waits for the result to be saved.
                drop(place);
                worker.gateway.jobs_changed.notify_one();
            });
        }
        Ok(())
    });
    futures_util::future::join_all(leases).await.into_iter().collect()
}

fn take_places(org: &Org, all: &Arc<Budget>, most: usize) -> Vec<(Share, Share)> {
    std::iter::from_fn(|| org.jobs_running.take(1).zip(all.take(1))).take(most).collect()
}

fn free(budget: &Budget) -> usize {
    budget.limit() - budget.used()
}

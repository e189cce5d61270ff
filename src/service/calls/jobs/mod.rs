//! Leases the background jobs that are due, and starts their attempts. It has a thread and limits of its own.

mod runner;

use std::sync::Arc;
use std::time::Duration;

use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;

pub use self::runner::JobRunner;
use crate::base::budget::{Budget, Share};
use crate::base::clock;
use crate::infra::store::{self, Store, jobs};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::stored::StoredCall;
use crate::service::catalog::Org;

/// For retries that fall due, and for jobs that another replica accepted.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// Lets places free up, so that one lease takes many jobs.
const GATHER: Duration = Duration::from_millis(2);

pub struct JobScheduler {
    pub runner: Arc<JobRunner>,
    /// The places of all organisations together.
    pub running: Arc<Budget>,
    pub draining: CancellationToken,
}

impl JobScheduler {
    /// Never returns, so that running attempts go on after leasing has stopped.
    pub async fn run_forever(self) {
        while !self.draining.is_cancelled() {
            // The catalog's sync reports a store that is down.
            let _ = self.start_due().await;
            let _ = tokio::time::timeout(POLL_EVERY, self.runner.durable.jobs_changed.notified()).await;
            tokio::time::sleep(GATHER).await;
        }
        std::future::pending().await
    }

    async fn start_due(&self) -> store::Result<()> {
        let mut backlogs = self.runner.durable.store.query(|db| Box::pin(jobs::backlogs(db))).await?;
        // The order changes each time, so that no organisation is always first.
        backlogs.shuffle(&mut rand::rng());
        METRICS.jobs_waiting.set(backlogs.iter().map(|(_, jobs, _)| jobs).sum());

        let now = clock::now();
        let due: Vec<_> = backlogs
            .into_iter()
            .filter_map(|(org_id, _, due_at)| Some((self.runner.catalog.org(&org_id)?, due_at?)))
            .filter(|(org, due_at)| *due_at <= now && !org.is_suspended())
            .collect();
        METRICS.jobs_overdue.set(due.iter().map(|(_, due_at)| now - due_at).max().unwrap_or(0) as f64 / 1000.0);

        let fair_share = (self.running.limit() - self.running.used()).div_ceil(due.len().max(1));
        let leases = due.into_iter().map(|(org, _)| {
            let places =
                std::iter::from_fn(|| org.jobs_running.take(1).zip(self.running.take(1))).take(fair_share).collect();
            self.lease(org, places)
        });
        futures_util::future::join_all(leases).await.into_iter().collect()
    }

    /// Each job gets a pair of places: one of its organisation's, and one of the gateway's.
    async fn lease(&self, org: Arc<Org>, places: Vec<(Share, Share)>) -> store::Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let (durable, org_id, count) = (&self.runner.durable, org.id.clone(), places.len() as i64);
        let grace = clock::millis(durable.settings.lease_grace_secs.get());
        let leasing =
            durable.store.write(move |db| Box::pin(async move { jobs::lease(db, &org_id, count, grace).await }));
        for (job, places) in leasing.await?.into_iter().zip(places) {
            tokio::spawn(deliver(Arc::clone(&self.runner), job, places));
        }
        Ok(())
    }
}

async fn deliver(runner: Arc<JobRunner>, job: StoredCall, (org_place, place): (Share, Share)) {
    let job = runner.run(job).await;
    drop(org_place);
    runner.durable.jobs_changed.notify_one();
    runner.save(job).await;
    // This place is held until now, so that a stopping process waits for the result to be saved.
    drop(place);
    runner.durable.jobs_changed.notify_one();
}

/// Moves the jobs whose process died to the head of their queue. In a queue that keeps up, they are there already.
pub async fn promote_orphans(store: &Store) {
    if METRICS.jobs_overdue.get() > 1.0 {
        let _ = store.write(|db| Box::pin(jobs::promote_orphans(db))).await;
    }
}

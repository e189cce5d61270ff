//! Leases the background jobs that are due, and starts their attempts. It has a thread and limits of its own.

mod clock_steps;
mod holdings;
mod runner;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;

use self::holdings::Holdings;
pub use self::runner::JobRunner;
use crate::base::budget::Share;
use crate::base::clock;
use crate::infra::store::jobs::{self, Wanted};
use crate::infra::store::{self, Store};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::account::OrgSerial;
use crate::model::call::stored::StoredCall;
use crate::service::catalog::Org;

/// For retries that fall due, and for jobs that another replica accepted.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// Lets places free up, so that one lease takes many jobs.
const GATHER: Duration = Duration::from_millis(2);

pub struct JobScheduler {
    runner: Arc<JobRunner>,
    /// A lane of its own, since no job starts while the scheduler waits.
    store: Store,
    holdings: Holdings,
    /// The organisations whose lease is on its way. Nobody else's waits for it.
    leasing: Mutex<HashSet<OrgSerial>>,
}

/// An organisation with jobs that are due, and the places that it has been given for them.
struct Claimant {
    org: Arc<Org>,
    most: usize,
    places: Vec<Share>,
}

impl JobScheduler {
    pub fn new(runner: JobRunner) -> Arc<Self> {
        let store = runner.durable.store.in_own_lane();
        Arc::new(Self { runner: Arc::new(runner), store, holdings: Holdings::default(), leasing: Mutex::default() })
    }

    /// Never returns, so that running attempts go on after leasing has stopped.
    pub async fn run_forever(self: Arc<Self>, draining: CancellationToken) {
        tokio::spawn(clock_steps::reschedule_forever(Arc::clone(&self.runner)));
        while !draining.is_cancelled() {
            // The catalog's sync reports a store that is down.
            match self.claimants().await {
                Ok(claimants) => share_places(claimants).for_each(|claimant| self.start_leasing(claimant)),
                Err(_) => self.holdings.store_failed(),
            }
            let _ = tokio::time::timeout(POLL_EVERY, self.runner.durable.jobs_changed.notified()).await;
            tokio::time::sleep(GATHER).await;
        }
        std::future::pending().await
    }

    async fn claimants(&self) -> store::Result<Vec<Claimant>> {
        let backlogs = self.store.query(|db| Box::pin(jobs::backlogs(db))).await?;
        METRICS.jobs_waiting.set(backlogs.iter().map(|(_, jobs, _)| jobs).sum());
        let now = clock::now();
        let due: Vec<_> = backlogs
            .into_iter()
            .filter_map(|(org_id, jobs, due_at)| Some((self.runner.catalog.org(&org_id)?, jobs, due_at?)))
            .filter(|(org, _, due_at)| *due_at <= now && !org.is_suspended())
            .collect();
        METRICS.jobs_overdue.set(due.iter().map(|(_, _, due_at)| now - due_at).max().unwrap_or(0) as f64 / 1000.0);

        // A lease brings whole requests, so it takes no more than would fit if all were as large as they can be.
        let largest = self.runner.dispatcher.limits.request_max_bytes * 4;
        let claimant = |(org, jobs, _): (Arc<Org>, i64, _)| Claimant {
            most: (jobs as usize).min(1 + org.memory.room() / largest),
            org,
            places: Vec::new(),
        };
        let leasing = self.leasing.lock();
        Ok(due.into_iter().filter(|(org, ..)| !leasing.contains(&org.serial)).map(claimant).collect())
    }

    fn start_leasing(self: &Arc<Self>, Claimant { org, places, .. }: Claimant) {
        self.leasing.lock().insert(org.serial);
        let this = Arc::clone(self);
        tokio::spawn(async move {
            match this.lease(&org, places).await {
                Ok(()) => this.holdings.store_worked(this.runner.durable.settings.lease_grace_secs.get()),
                // An organisation that keeps its own lane busy says nothing about the store.
                Err(store::Error::TenantGone | store::Error::Busy) => {}
                Err(_) => this.holdings.store_failed(),
            }
            this.leasing.lock().remove(&org.serial);
        });
    }

    async fn lease(self: &Arc<Self>, org: &Arc<Org>, places: Vec<Share>) -> store::Result<()> {
        let (this, owner, store) = (Arc::clone(self), Arc::clone(org), self.store.of(&org.tenant));
        let (count, grace) = (places.len() as i64, clock::millis(self.runner.durable.settings.lease_grace_secs.get()));
        let leasing = store.write(move |db| {
            let now = clock::now();
            let wanted = Wanted { count, grace, orphans: this.holdings.may_take_over(owner.serial, now) };
            Box::pin(async move { jobs::lease(db, &owner.id, now, wanted).await })
        });
        for (job, place) in leasing.await?.into_iter().zip(places) {
            self.holdings.hold(org.serial, &job.id, job.due_at.unwrap_or_default());
            let sealed = org.memory.overdraw(job.sealed_request.as_ref().map_or(0, String::len));
            tokio::spawn(Arc::clone(self).deliver(Arc::clone(org), job, sealed, place));
            self.runner.durable.jobs_changed.notify_one();
        }
        Ok(())
    }

    async fn deliver(self: Arc<Self>, org: Arc<Org>, job: StoredCall, sealed: Share, place: Share) {
        let job = self.runner.run(&org, job, sealed).await;
        self.runner.save(&org, &job).await;
        self.holdings.release(org.serial, &job.id);
        // The place is held until now, so that a stopping process waits for the result to be saved.
        drop(place);
        self.runner.durable.jobs_changed.notify_one();
    }
}

/// Gives each free place to the organisation that has the fewest, and leaves out those that got none.
fn share_places(mut claimants: Vec<Claimant>) -> impl Iterator<Item = Claimant> {
    // The order changes each time, so that no organisation wins every tie.
    claimants.shuffle(&mut rand::rng());
    let mut wanting: Vec<_> = claimants.iter_mut().collect();
    while let Some(index) = (0..wanting.len()).min_by_key(|index| wanting[*index].org.jobs_running.used()) {
        let Claimant { org, most, places } = &mut *wanting[index];
        match (places.len() < *most).then(|| org.jobs_running.take(1).ok()).flatten() {
            Some(place) => places.push(place),
            None => drop(wanting.swap_remove(index)),
        }
    }
    claimants.into_iter().filter(|claimant| !claimant.places.is_empty())
}

/// Moves the jobs whose process died to the head of their queue. In a queue that keeps up, they are there already.
pub async fn promote_orphans(store: &Store) {
    if METRICS.jobs_overdue.get() > 1.0 {
        let _ = store.write(|db| Box::pin(jobs::promote_orphans(db))).await;
    }
}

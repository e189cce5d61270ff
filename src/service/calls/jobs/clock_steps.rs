//! Reschedules jobs after the clock has gone back, which would otherwise keep them waiting until it had caught up.

use std::sync::Arc;
use std::time::Duration;

use super::JobRunner;
use crate::base::clock::{self, Millis};
use crate::infra::store::{self, Store, jobs};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Looking through a whole queue is costly. So that is done only at the start, when this process has seen its clock go
/// back, and when the queue's first job was scheduled by a clock that is ahead of this one.
pub async fn reschedule_forever(runner: Arc<JobRunner>) {
    let (mut last_origin, mut went_back) = (Millis::MAX, false);
    loop {
        let origin = clock::now() - clock::millis(clock::uptime());
        went_back |= origin + jobs::CLOCK_SKEW < std::mem::replace(&mut last_origin, origin);
        went_back &= reschedule(&runner, went_back).await.is_err();
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn reschedule(runner: &JobRunner, all: bool) -> store::Result<()> {
    let (store, grace) = (&runner.durable.store, clock::millis(runner.durable.settings.lease_grace_secs.get()));
    for (org_id, first_is_early) in store.query(move |db| Box::pin(jobs::first_jobs_from_the_future(db, grace))).await?
    {
        if let Some(org) = runner.catalog.org(&org_id).filter(|_| all || first_is_early) {
            reschedule_org(&store.of(&org.tenant), &org_id, grace).await?;
        }
    }
    Ok(())
}

async fn reschedule_org(store: &Store, org_id: &str, grace: Millis) -> store::Result<()> {
    loop {
        let org_id = org_id.to_owned();
        let ids =
            store.query(move |db| Box::pin(async move { jobs::from_the_future(db, &org_id, grace).await })).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let write = |id: String| store.write(move |db| Box::pin(async move { jobs::reschedule(db, &id, grace).await }));
        futures_util::future::try_join_all(ids.into_iter().map(write)).await?;
    }
}

//! The gate of a tool's rate limits and its integration's. A call is counted in the store before it is sent, and the
//! count is taken back if it then sends nothing.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout, timeout_at};

use super::Denial;
use crate::base::clock::{self, Millis};
use crate::infra::limits::Limit;
use crate::infra::store::counted_calls::{self, Bucket, Count};
use crate::infra::store::{self, Store};
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::{Failure, Rejected};
use crate::model::outcome::Outcome;
use crate::model::rate_limit::{CountedBy, RateLimit};
use crate::model::refusal::Refusal;
use crate::model::rules::Owner;

/// The store gets this long even if the call's timeout is shorter, so that a healthy one is never blamed.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct RateGate {
    pub store: Store,
    /// The setting `org_counted_calls`.
    pub max_rows: u32,
}

/// A rate limit, and where it stands.
#[derive(Clone)]
pub struct PlacedLimit {
    owner: Owner,
    owner_id: Arc<str>,
    index: usize,
    limit: RateLimit,
}

/// An attempt's rows in the store.
#[derive(Clone)]
pub struct Counted {
    store: Store,
    tenant: Arc<Tenant>,
    buckets: Arc<[Bucket]>,
    attempt: i64,
}

impl PlacedLimit {
    /// Limits that differ only in `calls` would share a bucket, so only the lowest of them is kept.
    pub fn all_of(owner: Owner, owner_id: &str, limits: &[RateLimit]) -> Vec<Self> {
        let place = |(index, &limit)| Self { owner, owner_id: owner_id.into(), index, limit };
        let mut placed: Vec<_> = limits.iter().enumerate().map(place).collect();
        placed.sort_by_key(|placed| (placed.limit.by as u8, placed.limit.per_secs, placed.limit.calls));
        placed.dedup_by_key(|placed| (placed.limit.by, placed.limit.per_secs));
        placed
    }

    /// Its id leaves out `calls`, so that raising or lowering a limit forgets no call.
    fn bucket(&self, call: &Invocation) -> Bucket {
        let RateLimit { calls, per_secs, by } = self.limit;
        let subject = match by {
            CountedBy::All => None,
            CountedBy::Session => call.session_id.as_deref(),
            CountedBy::EndUser => call.end_user_id.as_deref(),
        };
        // No id is empty or holds a line break, so the parts cannot run into each other.
        let hash = Sha256::digest(format!("{}\n{}\n{per_secs}\n{}", self.owner_id, by.name(), subject.unwrap_or("")));
        Bucket { id: hex::encode(&hash[..16]), calls, window: per_secs * 1000 }
    }

    fn reached(&self, wait: Millis) -> Failure {
        let (RateLimit { calls, per_secs, by }, wait) = (self.limit, clock::duration(wait));
        let whose = match by {
            CountedBy::All => "",
            CountedBy::Session => " for this session",
            CountedBy::EndUser => " for this person",
        };
        let clause = format!(
            "The {}'s limit of {} in {} is reached{whose}, so nothing was sent; try again in {}",
            self.owner.name(),
            amount(calls as u64, "call"),
            amount(per_secs as u64, "second"),
            amount(clock::secs_to_wait(wait), "second"),
        );
        Failure { retry_after: Some(wait), ..Failure::not_sent(Outcome::RateLimited, clause) }
    }
}

impl RateGate {
    /// Without the store's word the call is refused. `may_wait` is for a job, which a full limit delays and does not deny.
    pub async fn count(
        &self,
        tenant: &Arc<Tenant>,
        limits: &[PlacedLimit],
        call: &Invocation,
        deadline: Instant,
        may_wait: bool,
    ) -> Result<Counted, Rejected> {
        let (store, buckets) = (self.store.of(tenant), buckets(limits, call));
        let counted = Counted { store, tenant: Arc::clone(tenant), buckets, attempt: rand::random() };
        let mut counting = Box::pin(counted.clone().insert(self.max_rows));
        let Ok(count) = timeout_at(deadline.max(Instant::now() + SHORTEST_WAIT), &mut counting).await else {
            tokio::spawn(async move {
                if let Ok(Count::Counted) = counting.await {
                    counted.take_back().await;
                }
            });
            return Err(Refusal::from(store::Error::TimedOut).into());
        };
        match count.map_err(Refusal::from)? {
            Count::Counted => Ok(counted),
            Count::NoRoom => Err(Limit::OrgCountedCalls.reached(self.max_rows).into()),
            Count::Full(full, wait) => {
                let full = &limits[full];
                if !may_wait {
                    Denial::RateLimit.record(&tenant.id, call, Some((full.owner, full.index)));
                }
                Err(full.reached(wait).into())
            }
        }
    }

    /// The failure that the call would get now. It counts nothing.
    pub async fn preview(
        &self,
        tenant: &Arc<Tenant>,
        limits: &[PlacedLimit],
        call: &Invocation,
    ) -> Result<Option<Failure>, Refusal> {
        if limits.is_empty() {
            return Ok(None);
        }
        let (store, buckets) = (self.store.of(tenant), buckets(limits, call));
        let full =
            store.query(move |db| Box::pin(async move { counted_calls::longest_wait(db, &buckets).await })).await?;
        Ok(full.map(|(full, wait)| limits[full].reached(wait)))
    }
}

impl Counted {
    /// It is waited for, so that the caller's next call finds the room. If the store fails here, the call stays counted.
    pub async fn take_back(self) {
        let Self { store, tenant, buckets, attempt } = self;
        let deleting = tokio::spawn(async move {
            store
                .write(move |db| {
                    Box::pin(async move { counted_calls::take_back(db, &tenant.id, &buckets, attempt).await })
                })
                .await
        });
        let _ = timeout(SHORTEST_WAIT, deleting).await;
    }

    async fn insert(self, max_rows: u32) -> store::Result<Count> {
        let Self { store, tenant, buckets, attempt } = self;
        let counting = store.write(move |db| {
            Box::pin(async move { counted_calls::count(db, &tenant.id, &buckets, attempt, max_rows.into()).await })
        });
        counting.await
    }
}

fn buckets(limits: &[PlacedLimit], call: &Invocation) -> Arc<[Bucket]> {
    limits.iter().map(|limit| limit.bucket(call)).collect()
}

fn amount(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

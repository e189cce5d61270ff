//! The store's side of jobs, `at_most_once` claims and their cancels.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::base::clock::{self, Millis};
use crate::dispatch::abort::AbortSignal;
use crate::infra::config;
use crate::infra::limits::Limit;
use crate::infra::store::calls::{self, Insertion};
use crate::infra::store::{self, Store, accounts, jobs};
use crate::model::call::stored::{CLAIM_KEPT, CallKind, StoredCall};
use crate::model::call::{CallKey, CallRef, CallState};
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::seal::Keyring;

const CANCEL_POLL: Duration = Duration::from_millis(250);

pub struct DurableCalls {
    pub(super) store: Store,
    pub(super) keyring: Arc<Keyring>,
    pub(super) settings: config::Background,
    /// Wakes this replica's scheduler.
    pub(super) jobs_changed: Notify,
}

impl DurableCalls {
    pub fn new(store: Store, keyring: Arc<Keyring>, settings: config::Background) -> Self {
        Self { store, keyring, settings, jobs_changed: Notify::new() }
    }

    pub(super) async fn read(&self, key: CallKey) -> Result<Option<StoredCall>, Refusal> {
        self.read_row(key.to_hex()).await
    }

    /// Takes a call's id, with a claim or a job.
    pub(super) async fn insert(&self, row: StoredCall) -> Result<Insertion, Refusal> {
        if row.kind == CallKind::Claim {
            return Ok(self.store.write(move |db| Box::pin(async move { calls::insert(db, &row).await })).await?);
        }
        let limit = self.settings.org_backlog;
        let queued =
            self.store.write(move |db| Box::pin(async move { jobs::enqueue(db, &row, limit.into()).await })).await?;
        self.jobs_changed.notify_one();
        queued.ok_or_else(|| Limit::OrgBacklog.reached(limit))
    }

    /// The refusal for a call whose every insert came to nothing.
    pub(super) async fn why_missed(&self, org_id: &str) -> Refusal {
        let org_id = org_id.to_owned();
        match self.store.query(move |db| Box::pin(async move { accounts::org(db, &org_id).await })).await {
            Ok(None) => Refusal::not_found("organisation"),
            Ok(Some(_)) | Err(_) => Refusal::store_unavailable(),
        }
    }

    /// Runs an attempt, and passes a cancel from any replica on to its signal.
    pub(super) async fn watch_for_cancel(
        &self,
        row: &StoredCall,
        signal: &AbortSignal,
        attempt: impl Future<Output = Report>,
    ) -> Report {
        let is_cancelled =
            async || self.read_row(row.id.clone()).await.is_ok_and(|row| row.is_some_and(|row| row.cancelled));
        let watching = async {
            loop {
                tokio::time::sleep(CANCEL_POLL).await;
                if signal.can_abort() && is_cancelled().await {
                    signal.cancel();
                }
            }
        };
        tokio::select! {
            report = attempt => report,
            never = watching => never,
        }
    }

    /// Saves a claim's result, or frees its id if nothing was sent. If that fails, the claim later reads as interrupted.
    pub(super) async fn settle_claim(&self, mut claim: StoredCall, report: &Report) {
        claim.add_attempt(report);
        if claim.end(CallState::Done, report, CLAIM_KEPT, &self.keyring).is_err() {
            return;
        }
        let _ = match claim.sent {
            true => {
                self.store.write(move |db| Box::pin(async move { calls::settle(db, &claim).await.map(drop) })).await
            }
            false => self.store.write(move |db| Box::pin(async move { calls::release(db, &claim.id).await })).await,
        };
    }

    /// Flags a stored call as cancelled, or else stores a cancel for the call to meet.
    pub(super) async fn cancel(&self, org_id: &str, call: &CallRef) -> Result<(), Refusal> {
        let cancel = StoredCall::new(CallKind::Cancel, org_id, call.session_id.as_deref(), &call.call_id);
        let kept_until = clock::now() + self.settings.kept();
        let saved = self.store.write(move |db| {
            Box::pin(async move {
                let insertion = calls::insert(db, &cancel).await?;
                if matches!(&insertion, Insertion::Taken(holder) if holder.is_ok()) {
                    calls::flag_cancelled(db, &cancel.id, cancel.expires_at).await?;
                    jobs::end_if_queued(db, &cancel.org_id, &cancel.id, kept_until).await?;
                }
                Ok(insertion)
            })
        });
        match saved.await? {
            Insertion::Done => Ok(()),
            Insertion::Taken(holder) => holder.map(drop),
            Insertion::Missed => Err(Refusal::store_unavailable()),
        }
    }

    /// Newest first, from before the given time and id.
    pub(super) async fn dead_jobs(
        &self,
        org_id: &str,
        (at, id): (Millis, String),
        limit: u32,
    ) -> store::Result<Vec<StoredCall>> {
        let org_id = org_id.to_owned();
        self.store
            .query(move |db| Box::pin(async move { jobs::dead(db, &org_id, (at, &id), limit.into()).await }))
            .await
    }

    pub(super) async fn revive(&self, job: StoredCall) -> Result<(), Refusal> {
        let limit = self.settings.org_backlog;
        if !self.store.write(move |db| Box::pin(async move { jobs::revive(db, &job, limit.into()).await })).await? {
            return Err(Limit::OrgBacklog.reached(limit));
        }
        self.jobs_changed.notify_one();
        Ok(())
    }

    async fn read_row(&self, id: String) -> Result<Option<StoredCall>, Refusal> {
        self.store.query(move |db| Box::pin(async move { calls::get(db, &id).await })).await?.transpose()
    }
}

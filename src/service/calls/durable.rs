//! The store's side of jobs, `at_most_once` claims and their cancels.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::base::clock::{self, Millis};
use crate::dispatch::abort::AbortSignal;
use crate::infra::config;
use crate::infra::limits::{Limit, no_memory};
use crate::infra::store::calls::{self, Insertion, Request};
use crate::infra::store::windows::{self, Holder, Opening};
use crate::infra::store::{self, Store, jobs};
use crate::infra::tenant::Tenant;
use crate::model::call::stored::{CLAIM_KEPT, CallKind, StoredCall, StoredRequest};
use crate::model::call::{CallKey, CallRef, CallState, WindowKey};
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

    /// The row without its request.
    pub(super) async fn read(&self, org: &Arc<Tenant>, key: CallKey) -> Result<Option<StoredCall>, Refusal> {
        self.read_row(org, key, Request::Without).await
    }

    /// What is sealed in the row, without the invocation.
    pub(super) async fn read_request(&self, org: &Arc<Tenant>, key: CallKey) -> Result<Option<StoredRequest>, Refusal> {
        let Some(mut row) = self.read_row(org, key, Request::With).await? else { return Ok(None) };
        if row.kind == CallKind::Cancel {
            return Ok(None);
        }
        let _memory = org.memory.take(row.sealed_request.as_ref().map_or(0, String::len)).map_err(no_memory)?;
        Ok(Some(StoredRequest { invocation: None, ..self.take_request(org, &mut row).await? }))
    }

    /// Opens a row's request, and leaves the row without it.
    pub(super) async fn take_request(&self, org: &Tenant, row: &mut StoredCall) -> Result<StoredRequest, Refusal> {
        let sealed_request = row.sealed_request.take();
        let bytes = sealed_request.as_ref().map_or(0, String::len);
        let (row, keyring) = (StoredCall { sealed_request, ..row.clone() }, Arc::clone(&self.keyring));
        Ok(org.lane.sized(bytes, move || row.request(&keyring)).await?)
    }

    /// The call that a repeat's row leads to, and their window. `None` if that call is gone.
    pub(super) async fn first_call(
        &self,
        org: &Arc<Tenant>,
        row: &StoredCall,
        request: &StoredRequest,
    ) -> Result<Option<(StoredCall, WindowKey)>, Refusal> {
        let Some((call_id, window)) = request.first_call_id.as_ref().zip(request.window) else { return Ok(None) };
        let key = CallKey::new(&org.id, row.session_id.as_deref(), call_id);
        let Some(first) = self.read(org, key).await? else { return Ok(None) };
        let opened_it = self.read_request(org, key).await?.is_some_and(|first| first.opened(window));
        Ok(opened_it.then_some((first, window)))
    }

    pub(super) async fn window_holder(&self, org: &Arc<Tenant>, id: &str) -> store::Result<Option<Holder>> {
        let id = id.to_owned();
        self.store.of(org).query(move |db| Box::pin(async move { windows::holder(db, &id).await })).await
    }

    /// Does nothing if the row's id is taken.
    pub(super) async fn insert(&self, org: &Arc<Tenant>, row: StoredCall) -> store::Result<()> {
        self.store.of(org).write(move |db| Box::pin(async move { calls::insert(db, &row).await.map(drop) })).await
    }

    pub(super) async fn release_repeat(&self, org: &Arc<Tenant>, row: StoredCall) -> store::Result<()> {
        self.store.of(org).write(move |db| Box::pin(async move { calls::release_repeat(db, &row).await })).await
    }

    /// Takes an `at_most_once` call's id and its window. A claim that lands after the deadline is given up again.
    pub(super) async fn claim_by(
        &self,
        deadline: Instant,
        org: &Arc<Tenant>,
        row: StoredCall,
        window: Option<Opening>,
    ) -> Result<Insertion, Refusal> {
        let (store, id) = (self.store.of(org), row.id.clone());
        let writer = store.clone();
        let mut inserting = Box::pin(async move {
            let inserting = writer.write(move |db| {
                Box::pin(async move {
                    let insertion = calls::insert(db, &row).await?;
                    windows::open(db, &row, insertion, window).await
                })
            });
            inserting.await
        });
        if let Ok(insertion) = timeout_at(deadline, &mut inserting).await {
            return Ok(insertion?);
        }
        tokio::spawn(async move {
            if let Ok(Insertion::Done) = inserting.await {
                let _ = store.write(move |db| Box::pin(async move { calls::release(db, &id).await })).await;
            }
        });
        Err(store::Error::TimedOut.into())
    }

    /// Takes a job's id and its window.
    pub(super) async fn enqueue(
        &self,
        org: &Arc<Tenant>,
        row: StoredCall,
        window: Option<Opening>,
    ) -> Result<Insertion, Refusal> {
        let store = self.store.of(org);
        let limit = self.settings.org_backlog;
        let queueing = store.write(move |db| {
            Box::pin(async move {
                let Some(insertion) = jobs::enqueue(db, &row, limit.into()).await? else { return Ok(None) };
                windows::open(db, &row, insertion, window).await.map(Some)
            })
        });
        let queued = queueing.await?;
        self.jobs_changed.notify_one();
        queued.ok_or_else(|| Limit::OrgBacklog.reached(limit))
    }

    /// Runs an attempt, and passes a cancel from any replica on to its signal.
    pub(super) async fn watch_for_cancel<T>(
        &self,
        org: &Arc<Tenant>,
        row_id: &str,
        signal: &AbortSignal,
        attempt: impl Future<Output = T>,
    ) -> T {
        let is_cancelled = async || {
            let (store, id) = (self.store.of(org), row_id.to_owned());
            store.query(move |db| Box::pin(async move { calls::is_cancelled(db, &id).await })).await.unwrap_or(false)
        };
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
    /// An attempt that was refused has no report.
    pub(super) async fn settle_claim(&self, org: &Arc<Tenant>, mut claim: StoredCall, report: Option<&Report>) {
        if let Some(report) = report {
            claim.add_attempt(report);
            if claim.end(CallState::Done, report, CLAIM_KEPT, &self.keyring).is_err() {
                return;
            }
        }
        let store = self.store.of(org);
        let _ = match claim.sent {
            true => store.write(move |db| Box::pin(async move { calls::settle(db, &claim).await.map(drop) })).await,
            false => store.write(move |db| Box::pin(async move { calls::release(db, &claim.id).await })).await,
        };
    }

    /// Flags a stored call as cancelled, or else stores a cancel for the call to meet.
    pub(super) async fn cancel(&self, org: &Arc<Tenant>, call: &CallRef) -> Result<(), Refusal> {
        let cancel = StoredCall::new(CallKind::Cancel, &org.id, call.session_id.as_deref(), &call.call_id);
        let store = self.store.of(org);
        let kept_until = clock::now() + self.settings.kept();
        let saved = store.write(move |db| {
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
        org: &Arc<Tenant>,
        (at, id): (Millis, String),
        limit: u32,
    ) -> store::Result<Vec<StoredCall>> {
        let (store, org_id) = (self.store.of(org), org.id.clone());
        store.query(move |db| Box::pin(async move { jobs::dead(db, &org_id, (at, &id), limit.into()).await })).await
    }

    pub(super) async fn revive(&self, org: &Arc<Tenant>, job: StoredCall) -> Result<(), Refusal> {
        let (store, limit) = (self.store.of(org), self.settings.org_backlog);
        if !store.write(move |db| Box::pin(async move { jobs::revive(db, &job, limit.into()).await })).await? {
            return Err(Limit::OrgBacklog.reached(limit));
        }
        self.jobs_changed.notify_one();
        Ok(())
    }

    async fn read_row(&self, org: &Arc<Tenant>, key: CallKey, request: Request) -> Result<Option<StoredCall>, Refusal> {
        let store = self.store.of(org);
        store.query(move |db| Box::pin(async move { calls::get(db, &key.to_hex(), request).await })).await?.transpose()
    }
}

//! Calls that take their id in the store first: background jobs and `at_most_once` claims.

use std::sync::Arc;
use std::time::Duration;

use super::pipeline::{Checked, Pipeline};
use super::running::Running;
use super::stored::{self, CLAIM_KEPT, Request};
use super::{Queued, Response};
use crate::base::clock;
use crate::infra::store::calls::{self, Insertion, Kind, StoredCall};
use crate::infra::store::jobs;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::outcome::{CallState, Outcome, Report};
use crate::model::refusal::Refusal;
use crate::model::tool::Delivery;
use crate::service::catalog::Target;

const CLAIM_POLL: Duration = Duration::from_millis(100);
/// Each further try means that another request took the id and gave it up again.
const MAX_INSERTS: usize = 10;

impl Pipeline {
    pub async fn run_durably(&mut self, checked: &Checked, running: &Running) -> Result<Response, Refusal> {
        if self.call.background
            && let Target::Webhook(endpoint) = &checked.ready.target
            && let Err(fault) = endpoint.check(&self.call.invocation)
        {
            return Ok(self.finish(Report::not_sent(Outcome::InvalidArguments, fault)).into());
        }
        for _ in 0..MAX_INSERTS {
            let row = self.row(checked).await?;
            match self.insert(row.clone()).await? {
                Insertion::Done if self.call.background => return Ok(self.queued(CallState::Queued, false)),
                Insertion::Done => return Ok(self.send_claimed(row, checked, running).await),
                Insertion::Taken(holder) => {
                    if let Some(response) = self.repeat_of(*holder).await? {
                        return Ok(response);
                    }
                }
                Insertion::Missed => {}
            }
        }
        Err(self
            .worker
            .gateway
            .catalog
            .org(&self.org.id)
            .map_or_else(|| Refusal::not_found("organisation"), |_| Refusal::store_unavailable()))
    }

    /// `None` if the holder of the id sent nothing and gave it up.
    pub async fn repeat_of(&self, mut row: StoredCall) -> Result<Option<Response>, Refusal> {
        let (gateway, fingerprint) = (&self.worker.gateway, self.fingerprint.for_store(self.stored_hash().await));
        loop {
            if row.kind == Kind::Cancel {
                return Ok(Some(self.finish(Report::cancelled(false)).into()));
            }
            fingerprint.check_repeats(&row.request(&gateway.keyring)?.fingerprint)?;
            if row.kind == Kind::Job {
                METRICS.calls_replayed.inc();
                return Ok(Some(self.queued(row.state, true)));
            }
            if let Some(report) = row.report(&gateway.keyring)? {
                return Ok(Some(self.replay(report)));
            }
            // A repeat with the first request's timeout waits for the verdict; one in a greater hurry does not.
            if self.call.timeout.is_some_and(|own| self.admission.at.elapsed() >= own) && clock::now() < row.deadline()
            {
                return Ok(Some(self.replay(Report::still_running().into())));
            }
            tokio::time::sleep(CLAIM_POLL).await;
            let Some(latest) = stored::read(gateway, self.key).await? else { return Ok(None) };
            row = latest;
        }
    }

    async fn row(&self, checked: &Checked) -> Result<StoredCall, Refusal> {
        let (call, tool) = (&self.call, &checked.tool.record);
        let kind = if call.background { Kind::Job } else { Kind::Claim };
        let mut row =
            StoredCall::new(kind, &self.org.id, call.invocation.session_id.as_deref(), &call.invocation.call_id);
        let request = Request {
            fingerprint: self.fingerprint.for_store(self.stored_hash().await),
            invocation: call.background.then(|| call.invocation.clone()),
            asked_timeout_ms: call.timeout.map(clock::millis),
            trace_parent: call.trace_parent.clone(),
        };
        row.sealed_request = Some(self.worker.gateway.keyring.seal(row.request_place(), &request)?);
        row.at_most_once = tool.definition.delivery == Delivery::AtMostOnce;
        Ok(StoredCall { tool_id: tool.id.clone(), timeout_ms: clock::millis(checked.timeout), ..row })
    }

    async fn insert(&self, row: StoredCall) -> Result<Insertion, Refusal> {
        let gateway = &self.worker.gateway;
        if row.kind == Kind::Claim {
            return Ok(gateway.store.write(move |db| Box::pin(async move { calls::insert(db, &row).await })).await?);
        }
        let limit = gateway.config.background.org_backlog;
        let queued =
            gateway.store.write(move |db| Box::pin(async move { jobs::enqueue(db, &row, limit.into()).await })).await?;
        gateway.jobs_changed.notify_one();
        queued.ok_or_else(|| Refusal::backlog_full(limit))
    }

    /// A result that cannot be saved is still returned, and the claim then ends as interrupted.
    async fn send_claimed(&mut self, mut claim: StoredCall, checked: &Checked, running: &Running) -> Response {
        let gateway = &Arc::clone(&self.worker.gateway);
        let report = tokio::select! {
            report = self.send(checked, running) => Some(report),
            () = claim.cancelled_while(gateway, || !running.is_in_doubt()) => None,
        };
        let finished = self.finish(report.unwrap_or_else(|| Report::cancelled(running.is_in_doubt())));
        claim.add_attempt(&finished.report);
        if claim.end(CallState::Done, &finished.report, CLAIM_KEPT, &gateway.keyring).is_ok() {
            let saving = gateway.store.write(move |db| {
                Box::pin(async move {
                    if claim.sent {
                        calls::settle(db, &claim).await.map(drop)
                    } else {
                        calls::release(db, &claim.id).await
                    }
                })
            });
            let _ = saving.await;
        }
        finished.into()
    }

    fn queued(&self, state: CallState, replayed: bool) -> Response {
        Response::Queued(Queued { call_id: self.call.invocation.call_id.clone(), state, replayed })
    }
}

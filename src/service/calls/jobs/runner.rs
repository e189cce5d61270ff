//! One attempt at a leased job, and what becomes of the job after it.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use crate::base::clock;
use crate::dispatch::abort::AbortSignal;
use crate::dispatch::attempt::{Attempt, Dispatcher, Purpose};
use crate::dispatch::retry;
use crate::infra::store::{jobs, tools};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::stored::{StoredCall, StoredRequest};
use crate::model::call::{CallState, Invocation};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::service::admission::Limiter;
use crate::service::calls::durable::DurableCalls;
use crate::service::catalog::{Catalog, Org, Tool};

/// How long a job waits that cannot be tried here now: it or its tool cannot be read, or memory is short.
const POSTPONED: Duration = Duration::from_secs(5);

pub struct JobRunner {
    pub catalog: Arc<Catalog>,
    pub limiter: Arc<Limiter>,
    pub durable: Arc<DurableCalls>,
    pub dispatcher: Dispatcher,
}

impl JobRunner {
    /// Returns the job as it should now be stored.
    pub(super) async fn run(&self, mut job: StoredCall) -> StoredCall {
        if self.advance(&mut job).await.is_err() {
            job.requeue(POSTPONED);
        }
        StoredCall { sealed_request: None, ..job }
    }

    /// Keeps trying through an outage of the store, because a job whose result is not saved would be sent again.
    pub(super) async fn save(&self, job: StoredCall) {
        loop {
            let job = job.clone();
            if self.durable.store.write(move |db| Box::pin(async move { jobs::settle(db, &job).await })).await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// An error means that nothing was sent, and spends no attempt.
    async fn advance(&self, job: &mut StoredCall) -> Result<(), Refusal> {
        if job.cancelled {
            return self.end(job, CallState::Done, Failure::cancelled(false).into());
        }
        let mut request = job.request(&self.durable.keyring)?;
        let invocation = request.invocation.take().ok_or_else(Refusal::internal)?;
        let Some((org, tool)) = self.current_tool(job).await? else {
            return self.end(job, CallState::Dead, Failure::unknown_tool(&invocation.tool).into());
        };
        let definition = &tool.record.definition;
        if job.is_spent(definition.delivery) {
            return self.end(job, CallState::Dead, Failure::interrupted().into());
        }

        let invocation = Invocation { tool: definition.name.clone(), ..invocation };
        let report = self.attempt(job, &org, &tool, &invocation, &request).await?;
        job.add_attempt(&report);
        if matches!(report.outcome(), Outcome::Ok | Outcome::Cancelled) {
            return self.end(job, CallState::Done, report);
        }
        match retry::job_pause(&self.durable.settings, job.retries as usize, &report) {
            Some(pause) if !job.is_spent(definition.delivery) => {
                job.retries += 1;
                job.requeue(pause);
                Ok(())
            }
            _ => self.end(job, CallState::Dead, report),
        }
    }

    /// `None` if the tool was deleted.
    async fn current_tool(&self, job: &StoredCall) -> Result<Option<(Arc<Org>, Arc<Tool>)>, Refusal> {
        let find = || self.catalog.org(&job.org_id).and_then(|org| Some((org.tool(&job.tool_id)?, org)));
        if find().is_none() {
            // Another replica may have made the tool a moment ago, so only the store can say that it is gone.
            let (org_id, id) = (job.org_id.clone(), job.tool_id.clone());
            let stored =
                self.durable.store.query(move |db| Box::pin(async move { tools::tool(db, &org_id, &id).await }));
            if stored.await?.is_none() {
                return Ok(None);
            }
        }
        let (tool, org) = find().ok_or_else(|| Refusal::not_found("tool"))?;
        Ok(Some((org, Arc::clone(tool.readable()?))))
    }

    async fn attempt(
        &self,
        job: &StoredCall,
        org: &Org,
        tool: &Tool,
        invocation: &Invocation,
        request: &StoredRequest,
    ) -> Result<Report, Refusal> {
        let (prepared, definition) = (tool.prepared.clone()?, &tool.record.definition);
        let mut admission = self.limiter.admit_job(invocation.size())?;
        let signal = AbortSignal::new(definition.delivery);
        let attempt = self.dispatcher.attempt(Attempt {
            purpose: Purpose::Job,
            org_serial: org.serial,
            tool: &tool.record,
            prepared: &prepared,
            invocation,
            key: invocation.key(&org.id),
            started: admission.at,
            // The lease was taken for the timeout that the job had then, so a longer one could outlast it.
            timeout: request.timeout(definition.timeout()).min(clock::duration(job.timeout_ms)),
            memory: &mut admission.memory,
            signal: &signal,
        });
        let span = traces::call("attempt", &org.id, invocation, request.trace_parent.as_deref());
        let report = self.durable.watch_for_cancel(job, &signal, attempt.instrument(span.clone())).await;
        traces::conclude(&span, Some(&definition.name), &report, false);
        Ok(report)
    }

    fn end(&self, job: &mut StoredCall, state: CallState, report: Report) -> Result<(), Refusal> {
        let report = if job.in_doubt { report.in_doubt() } else { report };
        job.end(state, &report, self.durable.settings.kept(), &self.durable.keyring)?;
        METRICS.jobs_ended.with_label_values(&[state.name()]).inc();
        Ok(())
    }
}

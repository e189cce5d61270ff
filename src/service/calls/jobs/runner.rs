//! One attempt at a leased job, and what becomes of the job after it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use crate::base::budget::Share;
use crate::base::clock;
use crate::dispatch::abort::AbortSignal;
use crate::dispatch::attempt::{Attempt, Dispatcher, Purpose};
use crate::dispatch::gates::rules::RuleGate;
use crate::dispatch::prepared::PreparedTool;
use crate::dispatch::retry;
use crate::infra::store::{self, jobs, tools};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::stored::{StoredCall, StoredRequest};
use crate::model::call::{CallState, Invocation};
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::service::admission::{Admission, Limiter};
use crate::service::calls::durable::DurableCalls;
use crate::service::catalog::{Catalog, Org, Tool};

/// How long a job waits that cannot be tried here now: it or its tool cannot be read, or the gateway is too busy.
const POSTPONED: Duration = Duration::from_secs(5);
/// Our own fault spends an attempt only this rarely. If it never did, a job whose timeout is too short for its request
/// to be built would go round for ever.
const LEASES_PER_COUNTED_FAULT: i64 = 5;

pub struct JobRunner {
    pub catalog: Arc<Catalog>,
    pub limiter: Arc<Limiter>,
    pub durable: Arc<DurableCalls>,
    pub dispatcher: Dispatcher,
}

impl JobRunner {
    /// Returns the job as it should now be stored. `sealed` is the memory that its sealed request takes.
    pub(super) async fn run(&self, org: &Arc<Org>, mut job: StoredCall, sealed: Share) -> StoredCall {
        if self.advance(org, &mut job, sealed).await.is_err() {
            job.requeue(POSTPONED);
        }
        StoredCall { sealed_request: None, ..job }
    }

    /// Keeps trying through an outage of the store, because a job whose result is not saved would be sent again.
    pub(super) async fn save(&self, org: &Org, job: &StoredCall) {
        let store = self.durable.store.of(&org.tenant);
        loop {
            let job = job.clone();
            match store.write(move |db| Box::pin(async move { jobs::settle(db, &job).await })).await {
                Ok(()) | Err(store::Error::TenantGone) => return,
                Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
            }
        }
    }

    /// An error means that nothing was sent, and spends no attempt.
    async fn advance(&self, org: &Arc<Org>, job: &mut StoredCall, sealed: Share) -> Result<(), Refusal> {
        if job.cancelled {
            return self.end(job, CallState::Done, Failure::cancelled(false).into());
        }
        // The attempt gets its whole timeout, so what comes before it must fit in the lease's grace.
        let give_up_at =
            Instant::now() + (self.durable.settings.lease_grace_secs.get() / 2).max(Duration::from_secs(1));
        let mut request = by(give_up_at, self.durable.take_request(org, job)).await?;
        let invocation = request.invocation.take().ok_or_else(Refusal::internal)?;
        drop(sealed);
        let mut admission = self.limiter.admit_job(org, invocation.size(), Instant::now())?;
        let Some(tool) = by(give_up_at, self.current_tool(org, job)).await? else {
            return self.end(job, CallState::Dead, Failure::unknown_tool(&invocation.tool).into());
        };
        let definition = &tool.record.definition;
        if job.is_spent(definition) {
            return self.end(job, CallState::Dead, Failure::interrupted().into());
        }

        let invocation = Invocation { tool: definition.name.clone(), ..invocation };
        let prepared = by(give_up_at, self.catalog.compiler.prepare(org, &tool)).await?;
        let rules = by(give_up_at, self.catalog.compiler.rules(org, &tool)).await?;
        admission.at = Instant::now();
        let report =
            self.attempt(job, org, (&tool, &prepared, rules.as_ref()), &invocation, &request, admission).await?;
        if report.outcome() == Outcome::RateLimited {
            job.requeue(retry::rate_limited_pause(&report, job.lease));
            return Ok(());
        }
        let is_own_fault =
            report.failure.as_ref().is_some_and(|failure| failure.own_fault && failure.reach == Reach::NotSent);
        if is_own_fault && job.lease % LEASES_PER_COUNTED_FAULT != 0 {
            return Err(too_busy());
        }
        job.add_attempt(&report);
        if matches!(report.outcome(), Outcome::Ok | Outcome::Cancelled) {
            return self.end(job, CallState::Done, report);
        }
        match retry::job_pause(&self.durable.settings, job.retries as usize, &report) {
            Some(pause) if !job.is_spent(definition) => {
                job.retries += 1;
                job.requeue(pause);
                Ok(())
            }
            _ => self.end(job, CallState::Dead, report),
        }
    }

    /// `None` if the tool was deleted.
    async fn current_tool(&self, org: &Org, job: &StoredCall) -> Result<Option<Arc<Tool>>, Refusal> {
        if org.tool(&job.tool_id).is_none() {
            // Another replica may have made the tool a moment ago, so only the store can say that it is gone.
            let (store, org_id, id) = (self.durable.store.of(&org.tenant), job.org_id.clone(), job.tool_id.clone());
            if store.query(move |db| Box::pin(async move { tools::tool(db, &org_id, &id).await })).await?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Arc::clone(org.tool(&job.tool_id).ok_or_else(|| Refusal::not_found("tool"))?.readable()?)))
    }

    async fn attempt(
        &self,
        job: &StoredCall,
        org: &Org,
        (tool, prepared, rules): (&Tool, &PreparedTool, Option<&Arc<RuleGate>>),
        invocation: &Invocation,
        request: &StoredRequest,
        mut admission: Admission,
    ) -> Result<Report, Refusal> {
        let definition = &tool.record.definition;
        let (signal, withheld) = (AbortSignal::new(definition.delivery), org.withheld());
        let attempt = self.dispatcher.attempt(Attempt {
            purpose: Purpose::Job,
            tenant: &org.tenant,
            tool: &tool.record,
            prepared,
            rules,
            invocation,
            key: invocation.key(&org.id),
            withheld: &withheld,
            started: admission.at,
            // The lease was taken for the timeout that the job had then, so a longer one could outlast it.
            timeout: request.timeout(definition.timeout()).min(clock::duration(job.timeout_ms)),
            memory: &mut admission.memory,
            signal: &signal,
        });
        let span = traces::call("attempt", &org.id, invocation, request.trace_parent.as_deref());
        let attempt = attempt.instrument(span.clone());
        let report = self.durable.watch_for_cancel(&org.tenant, &job.id, &signal, attempt).await?;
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

async fn by<T>(deadline: Instant, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    tokio::time::timeout_at(deadline, work).await.map_err(|_| too_busy())?
}

fn too_busy() -> Refusal {
    Refusal::new(Code::Overloaded, "The gateway is too busy for the attempt.")
}

//! One attempt at a leased job, and what becomes of the job after it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tracing::Instrument;

use crate::base::clock;
use crate::infra::config::Background;
use crate::infra::store::calls::StoredCall;
use crate::infra::store::jobs;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::Invocation;
use crate::model::outcome::{CallState, Outcome, Report};
use crate::model::refusal::Refusal;
use crate::model::tool::Delivery;
use crate::service::calls::{self as call, Admission};
use crate::service::catalog::{Target, Tool};
use crate::service::gateway::{Gateway, Worker};

/// How long a job waits that cannot be tried now: it cannot be opened, or memory is short.
const POSTPONED: Duration = Duration::from_secs(5);

/// The job as it should now be stored.
pub async fn run(worker: &Worker, mut job: StoredCall) -> StoredCall {
    if advance(worker, &mut job).await.is_err() {
        requeue(&mut job, POSTPONED);
    }
    StoredCall { sealed_request: None, ..job }
}

/// Outlasts an outage of the store, since a result that is not saved would be fetched again.
pub async fn save(gateway: &Gateway, job: StoredCall) {
    loop {
        let job = job.clone();
        if gateway.store.write(move |db| Box::pin(async move { jobs::settle(db, &job).await })).await.is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// An error means that nothing was sent, and spends no attempt.
async fn advance(worker: &Worker, job: &mut StoredCall) -> Result<(), Refusal> {
    let gateway = &worker.gateway;
    if job.cancelled {
        return end(gateway, job, CallState::Done, Report::cancelled(false));
    }
    let request = job.request(&gateway.keyring)?;
    let invocation = request.invocation.as_ref().ok_or_else(Refusal::internal)?;
    let Some(tool) = current_tool(gateway, job).await? else {
        return end(gateway, job, CallState::Dead, call::unknown_tool(&invocation.tool));
    };
    let definition = &tool.record.definition;
    let at_most_once = job.at_most_once || definition.delivery == Delivery::AtMostOnce;
    if at_most_once && job.sent {
        return end(gateway, job, CallState::Dead, Report::interrupted());
    }

    let timeout = request.timeout(definition.timeout()).min(clock::duration(job.timeout_ms));
    let invocation = Invocation { tool: definition.name.clone(), ..invocation.clone() };
    let mut admission = gateway.admit_job(invocation.size())?;
    let span = traces::call("attempt", &job.org_id, &invocation, request.trace_parent.as_deref());
    let mut report = send(worker, &tool, &invocation, job, &mut admission, timeout).instrument(span.clone()).await?;
    traces::conclude(&span, Some(&definition.name), &report, false);
    report.duration_ms = admission.at.elapsed().as_millis() as u64;
    call::record(gateway, Some(&tool), &invocation, &report);
    job.add_attempt(&report);

    if matches!(report.outcome, Outcome::Ok | Outcome::Cancelled) {
        return end(gateway, job, CallState::Done, report);
    }
    match next_pause(&gateway.config.background, job.retries, &report).filter(|_| !(at_most_once && job.sent)) {
        None => end(gateway, job, CallState::Dead, report),
        Some(pause) => {
            job.retries += 1;
            requeue(job, pause);
            Ok(())
        }
    }
}

async fn current_tool(gateway: &Gateway, job: &StoredCall) -> Result<Option<std::sync::Arc<Tool>>, Refusal> {
    let find = || gateway.catalog.org(&job.org_id)?.tool(&job.tool_id);
    if let Some(tool) = find() {
        return Ok(Some(tool));
    }
    // Another replica may have made the tool a moment ago, so only the store can say that it is gone.
    let (org_id, id) = (job.org_id.clone(), job.tool_id.clone());
    let stored = gateway
        .store
        .query(move |db| Box::pin(async move { crate::infra::store::tools::tool(db, &org_id, &id).await }));
    stored.await?.map(|_| find().ok_or_else(|| Refusal::not_found("tool"))).transpose()
}

async fn send(
    worker: &Worker,
    tool: &Tool,
    invocation: &Invocation,
    job: &StoredCall,
    admission: &mut Admission,
    timeout: Duration,
) -> Result<Report, Refusal> {
    let (ready, in_doubt) = (tool.ready.clone()?, AtomicBool::new(false));
    let Target::Webhook(endpoint) = &ready.target else { return Err(Refusal::internal()) };
    let mut exchange = admission.exchange(worker, invocation, timeout, &in_doubt);
    let may_abort = || tool.record.definition.delivery == Delivery::Idempotent || !in_doubt.load(Relaxed);
    Ok(tokio::select! {
        report = exchange.call(endpoint, &job.org_id, invocation.key(&job.org_id), &ready.shaping) => report,
        () = job.cancelled_while(&worker.gateway, may_abort) => Report::cancelled(in_doubt.load(Relaxed)),
    })
}

/// `None` if another attempt would fail alike, or the schedule is spent.
fn next_pause(settings: &Background, retries: i64, report: &Report) -> Option<Duration> {
    let may_pass = match report.outcome {
        Outcome::HttpError => matches!(report.status, Some(408 | 429 | 500..)),
        Outcome::Timeout | Outcome::Unreachable | Outcome::TlsError | Outcome::AuthFailed => true,
        _ => report.transport_fault,
    };
    let scheduled = settings.retry_schedule_secs.get(retries as usize).filter(|_| may_pass)?.get();
    let asked = report.retry_after.unwrap_or_default().min(settings.retry_after_max_secs.get());
    Some(scheduled.mul_f64(rand::random_range(0.8..=1.2)).max(asked))
}

fn requeue(job: &mut StoredCall, pause: Duration) {
    (job.state, job.due_at) = (CallState::Queued, Some(clock::now() + clock::millis(pause)));
}

fn end(gateway: &Gateway, job: &mut StoredCall, state: CallState, report: Report) -> Result<(), Refusal> {
    let report = if job.in_doubt { report.in_doubt() } else { report };
    job.end(state, &report, gateway.config.background.kept(), &gateway.keyring)?;
    METRICS.jobs_ended.with_label_values(&[state.name()]).inc();
    Ok(())
}

//! The one path from a checked call to its report: gates, credentials, transport, shaping, record.
//!
//! Live calls, background jobs and tests all take it, so what is added here holds for all of them.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::abort::AbortSignal;
use super::answer::Answer;
use super::app::{AppCall, Apps};
use super::gates::breaker::Breaker;
use super::gates::rate_limits::{Counted, RateGate};
use super::gates::rules::{self, RuleGate};
use super::http::read::ReadLimits;
use super::http::{Exchange, KeptHeaders, Peer};
use super::own_delay::OwnDelay;
use super::prepared::{PreparedTool, Target};
use super::retry::Resends;
use super::shape::Shaping;
use super::webhook::{Outgoing, Withheld};
use crate::base::budget::Share;
use crate::base::offload::Cost;
use crate::infra::config;
use crate::infra::egress::Client;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Tenant;
use crate::model::call::{CallKey, Invocation};
use crate::model::failure::{Failure, Rejected};
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::rules::Actions;
use crate::model::tool::{Delivery, KindName, ToolRecord};

/// Makes attempts. Each thread has its own, with its own client.
pub struct Dispatcher {
    pub client: Arc<Client>,
    pub apps: Arc<Apps>,
    pub recorder: Arc<dyn Recorder>,
    pub rate_gate: RateGate,
    pub breaker: config::Breaker,
    pub limits: config::Limits,
}

/// Keeps a tool's history. It runs on the call's thread, so it must not wait.
pub trait Recorder: Send + Sync {
    fn record(&self, tool: &ToolRecord, invocation: &Invocation, report: &Report);
}

pub struct Attempt<'a> {
    pub purpose: Purpose,
    pub tenant: &'a Arc<Tenant>,
    pub tool: &'a ToolRecord,
    pub prepared: &'a PreparedTool,
    /// Those that have yet to judge the call. A live call has met them already, since they decide whether it asks first.
    pub rules: Option<&'a Arc<RuleGate>>,
    pub invocation: &'a Invocation,
    pub key: CallKey,
    pub withheld: &'a Withheld,
    pub started: Instant,
    /// Counted from `started`. It covers everything, tokens and resends included.
    pub timeout: Duration,
    /// It already covers an answer of `result_max_bytes`, and grows for a longer one.
    pub memory: &'a mut Share,
    pub signal: &'a AbortSignal,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A person is waiting. Only these calls obey the breaker and are resent at once.
    Live,
    Job,
    /// A test appears in neither the metrics nor the tool's history.
    Test,
}

impl Dispatcher {
    /// It is refused if a gate needs the store and cannot have it.
    pub async fn attempt(&self, mut attempt: Attempt<'_>) -> Result<Report, Refusal> {
        let Attempt { purpose, tool, prepared, invocation, started, timeout, signal, .. } = attempt;
        let mut own = OwnDelay(started.elapsed());
        let counted = match self.pass_gates(&attempt, &mut own).await {
            Ok(counted) => counted,
            // The job only waits, so there is nothing to record.
            Err(Rejected::Failure(failure)) if (purpose, failure.outcome) == (Purpose::Job, Outcome::RateLimited) => {
                return Ok(failure.into());
            }
            Err(Rejected::Failure(failure)) => {
                return Ok(self.record(purpose, Some(tool), invocation, started, failure.into()));
            }
            Err(Rejected::Refusal(refusal)) => return Err(refusal),
        };
        let mut report = signal.unless_aborted(pin!(self.send(&mut attempt, &mut own))).await;
        if let Some(counted) = counted.filter(|_| attempt.sent_nothing(&report)) {
            Box::pin(counted.take_back()).await;
        }
        if report.outcome() == Outcome::Timeout && own.explains(timeout) {
            report.failure = Some(Box::new(Failure::too_busy(report.reach())));
        }
        if let (Purpose::Live, Some(breaker)) = (purpose, &prepared.breaker) {
            breaker.observe(&self.breaker, &report, timeout >= tool.definition.timeout());
        }
        Ok(self.record(purpose, Some(tool), invocation, started, report))
    }

    async fn send(&self, attempt: &mut Attempt<'_>, own: &mut OwnDelay) -> Report {
        let mut resends = Resends::new(attempt.may_resend(), attempt.deadline());
        loop {
            let answer = self.transport(attempt, own).await;
            let mut report = attempt.shape(answer).await;
            if let (Target::Fetch(_), Some(failure)) = (&attempt.prepared.target, &mut report.failure) {
                failure.personal = true;
            }
            match resends.after(report) {
                ControlFlow::Break(report) => return report,
                ControlFlow::Continue(pause) => Box::pin(tokio::time::sleep(pause)).await,
            }
        }
    }

    /// A gate can end the attempt before anything is sent. Gives its count against the rate limits, if there are any.
    async fn pass_gates(&self, attempt: &Attempt<'_>, own: &mut OwnDelay) -> Result<Option<Box<Counted>>, Rejected> {
        let Attempt { purpose, tenant, prepared, invocation, started, timeout, .. } = *attempt;
        let too_busy = || Failure::too_busy(Reach::NotSent);
        if let Some(gate) = attempt.rules {
            let judging = timeout_at(attempt.deadline(), gate.judge(tenant, invocation, Actions::DenyOnly));
            let ruling = Box::pin(judging).await.map_err(|_| too_busy())?;
            rules::enforce(ruling, &tenant.id, invocation)?;
            own.0 = started.elapsed();
        }
        if own.0 >= timeout {
            return Err(too_busy().into());
        }
        let probed = match &prepared.breaker {
            Some(breaker) if purpose == Purpose::Live => breaker.admit(&self.breaker)?.then_some(breaker),
            _ => None,
        };
        if prepared.rate_limits.is_empty() {
            return Ok(None);
        }
        let may_wait = purpose == Purpose::Job;
        let counting = self.rate_gate.count(tenant, &prepared.rate_limits, invocation, attempt.deadline(), may_wait);
        let counted = Box::pin(counting).await.inspect_err(|_| probed.into_iter().for_each(Breaker::release_probe))?;
        own.0 = started.elapsed();
        if own.0 >= timeout {
            Box::pin(counted.take_back()).await;
            return Err(too_busy().into());
        }
        Ok(Some(Box::new(counted)))
    }

    async fn transport(&self, attempt: &mut Attempt<'_>, own: &mut OwnDelay) -> Answer {
        let Attempt { tenant, tool, prepared, invocation, key, withheld, signal, .. } = *attempt;
        match &prepared.target {
            Target::Webhook(endpoint) => {
                endpoint
                    .send(
                        &mut self.exchange(Peer::Endpoint, attempt, own),
                        &prepared.credential,
                        Outgoing { invocation, key, withheld },
                    )
                    .await
            }
            &Target::App { action_only } => {
                let (deadline, in_doubt) = (attempt.deadline(), attempt.signal.in_doubt());
                let call = AppCall { invocation, action_only, deadline, in_doubt };
                let (answer, memory) = Box::pin(self.apps.send(attempt.tenant, tool, call)).await;
                memory.into_iter().for_each(|memory| attempt.memory.absorb(memory));
                answer
            }
            Target::Mcp(remote) => {
                signal.pass_cancels_on(&tool.definition);
                Box::pin(remote.call(&mut self.exchange(Peer::McpServer, attempt, own), tenant, invocation)).await
            }
            Target::Fetch(fetcher) => {
                signal.pass_cancels_on(&tool.definition);
                Box::pin(fetcher.fetch(&mut self.exchange(Peer::Page, attempt, own), tenant, invocation)).await
            }
        }
    }

    /// Times a report and counts it. A call that ends before its attempt is recorded here too, maybe without a tool.
    pub fn record(
        &self,
        purpose: Purpose,
        tool: Option<&ToolRecord>,
        invocation: &Invocation,
        started: Instant,
        mut report: Report,
    ) -> Report {
        let elapsed = started.elapsed();
        report.duration_ms = elapsed.as_millis() as u64;
        match purpose {
            Purpose::Live => METRICS.call_duration.observe(elapsed.as_secs_f64()),
            Purpose::Job => {}
            Purpose::Test => return report,
        }
        METRICS.calls(tool.map_or(KindName::Webhook, |tool| tool.definition.kind.name()), report.outcome()).inc();
        if report.truncated {
            METRICS.results_truncated.inc();
        }
        if let Some(tool) = tool {
            self.recorder.record(tool, invocation, &report);
        }
        report
    }

    fn exchange<'a>(&'a self, peer: Peer, attempt: &'a mut Attempt, own: &'a mut OwnDelay) -> Exchange<'a> {
        let config::Limits { response_max_bytes, result_max_bytes, .. } = self.limits;
        Exchange {
            client: &self.client,
            tenant: attempt.tenant,
            peer,
            call: Some(attempt.invocation),
            kept_headers: match attempt.purpose {
                Purpose::Live | Purpose::Job => attempt.prepared.shaping.headers_needed(),
                Purpose::Test => KeptHeaders::All,
            },
            secrets: attempt.prepared.secrets.clone(),
            delivery: attempt.tool.definition.delivery,
            in_doubt: attempt.signal.in_doubt(),
            deadline: attempt.deadline(),
            limits: ReadLimits {
                text_bytes: match peer {
                    Peer::Endpoint | Peer::Discovery => attempt.prepared.shaping.bytes_needed(response_max_bytes),
                    // Their answers mean something only as a whole.
                    Peer::McpServer | Peer::Page => response_max_bytes,
                },
                body_bytes: response_max_bytes,
                reserved: result_max_bytes,
                memory: attempt.memory,
                lane: &attempt.tenant.lane,
                own_delay: own,
            },
        }
    }
}

impl Attempt<'_> {
    async fn shape(&self, answer: Answer) -> Report {
        let shaping = match self.purpose {
            Purpose::Live | Purpose::Job => Cow::Borrowed(&self.prepared.shaping),
            Purpose::Test => Cow::Owned(Shaping { shows_all_headers: true, ..self.prepared.shaping.clone() }),
        };
        let lane = &self.tenant.lane;
        if let Some(_inline) = lane.inline(answer.size(), Cost::Linear) {
            return shaping.report_here(answer);
        }
        let shaping = Box::pin(shaping.report(lane, answer));
        match self.purpose {
            // Nobody waits for a job, and giving its answer up would mean sending it again.
            Purpose::Job => shaping.await,
            Purpose::Live | Purpose::Test => {
                let shaped = Box::pin(timeout_at(self.deadline(), shaping)).await;
                shaped.unwrap_or_else(|_| Failure::too_busy(Reach::MaybeDelivered).into())
            }
        }
    }

    fn sent_nothing(&self, report: &Report) -> bool {
        // A fetch's report does not say: a page can come from the cache, and a redirect can be refused.
        let is_fetch = matches!(self.prepared.target, Target::Fetch(_));
        !self.signal.in_doubt().load(Relaxed) && (is_fetch || report.reach() == Reach::NotSent)
    }

    fn may_resend(&self) -> bool {
        self.purpose == Purpose::Live && self.tool.definition.delivery == Delivery::Idempotent
    }

    fn deadline(&self) -> Instant {
        self.started + self.timeout
    }
}

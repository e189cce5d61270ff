//! The one path from a checked call to its report: gates, credentials, transport, shaping, record.
//!
//! Live calls, background jobs and tests all take it, so what is added here holds for all of them.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::abort::AbortSignal;
use super::answer::Answer;
use super::app::{AppCall, Apps};
use super::credentials::Credential;
use super::http::Exchange;
use super::http::read::ReadLimits;
use super::prepared::{PreparedTool, Target};
use super::retry::Resends;
use crate::base::budget::Share;
use crate::infra::config;
use crate::infra::egress::Client;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::account::OrgSerial;
use crate::model::call::{CallKey, Invocation};
use crate::model::failure::Failure;
use crate::model::report::Report;
use crate::model::tool::{Delivery, KindName, ToolRecord};

/// Makes attempts. Each thread has its own, because connections belong to the thread that opened them.
pub struct Dispatcher {
    pub client: Arc<Client>,
    pub apps: Arc<Apps>,
    pub recorder: Arc<dyn Recorder>,
    pub breaker: config::Breaker,
    pub limits: config::Limits,
}

/// Keeps a tool's history. It runs on the call's thread, so it must not wait.
pub trait Recorder: Send + Sync {
    fn record(&self, tool: &ToolRecord, invocation: &Invocation, report: &Report);
}

pub struct Attempt<'a> {
    pub purpose: Purpose,
    pub org_serial: OrgSerial,
    pub tool: &'a ToolRecord,
    pub prepared: &'a PreparedTool,
    pub invocation: &'a Invocation,
    pub key: CallKey,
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
    pub async fn attempt(&self, mut attempt: Attempt<'_>) -> Report {
        let report = attempt.signal.unless_aborted(pin!(self.send(&mut attempt))).await;
        let Attempt { purpose, tool, prepared, invocation, started, timeout, .. } = attempt;
        if let (Purpose::Live, Some(breaker)) = (purpose, &prepared.breaker) {
            breaker.observe(&self.breaker, &report, timeout);
        }
        self.record(purpose, Some(tool), invocation, started, report)
    }

    async fn send(&self, attempt: &mut Attempt<'_>) -> Report {
        if let Err(failure) = self.pass_gates(attempt) {
            return failure.into();
        }
        let credential = attempt.credential();
        let mut resends = Resends::new(attempt.may_resend(), attempt.deadline());
        loop {
            let answer = self.transport(attempt, credential).await;
            let report = attempt.prepared.shaping.report(answer).await;
            match resends.after(report) {
                ControlFlow::Break(report) => return report,
                ControlFlow::Continue(pause) => Box::pin(tokio::time::sleep(pause)).await,
            }
        }
    }

    /// A gate can end the attempt before anything is sent.
    fn pass_gates(&self, attempt: &Attempt) -> Result<(), Failure> {
        if let (Purpose::Live, Some(breaker)) = (attempt.purpose, &attempt.prepared.breaker) {
            breaker.admit(&self.breaker)?;
        }
        Ok(())
    }

    async fn transport(&self, attempt: &mut Attempt<'_>, credential: &Credential) -> Answer {
        let Attempt { tool, prepared, invocation, key, .. } = *attempt;
        match &prepared.target {
            Target::Webhook(endpoint) => endpoint.send(&mut self.exchange(attempt), credential, key).await,
            &Target::App { action_only } => {
                let (deadline, in_doubt) = (attempt.deadline(), attempt.signal.in_doubt());
                let call = AppCall { invocation, action_only, deadline, in_doubt };
                Box::pin(self.apps.send(attempt.org_serial, tool, call)).await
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

    fn exchange<'a>(&'a self, attempt: &'a mut Attempt) -> Exchange<'a> {
        let config::Limits { response_max_bytes, result_max_bytes, .. } = self.limits;
        Exchange {
            client: &self.client,
            org_id: &attempt.tool.org_id,
            invocation: attempt.invocation,
            delivery: attempt.tool.definition.delivery,
            in_doubt: attempt.signal.in_doubt(),
            deadline: attempt.deadline(),
            limits: ReadLimits {
                text_bytes: attempt.prepared.shaping.bytes_needed(response_max_bytes),
                body_bytes: response_max_bytes,
                reserved: result_max_bytes,
                memory: attempt.memory,
            },
        }
    }
}

impl<'a> Attempt<'a> {
    /// What the request signs in with. It is chosen here, for each attempt, so that it can depend on the caller.
    fn credential(&self) -> &'a Credential {
        &self.prepared.own_credential
    }

    fn may_resend(&self) -> bool {
        self.purpose == Purpose::Live && self.tool.definition.delivery == Delivery::Idempotent
    }

    fn deadline(&self) -> Instant {
        self.started + self.timeout
    }
}

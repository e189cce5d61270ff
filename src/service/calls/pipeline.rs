//! The steps of a call that is not a repeat of one in memory.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::confirm::{self, Confirmation};
use super::fingerprint::Fingerprint;
use super::running::Running;
use super::{Admission, Call, Finished, Response, content, stored};
use crate::base::json::quoted;
use crate::base::offload;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::{CallKey, Invocation};
use crate::model::outcome::{Outcome, Reach, Report};
use crate::model::refusal::Refusal;
use crate::model::tool::{Delivery, ID_PREFIX, ToolKind};
use crate::service::catalog::{Org, Ready, Target, Tool};
use crate::service::gateway::{Gateway, Worker};

pub struct Pipeline {
    pub worker: Arc<Worker>,
    pub org: Arc<Org>,
    pub call: Box<Call>,
    pub admission: Admission,
    pub key: CallKey,
    pub fingerprint: Fingerprint,
    pub span: tracing::Span,
    tool: Option<Arc<Tool>>,
    stored_hash: OnceCell<[u8; 32]>,
}

/// A tool that the call may run.
pub struct Checked {
    pub tool: Arc<Tool>,
    pub ready: Arc<Ready>,
    pub timeout: Duration,
}

impl Pipeline {
    pub fn new(worker: Arc<Worker>, org: Arc<Org>, call: Box<Call>, admission: Admission) -> Self {
        let tool = org.callable(&call.invocation.tool, call.invocation.agent_id.as_deref());
        let (key, fingerprint) = (call.invocation.key(&org.id), Fingerprint::of(&call, tool.as_deref()));
        let span = traces::call("call", &org.id, &call.invocation, call.trace_parent.as_deref());
        Self { worker, org, call, admission, key, fingerprint, span, tool, stored_hash: OnceCell::new() }
    }

    /// Worked out once, and only for a call that meets the store.
    pub async fn stored_hash(&self) -> &[u8; 32] {
        self.stored_hash.get_or_init(|| content::stored_hash(&self.call.invocation)).await
    }

    pub fn is_durable(&self) -> bool {
        self.call.background
            || self.tool.as_ref().is_some_and(|tool| tool.record.definition.delivery == Delivery::AtMostOnce)
    }

    pub async fn run(&mut self, running: &Running) -> Result<Response, Refusal> {
        match self.check().await {
            Ok(Ok(checked)) if !running.durable && !checked.tool.record.definition.ask_first => {
                let report = self.send(&checked, running).await;
                Ok(self.finish(report).into())
            }
            // Boxed, so that an ordinary call does not carry the store's futures.
            checked => Box::pin(self.run_with_store(checked, running)).await,
        }
    }

    async fn run_with_store(
        &mut self,
        checked: Result<Result<Checked, Report>, Refusal>,
        running: &Running,
    ) -> Result<Response, Refusal> {
        // A repeat is answered even if its tool has changed or its token is spent. Otherwise, inserting finds it.
        let will_insert = matches!(&checked, Ok(Ok(checked)) if !checked.tool.record.definition.ask_first);
        if running.durable
            && !will_insert
            && let Some(row) = stored::read(&self.worker.gateway, self.key).await?
            && let Some(response) = self.repeat_of(row).await?
        {
            return Ok(response);
        }
        let checked = match checked? {
            Ok(checked) => checked,
            Err(report) => return Ok(self.finish(report).into()),
        };

        let (store, tool) = (self.worker.gateway.store.clone(), &checked.tool.record);
        let mut spent = None;
        if tool.definition.ask_first {
            let content = self.stored_hash().await;
            match confirm::confirm(&store, tool, content, self.call.confirmation_token.as_deref()).await? {
                Confirmation::Given(token) => spent = Some(token),
                Confirmation::Needed(token) => {
                    let ask =
                        "This tool runs only after the person agrees; tell them what it will do and ask them first";
                    let finished = self.finish(Report::not_sent(Outcome::NeedsConfirmation, ask));
                    return Ok(Finished { confirmation_token: Some(token), ..finished }.into());
                }
            }
        }
        let response = if running.durable {
            self.run_durably(&checked, running).await
        } else {
            let report = self.send(&checked, running).await;
            Ok(self.finish(report).into())
        };
        let went_on = match &response {
            Ok(Response::Finished(finished)) => finished.report.reach != Reach::NotSent,
            other => other.is_ok(),
        };
        if let Some(spent) = spent.filter(|_| !went_on) {
            spent.give_back(&store).await;
        }
        response
    }

    /// The inner error is the model's to correct.
    async fn check(&mut self) -> Result<Result<Checked, Report>, Refusal> {
        let Call { invocation, arguments_fault, timeout, background, .. } = &mut *self.call;
        let Some(tool) = self.tool.clone() else { return Ok(Err(unknown_tool(&invocation.tool))) };
        let (ready, definition) = (tool.ready.clone()?, &tool.record.definition);
        match ready.target {
            Target::App if *background => return Err(Refusal::invalid("background", "is for webhook tools only")),
            Target::App if invocation.session_id.is_none() => {
                return Err(Refusal::invalid("session_id", "is required for an app tool"));
            }
            _ if invocation.tool.starts_with(ID_PREFIX) => invocation.tool.clone_from(&definition.name),
            _ => {}
        }
        let verdict =
            match arguments_fault.take().map(Err).or_else(|| ready.parameters.check_quickly(&invocation.arguments)) {
                Some(verdict) => verdict,
                None => {
                    let (ready, arguments) = (Arc::clone(&ready), invocation.arguments.clone());
                    Box::pin(offload::heavy(move || ready.parameters.check(arguments.document().root()))).await
                }
            };
        let timeout = timeout.map_or(definition.timeout(), |asked| asked.min(definition.timeout()));
        Ok(verdict
            .map(|()| Checked { tool, ready, timeout })
            .map_err(|fault| Report::not_sent(Outcome::InvalidArguments, fault)))
    }

    pub fn tool_name(&self) -> Option<&str> {
        self.tool.as_ref().map(|tool| tool.record.definition.name.as_str())
    }

    pub fn finish(&self, mut report: Report) -> Finished {
        let (elapsed, invocation) = (self.admission.at.elapsed(), &self.call.invocation);
        report.duration_ms = elapsed.as_millis() as u64;
        METRICS.call_duration.observe(elapsed.as_secs_f64());
        record(&self.worker.gateway, self.tool.as_deref(), invocation, &report);
        traces::conclude(&self.span, self.tool_name(), &report, false);
        Finished {
            call_id: invocation.call_id.clone(),
            report: Arc::new(report),
            replayed: false,
            confirmation_token: None,
        }
    }
}

pub fn unknown_tool(name: &str) -> Report {
    Report::not_sent(Outcome::UnknownTool, format!("There is no tool {} to call", quoted(name)))
}

/// Counts a call, or one attempt of a job.
pub fn record(gateway: &Gateway, tool: Option<&Tool>, invocation: &Invocation, report: &Report) {
    METRICS.calls(tool.map_or(ToolKind::Webhook, |tool| tool.record.definition.kind), report.outcome).inc();
    if report.truncated {
        METRICS.results_truncated.inc();
    }
    if let Some(tool) = tool {
        gateway.history.record(&tool.record, invocation, report);
    }
}

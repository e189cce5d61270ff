//! One admitted call: its tool, the check of it against that tool, and the forms that its response can take.

use std::sync::Arc;
use std::time::Duration;

use super::response::{CallResponse, Finished, Queued};
use super::running::{Running, Waiter};
use crate::base::clock;
use crate::dispatch::prepared::PreparedTool;
use crate::infra::limits::no_memory;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::stored::{CallKind, StoredCall, StoredRequest};
use crate::model::call::{CallKey, CallState, Fingerprint, ParsedCall};
use crate::model::failure::Failure;
use crate::model::outcome::Reach;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::seal::Keyring;
use crate::model::tool::{Delivery, ID_PREFIX, ToolKind, ToolRecord};
use crate::service::admission::Admission;
use crate::service::catalog::{Compiler, Org, Tool, ToolEntry};

/// A caller may hang up and count on its call being sent. So only a check that is still not done by now is dropped.
const HANG_UP_GRACE: Duration = Duration::from_secs(1);

pub struct Call {
    pub org: Arc<Org>,
    pub request: Box<ParsedCall>,
    pub admission: Admission,
    pub key: CallKey,
    pub fingerprint: Fingerprint,
    pub running: Arc<Running>,
    pub span: tracing::Span,
    tool: Option<ToolEntry>,
}

/// The tool of a call that has passed its check.
pub struct Checked {
    pub tool: Arc<Tool>,
    pub prepared: Arc<PreparedTool>,
    pub timeout: Duration,
}

pub enum Rejected {
    /// The model can correct it.
    Failure(Failure),
    /// The runtime or the operator has to.
    Refusal(Refusal),
}

impl Call {
    /// The waiter stands for the request that brought the call.
    pub fn new(org: Arc<Org>, request: Box<ParsedCall>, admission: Admission) -> (Self, Waiter) {
        let invocation = &request.invocation;
        let tool = org.callable(&invocation.tool, invocation.agent_id.as_deref());
        let delivery = match &tool {
            Some(ToolEntry::Readable(tool)) => tool.record.definition.delivery,
            // It may be `at_most_once`, and then the store may have the result of a repeat.
            Some(ToolEntry::Unreadable(_)) => Delivery::AtMostOnce,
            None => Delivery::Standard,
        };
        let (running, waiter) = Running::new(delivery, request.background);
        let key = invocation.key(&org.id);
        let fingerprint = Fingerprint::of(&request, tool.as_ref().map(ToolEntry::id));
        let span = traces::call("call", &org.id, invocation, request.trace_parent.as_deref());
        (Self { org, request, admission, key, fingerprint, running, span, tool }, waiter)
    }

    pub async fn check(&mut self, compiler: &Arc<Compiler>) -> Result<Checked, Rejected> {
        let name = &self.request.invocation.tool;
        let tool = Arc::clone(self.tool.as_ref().ok_or_else(|| Failure::unknown_tool(name))?.readable()?);
        let definition = &tool.record.definition;
        let timeout = self.request.timeout.map_or(definition.timeout(), |asked| asked.min(definition.timeout()));
        // A job's own timeout is for its attempts.
        let patience = if self.request.background { definition.timeout() } else { timeout };
        let prepared = match tool.prepared() {
            Some(prepared) => prepared?,
            None => Box::pin(self.wait_for(compiler.prepare(&self.org, &tool), patience)).await??,
        };
        let ParsedCall { invocation, arguments_fault, background, .. } = &mut *self.request;
        match definition.kind {
            ToolKind::Webhook(_) => {}
            ToolKind::App { .. } if *background => {
                return Err(Refusal::invalid("background", "is for webhook tools only").into());
            }
            ToolKind::App { .. } if invocation.session_id.is_none() => {
                return Err(Refusal::invalid("session_id", "is required for an app tool").into());
            }
            ToolKind::App { .. } => {}
        }
        if invocation.tool.starts_with(ID_PREFIX) {
            invocation.tool.clone_from(&definition.name);
        }
        let (fault, org, invocation) = (arguments_fault.take(), &self.org, &self.request.invocation);
        let verdict = match fault.map(Err).or_else(|| Compiler::check_quickly(org, &tool, &invocation.arguments)) {
            Some(verdict) => verdict,
            None => {
                Box::pin(self.wait_for(compiler.check(org, &tool, invocation.arguments.clone()), patience)).await??
            }
        };
        if let Some(tidied) = verdict.map_err(Failure::invalid_arguments)? {
            let growth = tidied.text().len().saturating_sub(invocation.arguments.text().len());
            self.admission.memory.grow(growth).map_err(no_memory)?;
            self.request.invocation.arguments = tidied;
        }
        // A job is sent after its caller has gone, so this is the last chance to tell the model.
        if self.request.background {
            let sendable =
                Box::pin(self.wait_for(prepared.check_sendable(&org.lane, &self.request.invocation), patience)).await?;
            sendable.map_err(Failure::invalid_arguments)?;
        }
        Ok(Checked { tool, prepared, timeout })
    }

    /// Gives up on queued work at the call's deadline, or when nobody wants the call any more.
    async fn wait_for<T>(&self, work: impl Future<Output = T>, timeout: Duration) -> Result<T, Rejected> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = self.running.signal.unwanted(self.admission.at + HANG_UP_GRACE) => Err(Failure::cancelled(false).into()),
            () = tokio::time::sleep_until(self.admission.at + timeout) => Err(match self.request.background {
                true => Refusal::new(Code::Overloaded, "The call could not be checked in time; try again shortly.").into(),
                false => Failure::too_busy(Reach::NotSent).into(),
            }),
        }
    }

    pub fn tool_record(&self) -> Option<&ToolRecord> {
        self.tool.as_ref()?.record()
    }

    /// The job or the claim with which this call takes its id in the store.
    pub async fn make_row(&mut self, checked: &Checked, keyring: &Arc<Keyring>) -> Result<StoredCall, Refusal> {
        let sealed_bytes = if self.request.background { self.request.invocation.size() } else { 0 };
        // A job's request is held twice more while it waits for the store: as a copy, and sealed.
        self.admission.memory.grow(sealed_bytes * 2).map_err(no_memory)?;
        let (ParsedCall { invocation, background, timeout, trace_parent, .. }, tool) =
            (&*self.request, &checked.tool.record);
        let kind = if *background { CallKind::Job } else { CallKind::Claim };
        let mut row = StoredCall {
            tool_id: tool.id.clone(),
            timeout_ms: clock::millis(checked.timeout),
            at_most_once: tool.definition.delivery == Delivery::AtMostOnce,
            ..StoredCall::new(kind, &self.org.id, invocation.session_id.as_deref(), &invocation.call_id)
        };
        let request = StoredRequest {
            fingerprint: self.fingerprint,
            invocation: background.then(|| invocation.clone()),
            asked_timeout_ms: timeout.map(clock::millis),
            trace_parent: trace_parent.clone(),
        };
        let keyring = Arc::clone(keyring);
        Ok(self.org.lane.sized(sealed_bytes, move || row.set_request(&request, &keyring).map(|()| row)).await?)
    }

    pub fn finished(&self, report: Report) -> Finished {
        self.conclude(Arc::new(report), false)
    }

    pub fn replayed(&self, report: Arc<Report>) -> Finished {
        METRICS.calls_replayed.inc();
        self.conclude(report, true)
    }

    pub fn queued(&self, state: CallState, replayed: bool) -> CallResponse {
        METRICS.calls_replayed.inc_by(replayed.into());
        CallResponse::Queued(Queued { call_id: self.request.invocation.call_id.clone(), state, replayed })
    }

    fn conclude(&self, report: Arc<Report>, replayed: bool) -> Finished {
        traces::conclude(&self.span, self.tool.as_ref().map(ToolEntry::name), &report, replayed);
        Finished { call_id: self.request.invocation.call_id.clone(), report, replayed, confirmation_token: None }
    }
}

impl Checked {
    pub fn asks_first(&self) -> bool {
        self.tool.record.definition.ask_first
    }
}

impl From<Failure> for Rejected {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}

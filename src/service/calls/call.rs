//! One admitted call: its tool, the check of it against that tool, and the forms that its response can take.

use std::sync::Arc;
use std::time::Duration;

use super::response::{CallResponse, Finished, Queued};
use super::running::{Running, Waiter};
use crate::base::{clock, offload};
use crate::dispatch::prepared::PreparedTool;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::stored::{CallKind, StoredCall, StoredRequest};
use crate::model::call::{CallKey, CallState, Fingerprint, ParsedCall};
use crate::model::failure::Failure;
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::seal::Keyring;
use crate::model::tool::{Delivery, ID_PREFIX, ToolKind, ToolRecord};
use crate::service::admission::Admission;
use crate::service::catalog::{Org, Tool, ToolEntry};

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

    pub async fn check(&mut self) -> Result<Checked, Rejected> {
        let ParsedCall { invocation, arguments_fault, timeout, background, .. } = &mut *self.request;
        let tool = self.tool.as_ref().ok_or_else(|| Failure::unknown_tool(&invocation.tool))?.readable()?;
        let (prepared, definition) = (tool.prepared.clone()?, &tool.record.definition);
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
        let quick_verdict =
            arguments_fault.take().map(Err).or_else(|| prepared.parameters.check_quickly(&invocation.arguments));
        let verdict = match quick_verdict {
            Some(verdict) => verdict,
            None => {
                let (prepared, arguments) = (Arc::clone(&prepared), invocation.arguments.clone());
                Box::pin(offload::heavy(move || prepared.parameters.check(arguments.document().root()))).await
            }
        };
        verdict.map_err(Failure::invalid_arguments)?;
        // A job is sent after its caller has gone, so this is the last chance to tell the model.
        if *background {
            prepared.check_sendable(invocation).map_err(Failure::invalid_arguments)?;
        }
        let timeout = timeout.map_or(definition.timeout(), |asked| asked.min(definition.timeout()));
        Ok(Checked { tool: Arc::clone(tool), prepared, timeout })
    }

    pub fn tool_record(&self) -> Option<&ToolRecord> {
        self.tool.as_ref()?.record()
    }

    /// The job or the claim with which this call takes its id in the store.
    pub fn to_row(&self, checked: &Checked, keyring: &Keyring) -> Result<StoredCall, Refusal> {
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
        row.set_request(&request, keyring)?;
        Ok(row)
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

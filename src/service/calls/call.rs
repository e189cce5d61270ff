//! One admitted call: its tool, the check of it against that tool, and the forms that its response can take.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::durable::DurableCalls;
use super::response::{CallResponse, Finished, Queued};
use super::running::{Running, Waiter};
use crate::base::clock;
use crate::dispatch::gates::rules;
use crate::dispatch::prepared::PreparedTool;
use crate::dispatch::webhook::Withheld;
use crate::infra::limits::no_memory;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::telemetry::traces;
use crate::model::call::stored::{CallKind, StoredCall, StoredRequest};
use crate::model::call::window::{Window, WindowRule};
use crate::model::call::{CallKey, CallState, Fingerprint, ParsedCall, RuntimeConsent};
use crate::model::failure::{Failure, Rejected};
use crate::model::outcome::Reach;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::rules::PlacedRule;
use crate::model::seal::Keyring;
use crate::model::tool::{Delivery, ID_PREFIX, ToolKind, ToolRecord, prompt};
use crate::service::admission::Admission;
use crate::service::catalog::{Compiler, Org, Tool, ToolEntry};

/// A caller may hang up and count on its call being sent. So only a check that is still not done by now is dropped.
const HANG_UP_GRACE: Duration = Duration::from_secs(1);

pub struct Call {
    pub org: Arc<Org>,
    pub request: Box<ParsedCall>,
    pub admission: Admission,
    pub key: CallKey,
    /// The same as `key`, unless the call takes the place of an aborted one in its window.
    pub idempotency_key: CallKey,
    pub fingerprint: Fingerprint,
    pub running: Arc<Running>,
    pub span: tracing::Span,
    /// The person has just agreed to it, so it is a new call even in an open window.
    pub spent_a_token: bool,
    tool: Option<ToolEntry>,
}

/// The tool of a call that has passed its check.
pub struct Checked {
    pub tool: Arc<Tool>,
    pub prepared: Arc<PreparedTool>,
    pub withheld: Withheld,
    pub timeout: Duration,
    /// The tool or a rule asks first, and the runtime has not said that it asked.
    pub needs_token: bool,
    pub asking_rule: Option<Box<PlacedRule>>,
    pub window: Option<Box<Window>>,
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
        (
            Self {
                org,
                request,
                admission,
                key,
                idempotency_key: key,
                fingerprint,
                running,
                span,
                spent_a_token: false,
                tool,
            },
            waiter,
        )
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
            ToolKind::Webhook(_) | ToolKind::Mcp(_) | ToolKind::Fetch(_) => {}
            ToolKind::App { .. } if *background => {
                return Err(Refusal::invalid("background", "is not for app tools").into());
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
        let asking_rule = if tool.has_rules() { self.pass_rules(compiler, &tool, patience).await? } else { None };
        // A job is sent after its caller has gone, so this is the last chance to tell the model.
        if self.request.background {
            let sendable =
                Box::pin(self.wait_for(prepared.check_sendable(&org.lane, &self.request.invocation), patience)).await?;
            sendable.map_err(Failure::invalid_arguments)?;
        }
        let window = match WindowRule::of(definition, &self.request, definition.ask_first || asking_rule.is_some()) {
            Some(rule) => Some(Box::pin(self.wait_for(self.window(rule, &tool, &prepared), patience)).await?),
            None => None,
        };
        let needs_token = match (&asking_rule, &self.request.consent) {
            // A rule asks about this very call, so consent to the tool as a whole does not answer it.
            (Some(_), consent) => !matches!(consent, RuntimeConsent::ThisCall),
            (None, consent) => definition.ask_first && !consent.covers(&tool.record),
        };
        Ok(Checked { tool, prepared, withheld: self.org.withheld(), timeout, needs_token, asking_rule, window })
    }

    /// What the person is asked.
    pub async fn prompt(&self, checked: &Checked) -> Result<String, Rejected> {
        let (tool, arguments) = (Arc::clone(&checked.tool), self.request.invocation.arguments.clone());
        let filling = self.org.lane.heavy(move || prompt::fill(&tool.record.definition, &arguments));
        self.wait_for(filling, checked.tool.record.definition.timeout()).await
    }

    /// The attempt's first gate, passed early, so that nobody is asked about a call that is denied and none is queued.
    async fn pass_rules(
        &self,
        compiler: &Arc<Compiler>,
        tool: &Arc<Tool>,
        patience: Duration,
    ) -> Result<Option<Box<PlacedRule>>, Rejected> {
        let (org, invocation) = (&self.org, &self.request.invocation);
        let ruling = match tool.compiled_rules().and_then(|gate| gate.judge_quickly(org, invocation)) {
            Some(ruling) => ruling,
            None => Box::pin(self.wait_for(compiler.judge(org, tool, invocation), patience)).await??,
        };
        Ok(rules::enforce(ruling, &org.id, invocation)?)
    }

    async fn window(&self, rule: WindowRule, tool: &Tool, prepared: &Arc<PreparedTool>) -> Box<Window> {
        let (tool_id, prepared, invocation) =
            (tool.record.id.clone(), Arc::clone(prepared), self.request.invocation.clone());
        let (size, withheld) = (invocation.size(), self.org.withheld());
        let hashing = move || Window::new(rule, &tool_id, &invocation, |name| prepared.sends_variable(name, &withheld));
        Box::new(self.org.lane.sized(size, hashing).await)
    }

    /// Resolves once the call is cancelled, or nobody waits for it.
    pub fn unwanted(&self) -> impl Future<Output = ()> {
        self.running.signal.unwanted(Instant::now())
    }

    /// The key of another call in the same session.
    pub fn key_of(&self, call_id: &str) -> CallKey {
        CallKey::new(&self.org.id, self.request.invocation.session_id.as_deref(), call_id)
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
        let background = self.request.background;
        let (mut row, request) = self.row(if background { CallKind::Job } else { CallKind::Claim }, checked);
        let request = StoredRequest { invocation: background.then(|| self.request.invocation.clone()), ..request };
        let keyring = Arc::clone(keyring);
        Ok(self.org.lane.sized(sealed_bytes, move || row.set_request(&request, &keyring).map(|()| row)).await?)
    }

    /// The row that leads from this call's id to the call that it repeats.
    pub fn make_repeat_row(
        &self,
        checked: &Checked,
        first: &StoredCall,
        durable: &DurableCalls,
    ) -> Result<StoredCall, Refusal> {
        let (mut row, request) = self.row(CallKind::Repeat, checked);
        row.expires_at = first.expires_at.or_else(|| Some(clock::now() + durable.settings.kept()));
        let request = StoredRequest { first_call_id: Some(first.call_id.clone()), ..request };
        row.set_request(&request, &durable.keyring)?;
        Ok(row)
    }

    fn row(&self, kind: CallKind, checked: &Checked) -> (StoredCall, StoredRequest) {
        let (ParsedCall { invocation, timeout, trace_parent, .. }, tool) = (&*self.request, &checked.tool.record);
        let row = StoredCall {
            tool_id: tool.id.clone(),
            timeout_ms: clock::millis(checked.timeout),
            at_most_once: tool.definition.has_jobs_sent_once(),
            ..StoredCall::new(kind, &self.org.id, invocation.session_id.as_deref(), &invocation.call_id)
        };
        let request = StoredRequest {
            fingerprint: self.fingerprint,
            invocation: None,
            asked_timeout_ms: timeout.map(clock::millis),
            trace_parent: trace_parent.clone(),
            window: checked.window.as_ref().map(|window| window.key),
            first_call_id: None,
        };
        (row, request)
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
        Finished {
            call_id: self.request.invocation.call_id.clone(),
            report,
            replayed,
            is_provisional: false,
            question: None,
        }
    }
}

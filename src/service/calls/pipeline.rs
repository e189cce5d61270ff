//! The life of a call, behind every door: admit it, answer a repeat, check it, have it confirmed, and deliver it.
//!
//! An ordinary call touches no database. The futures of the steps that do are boxed, so that it does not carry them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::call::{Call, Checked};
use super::confirm::{Confirmation, Confirmations};
use super::dedup::Dedup;
use super::durable::DurableCalls;
use super::repeats::{self, Arrival, Repeat};
use super::response::{CallResponse, Finished, Question};
use super::windows::{self, Entry};
use crate::base::detach::run_to_end;
use crate::dispatch::attempt::{Attempt, Dispatcher, Purpose};
use crate::infra::store::calls::Insertion;
use crate::model::call::{CallState, ParsedCall};
use crate::model::failure::{Failure, Rejected};
use crate::model::outcome::Outcome;
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::service::access::{CanCall, Principal};
use crate::service::admission::{Action, Limiter};
use crate::service::catalog::Compiler;

/// An insert is tried again only if another request took the same id or window and gave it up.
const MAX_INSERTS: usize = 10;
/// A claim may take this long even if its call's timeout is shorter, so that a healthy store is never blamed.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// Each worker has its own, around its own dispatcher.
pub struct Calls {
    pub limiter: Arc<Limiter>,
    pub compiler: Arc<Compiler>,
    pub dedup: Arc<Dedup>,
    pub confirmations: Confirmations,
    pub durable: Arc<DurableCalls>,
    pub dispatcher: Dispatcher,
}

impl Calls {
    /// The deadline runs from `received`, when the door had the whole request.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Principal<CanCall>,
        request: Box<ParsedCall>,
        received: Instant,
    ) -> Result<CallResponse, Refusal> {
        self.limiter.check_rate(&caller.org, Action::Call)?;
        let admission = self.limiter.admit(&caller.org, request.size(), received)?;
        let (mut call, _waiter) = Call::new(Arc::clone(&caller.org), request, admission);
        let guard = match repeats::arrive(&self.dedup, &self.durable, &call).await? {
            Arrival::Repeat(repeat) => return Ok(self.answer_repeat(&call, repeat)),
            Arrival::New(guard) => guard,
        };
        // From here on the call goes on if its caller hangs up. Only its abort signal can stop it.
        let calls = Arc::clone(self);
        run_to_end(async move {
            let span = call.span.clone();
            let response = pin!(calls.run(&mut call)).instrument(span).await;
            if let (Some(guard), Ok(response)) = (guard, &response) {
                guard.finish(response);
            }
            response
        })
        .await
    }

    async fn run(&self, call: &mut Call) -> Result<CallResponse, Refusal> {
        let checked = call.check(&self.compiler).await;
        // A durable call usually learns that it is a repeat when it tries to take its id. One that fails its check, needs
        // confirming or falls into a window never gets that far, yet is owed its id's result, so the store is asked now.
        let may_end_early = checked.as_ref().map_or(true, |checked| checked.needs_token || checked.window.is_some());
        if may_end_early
            && call.running.durable
            && !call.request.id_is_generated
            && let Some(repeat) = Box::pin(repeats::in_store(&self.durable, call)).await?
        {
            return Ok(self.answer_repeat(call, repeat));
        }
        match checked {
            Ok(checked) if checked.needs_token => Box::pin(self.confirm_and_deliver(call, &checked)).await,
            Ok(checked) => self.deliver(call, &checked).await,
            Err(rejected) => self.reject(call, rejected),
        }
    }

    async fn confirm_and_deliver(&self, call: &mut Call, checked: &Checked) -> Result<CallResponse, Refusal> {
        self.limiter.check_rate(&call.org, Action::Confirm)?;
        let spent = match self.confirmations.check(&call.org.tenant, &checked.tool, &call.request).await? {
            Confirmation::Given(spent) => spent,
            Confirmation::Needed(token) => return self.ask(call, checked, token).await,
        };
        call.spent_a_token = true;
        let response = self.deliver(call, checked).await;
        if response.as_ref().map_or(true, CallResponse::sent_nothing) {
            self.confirmations.give_back(&call.org.tenant, spent).await;
        }
        response
    }

    /// Nobody is asked about a repeat, since a second yes would run the call a second time.
    async fn ask(&self, call: &Call, checked: &Checked, token: String) -> Result<CallResponse, Refusal> {
        if let Some(repeat) = windows::find(&self.dedup, &self.durable, call, checked).await? {
            return Ok(self.answer_repeat(call, repeat));
        }
        let question = match call.prompt(checked).await {
            Ok(prompt) => Some(Box::new(Question { prompt, token })),
            Err(rejected) => return self.reject(call, rejected),
        };
        let ask = "runs only after the person agrees; tell them what it will do and ask them first";
        let ask = match checked.asking_rule.as_ref().map(|placed| &placed.rule.message) {
            Some(Some(message)) => format!("{}. This call {ask}", message.trim_end_matches('.')),
            Some(None) => format!("This call {ask}"),
            None => format!("This tool {ask}"),
        };
        Ok(Finished { question, ..self.fail(call, Failure::not_sent(Outcome::NeedsConfirmation, ask)) }.into())
    }

    async fn deliver(&self, call: &mut Call, checked: &Checked) -> Result<CallResponse, Refusal> {
        if call.running.durable {
            return Box::pin(self.deliver_durably(call, checked)).await;
        }
        let window = match &checked.window {
            Some(window) => match Box::pin(windows::in_memory(&self.dedup, call, window)).await {
                Entry::Repeat(repeat) => return Ok(self.answer_repeat(call, repeat)),
                Entry::First(guard) => {
                    call.idempotency_key = guard.idempotency_key;
                    Some(Box::new(guard))
                }
            },
            None => None,
        };
        let report = self.attempt(call, checked).await?;
        let finished = call.finished(report);
        window.into_iter().for_each(|guard| guard.finish(&finished.report));
        Ok(finished.into())
    }

    /// A job or an `at_most_once` call first takes its id in the store, so that no other replica runs it too.
    async fn deliver_durably(&self, call: &mut Call, checked: &Checked) -> Result<CallResponse, Refusal> {
        for _ in 0..MAX_INSERTS {
            let window = match &checked.window {
                Some(window) => match windows::in_store(&self.durable, call, checked, window).await? {
                    Entry::Repeat(repeat) => return Ok(self.answer_repeat(call, repeat)),
                    Entry::First(opening) => Some(opening),
                },
                None => None,
            };
            let row = call.make_row(checked, &self.durable.keyring).await?;
            let (tenant, claim) = (Arc::clone(&call.org.tenant), (!call.request.background).then(|| row.clone()));
            let deadline = call.admission.at + checked.timeout.max(SHORTEST_WAIT);
            let insertion = match claim {
                Some(_) => self.durable.claim_by(deadline, &tenant, row, window).await?,
                None => self.durable.enqueue(&tenant, row, window).await?,
            };
            match (insertion, claim) {
                (Insertion::Done, None) => return Ok(call.queued(CallState::Queued, false)),
                (Insertion::Done, Some(mut claim)) => {
                    let running = Arc::clone(&call.running);
                    let attempt = self.attempt(call, checked);
                    let report = self.durable.watch_for_cancel(&tenant, &claim.id, &running.signal, attempt).await;
                    claim.cancelled = running.was_left();
                    self.durable.settle_claim(&tenant, claim, report.as_ref().ok()).await;
                    return Ok(call.finished(report?).into());
                }
                (Insertion::Taken(holder), _) => {
                    if let Some(repeat) = repeats::of_row(&self.durable, call, (*holder)?).await? {
                        return Ok(self.answer_repeat(call, repeat));
                    }
                }
                (Insertion::Missed, _) => {}
            }
        }
        Err(Refusal::store_unavailable())
    }

    fn attempt<'a>(
        &'a self,
        call: &'a mut Call,
        checked: &'a Checked,
    ) -> impl Future<Output = Result<Report, Refusal>> {
        self.dispatcher.attempt(Attempt {
            purpose: Purpose::Live,
            tenant: &call.org.tenant,
            tool: &checked.tool.record,
            prepared: &checked.prepared,
            rules: None,
            invocation: &call.request.invocation,
            key: call.idempotency_key,
            withheld: &checked.withheld,
            started: call.admission.at,
            timeout: checked.timeout,
            memory: &mut call.admission.memory,
            signal: &call.running.signal,
        })
    }

    fn reject(&self, call: &Call, rejected: Rejected) -> Result<CallResponse, Refusal> {
        match rejected {
            Rejected::Failure(failure) => Ok(self.fail(call, failure).into()),
            Rejected::Refusal(refusal) => Err(refusal),
        }
    }

    /// Ends a call that never got to its attempt.
    fn fail(&self, call: &Call, failure: Failure) -> Finished {
        let (invocation, started) = (&call.request.invocation, call.admission.at);
        call.finished(self.dispatcher.record(Purpose::Live, call.tool_record(), invocation, started, failure.into()))
    }

    fn answer_repeat(&self, call: &Call, repeat: Repeat) -> CallResponse {
        match repeat {
            Repeat::Ended(report) => call.replayed(report).into(),
            Repeat::Queued(state) => call.queued(state, true),
            Repeat::StillRunning => {
                Finished { is_provisional: true, ..call.replayed(Arc::new(Failure::still_running().into())) }.into()
            }
            Repeat::Cancelled => self.fail(call, Failure::cancelled(false)).into(),
        }
    }
}

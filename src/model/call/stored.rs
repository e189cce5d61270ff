//! The calls that outlast a process: background jobs, `at_most_once` claims, and cancels that came before either.
//! The repeat windows of jobs and claims, and the calls that fell into one, are rows of the same table.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CallKey, CallState, Fingerprint, Invocation, REMEMBERED, TraceParent, WindowKey};
use crate::base::clock::{self, Millis};
use crate::base::json::{self, Raw};
use crate::base::named::named_enum;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;
use crate::model::seal::{Keyring, Place, SealError, Sealed};
use crate::model::tool::Definition;

pub const CLAIM_KEPT: Millis = 24 * 3_600_000;
/// How long after its deadline a claim's holder may still be saving the result.
pub const CLAIM_GRACE: Millis = 5000;
const MAX_ATTEMPTS_KEPT: usize = 50;

named_enum! {
    pub enum CallKind {
        Job = "job",
        Claim = "claim",
        Cancel = "cancel",
        Window = "window",
        Repeat = "repeat",
    }
}

/// A row of the table `calls`, whose migration explains each column.
#[derive(Clone)]
pub struct StoredCall {
    pub id: String,
    pub org_id: String,
    pub session_id: Option<String>,
    pub call_id: String,
    pub tool_id: String,
    pub kind: CallKind,
    pub state: CallState,
    pub changed_at: Millis,
    pub due_at: Option<Millis>,
    pub expires_at: Option<Millis>,
    pub timeout_ms: i64,
    pub at_most_once: bool,
    pub sent: bool,
    pub in_doubt: bool,
    /// A claim that has ended also has this set if its client left without its result.
    pub cancelled: bool,
    pub lease: i64,
    pub retries: i64,
    /// Each is an [`AttemptInfo`], kept as it was written so that nothing is lost from a newer replica's.
    pub attempts: Vec<Raw>,
    pub sealed_result: Option<Sealed>,
    pub sealed_request: Option<Sealed>,
}

/// Sealed as this JSON. Even the fingerprint is sealed, because arguments could be guessed from it.
/// A job with a field that only a newer release knows does not open here, and is left to that release.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredRequest {
    pub fingerprint: Fingerprint,
    /// Only a job has one.
    pub invocation: Option<Invocation>,
    pub asked_timeout_ms: Option<Millis>,
    pub trace_parent: Option<Box<TraceParent>>,
    /// The window that the call opened or fell into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowKey>,
    /// Only a repeat has one: the id of its window's first call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call_id: Option<String>,
}

/// One try at delivering a call.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptInfo {
    /// When it ended.
    #[schema(format = DateTime)]
    pub at: String,
    #[schema(value_type = Outcome)]
    pub outcome: String,
    pub status: Option<u16>,
    pub duration_ms: u64,
    /// What a model would be told, without quoted values.
    pub error: Option<String>,
}

impl StoredCall {
    pub fn new(kind: CallKind, org_id: &str, session_id: Option<&str>, call_id: &str) -> Self {
        let now = clock::now();
        let (state, due_at, expires_at) = match kind {
            CallKind::Job => (CallState::Queued, Some(now), None),
            CallKind::Claim => (CallState::Running, None, Some(now + CLAIM_KEPT)),
            CallKind::Cancel | CallKind::Window | CallKind::Repeat => (CallState::Done, None, Some(now + REMEMBERED)),
        };
        Self {
            id: CallKey::new(org_id, session_id, call_id).to_hex(),
            org_id: org_id.to_owned(),
            session_id: session_id.map(str::to_owned),
            call_id: call_id.to_owned(),
            tool_id: String::new(),
            kind,
            state,
            changed_at: now,
            due_at,
            expires_at,
            timeout_ms: 0,
            at_most_once: false,
            sent: false,
            in_doubt: false,
            cancelled: kind == CallKind::Cancel,
            lease: 0,
            retries: 0,
            attempts: Vec::new(),
            sealed_result: None,
            sealed_request: None,
        }
    }

    pub fn set_request(&mut self, request: &StoredRequest, keyring: &Keyring) -> Result<(), SealError> {
        self.sealed_request = Some(keyring.seal(self.request_place(), request)?);
        Ok(())
    }

    pub fn request(&self, keyring: &Keyring) -> Result<StoredRequest, SealError> {
        keyring.open(self.request_place(), self.sealed_request.as_deref().unwrap_or_default())
    }

    /// `None` until the call has ended.
    pub fn report(&self, keyring: &Keyring) -> Result<Option<Report>, SealError> {
        let holder_is_gone = self.kind == CallKind::Claim && clock::now() > self.given_up_at();
        Ok(match &self.sealed_result {
            Some(sealed) => Some(keyring.open(self.result_place(), sealed)?),
            None if self.state == CallState::Done => Some(Failure::cancelled(self.in_doubt).into()),
            None => holder_is_gone.then(|| Failure::interrupted().into()),
        })
    }

    /// Whether this job must never be sent again, given its tool as it is now.
    pub fn is_spent(&self, tool: &Definition) -> bool {
        self.sent && (self.at_most_once || tool.has_jobs_sent_once())
    }

    pub fn claim_deadline(&self) -> Millis {
        self.changed_at + self.timeout_ms
    }

    /// When a claim that still has no result is taken for lost.
    pub fn given_up_at(&self) -> Millis {
        self.claim_deadline() + CLAIM_GRACE
    }

    pub fn readable_attempts(&self) -> Vec<AttemptInfo> {
        self.attempts.iter().filter_map(|attempt| json::decode_own(attempt.text().as_bytes()).ok()).collect()
    }

    pub fn add_attempt(&mut self, report: &Report) {
        self.attempts.drain(..self.attempts.len().saturating_sub(MAX_ATTEMPTS_KEPT - 1));
        self.attempts.push(Raw::of(&AttemptInfo::new(report, clock::now())));
        self.sent |= report.reach() != Reach::NotSent;
        self.in_doubt |= report.reach() == Reach::MaybeDelivered;
    }

    pub fn requeue(&mut self, pause: Duration) {
        (self.state, self.due_at) = (CallState::Queued, Some(clock::now() + clock::millis(pause)));
    }

    pub fn end(&mut self, state: CallState, report: &Report, kept: Millis, keyring: &Keyring) -> Result<(), SealError> {
        // A cancel needs no sealing key, because a call that is done without a result reads as cancelled.
        let is_cancelled = report.outcome() == Outcome::Cancelled;
        self.sealed_result = (!is_cancelled).then(|| keyring.seal(self.result_place(), report)).transpose()?;
        (self.state, self.due_at, self.expires_at) = (state, None, Some(clock::now() + kept));
        Ok(())
    }

    fn request_place(&self) -> Place<'_> {
        Place { column: "calls.sealed_request", row: &self.id }
    }

    fn result_place(&self) -> Place<'_> {
        Place { column: "calls.sealed_result", row: &self.id }
    }
}

impl StoredRequest {
    pub fn opened(&self, window: WindowKey) -> bool {
        self.window == Some(window) && self.first_call_id.is_none()
    }

    pub fn timeout(&self, of_tool: Duration) -> Duration {
        self.asked_timeout_ms.map_or(of_tool, |asked| clock::duration(asked).min(of_tool))
    }
}

impl AttemptInfo {
    pub fn new(report: &Report, at: Millis) -> Self {
        let (outcome, error) = (report.outcome().name().to_owned(), report.error_for_logs(|_| false));
        Self { at: clock::rfc3339(at), outcome, status: report.status, duration_ms: report.duration_ms, error }
    }
}

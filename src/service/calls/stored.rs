//! What the rows of jobs, claims and cancels mean.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fingerprint::StoredFingerprint;
use crate::base::clock::{self, Millis};
use crate::infra::store::calls::{self, Attempt, Kind, StoredCall};
use crate::model::call::{CallKey, Invocation};
use crate::model::outcome::{CallState, Outcome, Reach, Report};
use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, Place, SealError};
use crate::service::gateway::Gateway;

pub const CLAIM_KEPT: Millis = 24 * 3_600_000;
/// How long after its deadline a claim's holder may still be saving the result.
const CLAIM_GRACE: Millis = 5000;
const CANCEL_POLL: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS_KEPT: usize = 50;

/// Sealed as this JSON. Even the fingerprint is sealed, as arguments could be guessed from it.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub fingerprint: StoredFingerprint,
    /// Of a job.
    pub invocation: Option<Invocation>,
    pub asked_timeout_ms: Option<Millis>,
    pub trace_parent: Option<Box<crate::infra::telemetry::traces::TraceParent>>,
}

impl Request {
    pub fn timeout(&self, of_tool: Duration) -> Duration {
        self.asked_timeout_ms.map_or(of_tool, |asked| clock::duration(asked).min(of_tool))
    }
}

pub async fn read(gateway: &Gateway, key: CallKey) -> Result<Option<StoredCall>, Refusal> {
    Ok(read_row(gateway, key.to_hex()).await?)
}

async fn read_row(gateway: &Gateway, id: String) -> crate::infra::store::Result<Option<StoredCall>> {
    gateway.store.query(move |db| Box::pin(async move { calls::get(db, &id).await })).await
}

impl StoredCall {
    pub fn new(kind: Kind, org_id: &str, session_id: Option<&str>, call_id: &str) -> Self {
        let now = clock::now();
        let (state, due_at, expires_at) = match kind {
            Kind::Job => (CallState::Queued, Some(now), None),
            Kind::Claim => (CallState::Running, None, Some(now + CLAIM_KEPT)),
            Kind::Cancel => (CallState::Done, None, Some(now + super::replay::REMEMBERED)),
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
            cancelled: kind == Kind::Cancel,
            lease: 0,
            retries: 0,
            attempts: Vec::new(),
            sealed_result: None,
            sealed_request: None,
        }
    }

    pub fn request(&self, keyring: &Keyring) -> Result<Request, SealError> {
        keyring.open(self.request_place(), self.sealed_request.as_deref().unwrap_or_default())
    }

    /// `None` until the call has ended.
    pub fn report(&self, keyring: &Keyring) -> Result<Option<Arc<Report>>, SealError> {
        let is_lost = self.kind == Kind::Claim && clock::now() > self.deadline() + CLAIM_GRACE;
        let report = match &self.sealed_result {
            Some(sealed) => Some(keyring.open(self.result_place(), sealed)?),
            None if self.state == CallState::Done => Some(Report::cancelled(self.in_doubt)),
            None => is_lost.then(Report::interrupted),
        };
        Ok(report.map(Arc::new))
    }

    /// Of a claim.
    pub fn deadline(&self) -> Millis {
        self.changed_at + self.timeout_ms
    }

    /// Resolves once any replica has cancelled this call, at a moment when `may_abort` holds.
    pub async fn cancelled_while(&self, gateway: &Gateway, may_abort: impl Fn() -> bool) {
        loop {
            tokio::time::sleep(CANCEL_POLL).await;
            if may_abort()
                && read_row(gateway, self.id.clone()).await.is_ok_and(|row| row.is_some_and(|row| row.cancelled))
                && may_abort()
            {
                return;
            }
        }
    }

    pub fn without_result(&self) -> Self {
        Self { sealed_result: None, ..self.clone() }
    }

    pub fn add_attempt(&mut self, report: &Report) {
        self.attempts.drain(..self.attempts.len().saturating_sub(MAX_ATTEMPTS_KEPT - 1));
        self.attempts.push(Attempt::new(report, clock::now()));
        self.sent |= report.reach != Reach::NotSent;
        self.in_doubt |= report.reach == Reach::MaybeDelivered;
    }

    pub fn end(&mut self, state: CallState, report: &Report, kept: Millis, keyring: &Keyring) -> Result<(), SealError> {
        // A cancel needs no key: a call that is done without a result reads as one.
        self.sealed_result =
            (report.outcome != Outcome::Cancelled).then(|| keyring.seal(self.result_place(), report)).transpose()?;
        (self.state, self.due_at, self.expires_at) = (state, None, Some(clock::now() + kept));
        Ok(())
    }

    pub fn request_place(&self) -> Place<'_> {
        Place { column: "calls.sealed_request", row: &self.id }
    }

    fn result_place(&self) -> Place<'_> {
        Place { column: "calls.sealed_result", row: &self.id }
    }
}

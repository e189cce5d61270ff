//! What the rows of jobs, claims and cancels mean.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::clock::{self, Millis};
use crate::gateway::Gateway;
use crate::invocation::{CallKey, Invocation};
use crate::outcome::{CallState, Report};
use crate::refusal::Refusal;
use crate::seal::{Keyring, Place, SealError};
use crate::store::calls::{self, Attempt, Kind, StoredCall};

pub const CLAIM_KEPT: Millis = 24 * 3_600_000;
/// How long after its deadline a claim's holder may still be saving the result.
const CLAIM_GRACE: Millis = 5000;
const MAX_ATTEMPTS_KEPT: usize = 50;

/// Sealed as this JSON. Even the fingerprint is sealed, as arguments could be guessed from it.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub fingerprint: Fingerprint,
    /// Of a job.
    pub invocation: Option<Invocation>,
    pub asked_timeout_ms: Option<Millis>,
}

impl Request {
    pub fn timeout(&self, of_tool: Duration) -> Duration {
        self.asked_timeout_ms.map_or(of_tool, |asked| clock::duration(asked).min(of_tool))
    }
}

pub async fn read(gateway: &Gateway, key: CallKey) -> Result<Option<StoredCall>, Refusal> {
    Ok(gateway.store.query(move |db| Box::pin(async move { calls::get(db, &key.to_hex()).await })).await?)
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
        let is_lost = self.kind == Kind::Claim && clock::now() > self.changed_at + self.timeout_ms + CLAIM_GRACE;
        let report = match &self.sealed_result {
            Some(sealed) => Some(keyring.open(self.result_place(), sealed)?),
            None if self.state == CallState::Done => Some(Report::cancelled(self.sent)),
            None => is_lost.then(Report::interrupted),
        };
        Ok(report.map(Arc::new))
    }

    pub fn without_result(&self) -> Self {
        Self { sealed_result: None, ..self.clone() }
    }

    pub fn add_attempt(&mut self, report: &Report) {
        self.attempts.drain(..self.attempts.len().saturating_sub(MAX_ATTEMPTS_KEPT - 1));
        self.attempts.push(Attempt::new(report, clock::now()));
    }

    pub fn end(&mut self, state: CallState, report: &Report, kept: Millis, keyring: &Keyring) -> Result<(), SealError> {
        self.sealed_result = Some(keyring.seal(self.result_place(), report)?);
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

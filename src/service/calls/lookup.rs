//! Reading and cancelling a call by its ids.

use serde::Serialize;
use utoipa::ToSchema;

use super::replay::Known;
use super::{CallResult, Finished, stored};
use crate::base::clock;
use crate::infra::store::calls::{self, Attempt, Insertion, Kind, StoredCall};
use crate::infra::store::jobs;
use crate::model::call::CallKey;
use crate::model::id::RuntimeId;
use crate::model::outcome::{CallState, Report};
use crate::model::refusal::Refusal;
use crate::model::seal::Keyring;
use crate::service::catalog::Org;
use crate::service::gateway::Gateway;

pub struct CallRef {
    pub call_id: RuntimeId,
    session_id: Option<RuntimeId>,
}

pub struct Status {
    pub call_id: RuntimeId,
    pub state: CallState,
    pub attempts: Vec<Attempt>,
    pub response: Option<Finished>,
}

#[derive(Serialize, ToSchema)]
pub struct CallInfo<'a> {
    call_id: &'a str,
    state: CallState,
    /// Of a background call, its latest 50.
    attempts: &'a [Attempt],
    /// Null until the call has ended.
    response: Option<CallResult<'a>>,
}

impl CallRef {
    pub fn parse(call_id: String, session_id: Option<String>) -> Result<Self, Refusal> {
        Ok(Self {
            call_id: RuntimeId::parse("call_id", call_id)?,
            session_id: RuntimeId::optional("session_id", session_id)?,
        })
    }

    pub async fn stored(&self, gateway: &Gateway, org: &Org) -> Result<Option<StoredCall>, Refusal> {
        stored::read(gateway, self.key(org)).await
    }

    pub async fn read(self, gateway: &Gateway, org: &Org) -> Result<Status, Refusal> {
        let (state, attempts, report) = match gateway.replay.get(org.serial, self.key(org)) {
            Some(Known::Running(_)) => (CallState::Running, vec![], None),
            Some(Known::Done(report, at)) => (CallState::Done, vec![Attempt::new(&report, at)], Some(report)),
            known => match (self.stored(gateway, org).await?, known.and_then(|known| known.trace())) {
                (Some(row), _) => return Status::of(row, &gateway.keyring),
                (None, Some(report)) => (CallState::Done, vec![], Some(report.into())),
                (None, None) => return Err(Refusal::not_found("call in this session")),
            },
        };
        Ok(Status::new(self.call_id, state, attempts, report))
    }

    pub async fn cancel(&self, gateway: &Gateway, org: &Org) -> Result<(), Refusal> {
        match gateway.replay.cancel(org.serial, self.key(org)) {
            Some(Known::Done(..)) => return Ok(()),
            Some(Known::Running(running)) if !running.durable => return Ok(()),
            _ => {}
        }
        let cancel = StoredCall::new(Kind::Cancel, &org.id, self.session_id.as_deref(), &self.call_id);
        let kept_until = clock::now() + gateway.config.background.kept();
        let saved = gateway.store.write(move |db| {
            Box::pin(async move {
                let insertion = calls::insert(db, &cancel).await?;
                if let Insertion::Taken(_) = insertion {
                    calls::flag_cancelled(db, &cancel.id, cancel.expires_at).await?;
                    jobs::end_if_queued(db, &cancel.org_id, &cancel.id, kept_until).await?;
                }
                Ok(!matches!(insertion, Insertion::Missed))
            })
        });
        saved.await?.then_some(()).ok_or_else(Refusal::store_unavailable)
    }

    fn key(&self, org: &Org) -> CallKey {
        CallKey::new(&org.id, self.session_id.as_deref(), &self.call_id)
    }
}

impl Status {
    pub fn of(row: StoredCall, keyring: &Keyring) -> Result<Self, Refusal> {
        let report = row.report(keyring)?;
        // A claim whose holder vanished is still marked as running.
        let state = if row.kind == Kind::Claim && report.is_some() { CallState::Done } else { row.state };
        Ok(Self::new(RuntimeId::parse("call_id", row.call_id)?, state, row.attempts, report))
    }

    fn new(
        call_id: RuntimeId,
        state: CallState,
        attempts: Vec<Attempt>,
        report: Option<std::sync::Arc<Report>>,
    ) -> Self {
        let response = report.map(|report| Finished {
            call_id: call_id.clone(),
            report,
            replayed: false,
            confirmation_token: None,
        });
        Self { call_id, state, attempts, response }
    }

    pub fn view(&self) -> CallInfo<'_> {
        CallInfo {
            call_id: &self.call_id,
            state: self.state,
            attempts: &self.attempts,
            response: self.response.as_ref().map(Finished::view),
        }
    }
}

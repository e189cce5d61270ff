//! What a runtime can do about a call that it has made: read it, cancel it, or retry it if it is a dead job.

use std::sync::Arc;

use super::dedup::{Dedup, Known};
use super::durable::DurableCalls;
use super::response::{CallStatus, DeadJob, Queued};
use crate::base::clock::{self, Millis};
use crate::infra::limits::no_memory;
use crate::model::call::stored::{AttemptInfo, CallKind, StoredCall};
use crate::model::call::{CallRef, CallState, window};
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::service::access::{CanCall, Principal};
use crate::service::admission::{Action, Limiter};

pub struct CallLookup {
    pub limiter: Arc<Limiter>,
    pub dedup: Arc<Dedup>,
    pub durable: Arc<DurableCalls>,
}

impl CallLookup {
    pub async fn read(&self, caller: &Principal<CanCall>, call: CallRef) -> Result<CallStatus, Refusal> {
        let key = call.key(&caller.org.id);
        let (state, attempts, report) = match self.dedup.get(caller.org.serial, key) {
            Some(Known::Running(_)) => (CallState::Running, vec![], None),
            Some(Known::Done(report, at)) => (CallState::Done, vec![AttemptInfo::new(&report, at)], Some(report)),
            known => match (
                self.durable.read(&caller.org.tenant, key).await?,
                known.and_then(|known| known.fallback_report()),
            ) {
                (Some(row), _) if row.kind == CallKind::Repeat => return self.read_repeat(caller, &call, row).await,
                (Some(row), _) => return status_of(&row, row.report(&self.durable.keyring)?),
                (None, Some(report)) => (CallState::Done, vec![], Some(report.into())),
                (None, None) => return Err(Refusal::not_found("call in this session")),
            },
        };
        Ok(CallStatus::new(call.call_id, state, attempts, report))
    }

    /// A call that fell into a window reads as that window's first call does, under its own id.
    async fn read_repeat(
        &self,
        caller: &Principal<CanCall>,
        call: &CallRef,
        row: StoredCall,
    ) -> Result<CallStatus, Refusal> {
        let (org, unknown) = (&caller.org.tenant, || Refusal::not_found("call in this session"));
        let request = self.durable.read_request(org, call.key(&org.id)).await?.ok_or_else(unknown)?;
        let (first, _) = self.durable.first_call(org, &row, &request).await?.ok_or_else(unknown)?;
        let report = first.report(&self.durable.keyring)?.as_ref().map(window::repeated);
        status_of(&StoredCall { call_id: row.call_id, ..first }, report)
    }

    pub async fn cancel(&self, caller: &Principal<CanCall>, call: &CallRef) -> Result<(), Refusal> {
        self.limiter.check_rate(&caller.org, Action::Cancel)?;
        match self.dedup.cancel(caller.org.serial, call.key(&caller.org.id)) {
            Some(Known::Done(..)) => Ok(()),
            Some(Known::Running(running)) if !running.durable => Ok(()),
            _ => self.durable.cancel(&caller.org.tenant, call).await,
        }
    }

    /// Newest first, with the cursor of the next page.
    pub async fn dead_jobs(
        &self,
        caller: &Principal<CanCall>,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<DeadJob>, Option<String>), Refusal> {
        let before = match cursor.map(str::trim) {
            None | Some("") => (Millis::MAX, String::new()),
            Some(cursor) => {
                parse_cursor(cursor).ok_or_else(|| Refusal::invalid("cursor", "must be a page's next_cursor"))?
            }
        };
        let mut jobs = self.durable.dead_jobs(&caller.org.tenant, before, limit + 1).await?;
        let has_more = jobs.len() > limit as usize;
        jobs.truncate(limit as usize);
        let next = jobs.last().filter(|_| has_more).map(|last| format!("{}_{}", last.changed_at, last.id));
        let size = |job: &StoredCall| {
            job.sealed_result.as_ref().map_or(0, String::len)
                + job.attempts.iter().map(|attempt| attempt.text().len()).sum::<usize>()
        };
        let (bytes, keyring) = (jobs.iter().map(size).sum(), Arc::clone(&self.durable.keyring));
        let _memory = caller.org.memory.take_oversized(bytes).map_err(no_memory)?;
        let org = Arc::clone(&caller.org);
        let listed = move |job: StoredCall| {
            // One result that cannot be opened must not hide the other jobs.
            let call = status_of(&job, job.report(&keyring).unwrap_or_default())?;
            Ok(DeadJob {
                call,
                session_id: job.session_id,
                tool: org.tool(&job.tool_id).map(|tool| tool.name().to_owned()),
                tool_id: job.tool_id,
                ended_at: clock::rfc3339(job.changed_at),
            })
        };
        let opening = move || jobs.into_iter().map(listed).collect::<Result<_, Refusal>>();
        Ok((caller.org.lane.sized(bytes, opening).await?, next))
    }

    pub async fn retry(&self, caller: &Principal<CanCall>, call: CallRef) -> Result<Queued, Refusal> {
        let (org, key) = (&caller.org.tenant, call.key(&caller.org.id));
        self.limiter.check_rate(org, Action::Retry)?;
        let unknown = || Refusal::not_found("background call in this session");
        let mut job = self.durable.read(org, key).await?.ok_or_else(unknown)?;
        let conflict = |why: &str| Refusal::new(Code::Conflict, format!("The call cannot be retried: {why}."));
        if job.kind == CallKind::Repeat {
            return Err(conflict("it only repeated another call; retry that one, which the list of dead calls has"));
        }
        if job.state != CallState::Dead {
            return Err(conflict(&format!("it is {}, not dead", job.state.name())));
        }
        let tool = caller.org.tool(&job.tool_id).ok_or_else(|| conflict("its tool was deleted"))?;
        let definition = &tool.readable()?.record.definition;
        if job.is_spent(definition) {
            return Err(conflict(
                "it may have been sent, and its tool is at_most_once, or of the kind mcp and not idempotent",
            ));
        }
        let request = self.durable.read_request(org, key).await?.ok_or_else(unknown)?;
        job.timeout_ms = clock::millis(request.timeout(definition.timeout()));
        self.durable.revive(org, job).await?;
        Ok(Queued { call_id: call.call_id, state: CallState::Queued, replayed: false })
    }
}

fn status_of(row: &StoredCall, report: Option<Report>) -> Result<CallStatus, Refusal> {
    // A claim whose holder vanished is still marked as running.
    let state = if row.kind == CallKind::Claim && report.is_some() { CallState::Done } else { row.state };
    let call_id = RuntimeId::parse("call_id", row.call_id.clone())?;
    Ok(CallStatus::new(call_id, state, row.readable_attempts(), report.map(Arc::new)))
}

fn parse_cursor(cursor: &str) -> Option<(Millis, String)> {
    let (at, id) = cursor.split_once('_')?;
    Some((at.parse().ok()?, hex::encode(hex::decode(id).ok()?)))
}

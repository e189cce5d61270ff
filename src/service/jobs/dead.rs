//! Listing dead jobs, and queueing one again.

use crate::base::clock::{self, Millis};
use crate::infra::store::calls::StoredCall;
use crate::infra::store::jobs;
use crate::model::outcome::CallState;
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::Delivery;
use crate::service::calls::{CallRef, Queued};
use crate::service::catalog::Org;
use crate::service::gateway::Gateway;

/// Newest first, with the cursor of the next page.
pub async fn page(
    gateway: &Gateway,
    org: &Org,
    cursor: Option<String>,
    limit: u32,
) -> Result<(Vec<StoredCall>, Option<String>), Refusal> {
    let (at, id) = match cursor.as_deref().map(str::trim) {
        None | Some("") => (Millis::MAX, String::new()),
        Some(cursor) => {
            parse_cursor(cursor).ok_or_else(|| Refusal::invalid("cursor", "must be a page's next_cursor"))?
        }
    };
    let org_id = org.id.clone();
    let reading = gateway
        .store
        .query(move |db| Box::pin(async move { jobs::dead(db, &org_id, (at, &id), i64::from(limit) + 1).await }));
    let mut jobs = reading.await?;
    let has_more = jobs.len() > limit as usize;
    jobs.truncate(limit as usize);
    let next = jobs.last().filter(|_| has_more).map(|last| format!("{}_{}", last.changed_at, last.id));
    Ok((jobs, next))
}

fn parse_cursor(cursor: &str) -> Option<(Millis, String)> {
    let (at, id) = cursor.split_once('_')?;
    Some((at.parse().ok()?, hex::encode(hex::decode(id).ok()?)))
}

pub async fn retry(gateway: &Gateway, org: &Org, call: CallRef) -> Result<Queued, Refusal> {
    let mut job =
        call.stored(gateway, org).await?.ok_or_else(|| Refusal::not_found("background call in this session"))?;
    let conflict = |why: &str| Refusal::new(Code::Conflict, format!("The call cannot be retried: {why}."));
    if job.state != CallState::Dead {
        return Err(conflict(&format!("it is {}, not dead", job.state.name())));
    }
    let tool = org.tool(&job.tool_id).ok_or_else(|| conflict("its tool was deleted"))?;
    let definition = &tool.record.definition;
    if job.sent && (job.at_most_once || definition.delivery == Delivery::AtMostOnce) {
        return Err(conflict("its delivery is at_most_once, and it may have been sent"));
    }
    job.timeout_ms = clock::millis(job.request(&gateway.keyring)?.timeout(definition.timeout()));

    let limit = gateway.config.background.org_backlog;
    if !gateway.store.write(move |db| Box::pin(async move { jobs::revive(db, &job, limit.into()).await })).await? {
        return Err(Refusal::backlog_full(limit));
    }
    gateway.jobs_changed.notify_one();
    Ok(Queued { call_id: call.call_id, state: CallState::Queued, replayed: false })
}

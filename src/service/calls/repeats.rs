//! Finds out whether a call repeats an earlier one by its ids, in this replica's memory or in the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::Call;
use super::dedup::{Dedup, DedupGuard, Entered, Known};
use super::durable::DurableCalls;
use crate::base::clock;
use crate::model::call::stored::{CLAIM_GRACE, CallKind, StoredCall, StoredRequest};
use crate::model::call::{CallState, WindowKey, window};
use crate::model::failure::Failure;
use crate::model::refusal::Refusal;
use crate::model::report::Report;

const CLAIM_POLL: Duration = Duration::from_millis(100);

pub enum Arrival {
    Repeat(Repeat),
    /// There is no guard for a call that memory does not have to remember.
    New(Option<DedupGuard>),
}

/// What became of the earlier request with the same ids, or in the same window.
pub enum Repeat {
    Ended(Arc<Report>),
    Queued(CallState),
    /// This request ran out of time while it waited.
    StillRunning,
    /// A cancel came ahead of this call, or ended its wait in a window.
    Cancelled,
}

/// Joins a call that is running here, recalls one that has ended, or lists this one as running.
pub async fn arrive(dedup: &Arc<Dedup>, durable: &DurableCalls, call: &Call) -> Result<Arrival, Refusal> {
    if call.request.id_is_generated {
        return Ok(Arrival::New(None));
    }
    loop {
        match dedup.enter(call.org.serial, call.key, call.fingerprint, &call.running)? {
            Entered::First(guard) => return Ok(Arrival::New(Some(guard))),
            Entered::Joined(waiter) => {
                // If the first request ends with nothing to share, this one enters again and may become the first.
                if let Some(report) = Box::pin(waiter.result(call.request.timeout)).await {
                    return Ok(Arrival::Repeat(Repeat::Ended(report)));
                }
            }
            Entered::Ended { known, seen_before } => {
                let repeat = Box::pin(recall(durable, call, known, seen_before)).await?;
                return Ok(repeat.map_or(Arrival::New(None), Arrival::Repeat));
            }
        }
    }
}

/// Finds the result of a call that has ended, in memory or else in the store.
/// `None` if its result was left to the store and its row is gone, in which case its id is free again.
async fn recall(
    durable: &DurableCalls,
    call: &Call,
    known: Known,
    seen_before: bool,
) -> Result<Option<Repeat>, Refusal> {
    let fallback = match known {
        Known::Done(report, _) => return Ok(Some(Repeat::Ended(report))),
        known => known.fallback_report(),
    };
    if (call.running.durable || fallback.is_none())
        && let Some(row) = durable.read(&call.org.tenant, call.key).await?
        && row.kind != CallKind::Cancel
        && let Some(repeat) = of_row(durable, call, row).await?
    {
        return Ok(Some(repeat));
    }
    // Only a cancel can be in memory without its call having been seen.
    Ok(fallback.map(|report| if seen_before { Repeat::Ended(report.into()) } else { Repeat::Cancelled }))
}

pub async fn in_store(durable: &DurableCalls, call: &Call) -> Result<Option<Repeat>, Refusal> {
    let Some(row) = durable.read(&call.org.tenant, call.key).await? else { return Ok(None) };
    of_row(durable, call, row).await
}

/// What became of the earlier request that holds this call's id. `None` if it sent nothing, and gave the id up.
pub async fn of_row(durable: &DurableCalls, call: &Call, row: StoredCall) -> Result<Option<Repeat>, Refusal> {
    let is_this_call = |earlier: &StoredRequest| call.fingerprint.check_repeats(&earlier.fingerprint).map(|()| true);
    if row.kind != CallKind::Repeat {
        return wait_for(durable, call, row, is_this_call).await;
    }
    let Some(earlier) = durable.read_request(&call.org.tenant, call.key).await? else { return Ok(None) };
    is_this_call(&earlier)?;
    if let Some((first, window)) = durable.first_call(&call.org.tenant, &row, &earlier).await?
        && let Some(repeat) = of_first(durable, call, first, window).await?
    {
        return Ok(Some(repeat));
    }
    durable.release_repeat(&call.org.tenant, row).await?;
    Ok(None)
}

/// What became of the call that opened a window. `None` if it sent nothing, or its id has passed to another call.
pub async fn of_first(
    durable: &DurableCalls,
    call: &Call,
    first: StoredCall,
    window: WindowKey,
) -> Result<Option<Repeat>, Refusal> {
    Ok(match wait_for(durable, call, first, |first| Ok(first.opened(window))).await? {
        Some(Repeat::Ended(report)) if !window::may_be_shared(&report) => None,
        Some(Repeat::Ended(_)) if call.request.background => Some(Repeat::Queued(CallState::Done)),
        Some(Repeat::Ended(report)) => Some(Repeat::Ended(window::repeated(&report).into())),
        Some(Repeat::Cancelled) => None,
        other => other,
    })
}

/// Waits for a stored call to end, for as long as the row holds the request that `is_meant`.
async fn wait_for(
    durable: &DurableCalls,
    call: &Call,
    mut row: StoredCall,
    is_meant: impl Fn(&StoredRequest) -> Result<bool, Refusal>,
) -> Result<Option<Repeat>, Refusal> {
    let (key, mut compared_with) = (call.key_of(&row.call_id), None);
    loop {
        match row.kind {
            CallKind::Cancel => return Ok(Some(Repeat::Cancelled)),
            CallKind::Window | CallKind::Repeat => return Ok(None),
            CallKind::Job | CallKind::Claim => {}
        }
        // Between two looks, another call can have taken the id.
        if compared_with.is_none_or(|(changed_at, _)| changed_at != row.changed_at) {
            let Some(request) = durable.read_request(&call.org.tenant, key).await? else { return Ok(None) };
            if !is_meant(&request)? {
                return Ok(None);
            }
            compared_with = Some((row.changed_at, Instant::now()));
        }
        // A background call waits for a claim as any other does, since it must be queued if that sends nothing.
        let (is_job, waited) = (row.kind == CallKind::Job, call.admission.at.elapsed());
        if is_job && call.request.background {
            return Ok(Some(Repeat::Queued(row.state)));
        }
        if let Some(report) = row.report(&durable.keyring)? {
            return Ok(Some(Repeat::Ended(report.into())));
        }
        // The row's own times would say so an hour late, if the clock went back by an hour.
        let is_lost = |(_, since): (_, Instant)| since.elapsed() > clock::duration(row.timeout_ms + CLAIM_GRACE);
        if !is_job && compared_with.is_some_and(is_lost) {
            return Ok(Some(Repeat::Ended(Arc::new(Failure::interrupted().into()))));
        }
        // A repeat gives up at its own timeout. But a claim that is past its deadline gets a result, or is taken for
        // lost, within seconds, and that is worth waiting for. A job has no such end.
        let out_of_time = !call.request.background && call.request.timeout.is_some_and(|own| waited >= own);
        let gives_up = match is_job {
            true => out_of_time || waited >= clock::duration(row.timeout_ms),
            false => out_of_time && clock::now() < row.claim_deadline(),
        };
        if gives_up {
            return Ok(Some(Repeat::StillRunning));
        }
        tokio::time::sleep(CLAIM_POLL).await;
        let Some(latest) = durable.read(&call.org.tenant, key).await? else { return Ok(None) };
        row = latest;
    }
}

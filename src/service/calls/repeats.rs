//! Finds out whether a call repeats an earlier one, in this replica's memory or in the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::Call;
use super::dedup::{Dedup, DedupGuard, Entered, Known};
use super::durable::DurableCalls;
use crate::base::clock;
use crate::model::call::CallState;
use crate::model::call::stored::{CLAIM_GRACE, CallKind, StoredCall};
use crate::model::failure::Failure;
use crate::model::refusal::Refusal;
use crate::model::report::Report;

const CLAIM_POLL: Duration = Duration::from_millis(100);

pub enum Arrival {
    Repeat(Repeat),
    /// There is no guard for a call that memory does not have to remember.
    New(Option<DedupGuard>),
}

/// What became of the earlier request with the same ids.
pub enum Repeat {
    Ended(Arc<Report>),
    Queued(CallState),
    /// It was a cancel that came ahead of this call.
    CancelledAhead,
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
    Ok(fallback.map(|report| if seen_before { Repeat::Ended(report.into()) } else { Repeat::CancelledAhead }))
}

pub async fn in_store(durable: &DurableCalls, call: &Call) -> Result<Option<Repeat>, Refusal> {
    let Some(row) = durable.read(&call.org.tenant, call.key).await? else { return Ok(None) };
    of_row(durable, call, row).await
}

/// Waits for a claim that is still running. `None` if its holder sent nothing, and gave the id up.
pub async fn of_row(durable: &DurableCalls, call: &Call, mut row: StoredCall) -> Result<Option<Repeat>, Refusal> {
    let mut compared_with = None;
    loop {
        if row.kind == CallKind::Cancel {
            return Ok(Some(Repeat::CancelledAhead));
        }
        // Between two looks, another call can have taken the id.
        if compared_with.is_none_or(|(changed_at, _)| changed_at != row.changed_at) {
            let Some(first) = durable.read_request(&call.org.tenant, call.key).await? else { return Ok(None) };
            call.fingerprint.check_repeats(&first.fingerprint)?;
            compared_with = Some((row.changed_at, Instant::now()));
        }
        if row.kind == CallKind::Job {
            return Ok(Some(Repeat::Queued(row.state)));
        }
        if let Some(report) = row.report(&durable.keyring)? {
            return Ok(Some(Repeat::Ended(report.into())));
        }
        // The row's own times would say so an hour late, if the clock went back by an hour.
        if compared_with.is_some_and(|(_, since)| since.elapsed() > clock::duration(row.timeout_ms + CLAIM_GRACE)) {
            return Ok(Some(Repeat::Ended(Arc::new(Failure::interrupted().into()))));
        }
        // A repeat gives up at its own timeout. But a claim that is past its deadline gets a result, or is taken for
        // lost, within seconds, and that is worth waiting for.
        let out_of_time = call.request.timeout.is_some_and(|own| call.admission.at.elapsed() >= own);
        if out_of_time && clock::now() < row.claim_deadline() {
            return Ok(Some(Repeat::Ended(Arc::new(Failure::still_running().into()))));
        }
        tokio::time::sleep(CLAIM_POLL).await;
        let Some(latest) = durable.read(&call.org.tenant, call.key).await? else { return Ok(None) };
        row = latest;
    }
}

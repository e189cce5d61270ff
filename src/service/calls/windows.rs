//! Finds out whether a call repeats an earlier one by its content, within its tool's repeat window.

use std::sync::Arc;
use std::time::Duration;

use super::call::{Call, Checked};
use super::dedup::{Dedup, Opened, WindowGuard};
use super::durable::DurableCalls;
use super::repeats::{self, Repeat};
use crate::infra::store::windows::Opening;
use crate::model::call::stored::StoredCall;
use crate::model::call::window::{self, Window};
use crate::model::refusal::Refusal;

pub enum Entry<Hold> {
    Repeat(Repeat),
    /// The call is the first, and opens the window with this.
    First(Hold),
}

/// For a call that must not run, and so opens no window.
pub async fn find(
    dedup: &Arc<Dedup>,
    durable: &DurableCalls,
    call: &Call,
    checked: &Checked,
) -> Result<Option<Repeat>, Refusal> {
    let Some(window) = checked.window.as_deref() else { return Ok(None) };
    Ok(match call.running.durable {
        true => in_store(durable, call, checked, window).await?.repeat(),
        false => in_memory(dedup, call, window).await.repeat(),
    })
}

pub async fn in_memory(dedup: &Arc<Dedup>, call: &Call, window: &Window) -> Entry<WindowGuard> {
    loop {
        let first = match WindowGuard::open(dedup, call, *window) {
            Ok(guard) => return Entry::First(guard),
            Err(Opened::Ended(report)) => return Entry::Repeat(Repeat::Ended(window::repeated(&report).into())),
            Err(Opened::Running(first)) => first,
        };
        // This keeps an idempotent call going after its own client has left.
        let _waiter = Arc::clone(&first.running).join();
        let patience = call.request.timeout.unwrap_or(Duration::MAX).saturating_sub(call.admission.at.elapsed());
        return Entry::Repeat(tokio::select! {
            biased;
            // If the first call ends with nothing to share, this one enters again and may become the first.
            shared = first.result.wait() => match shared {
                Some(report) => Repeat::Ended(window::repeated(report).into()),
                None => continue,
            },
            () = tokio::time::sleep(patience) => Repeat::StillRunning,
            () = call.unwanted() => Repeat::Cancelled,
        });
    }
}

/// The window is opened later, in the transaction in which the call takes its id.
pub async fn in_store(
    durable: &DurableCalls,
    call: &Call,
    checked: &Checked,
    window: &Window,
) -> Result<Entry<Opening>, Refusal> {
    let (org, mut rows) = (&call.org.tenant, Vec::new());
    for id in durable.keyring.keyed_hashes(&window.key)? {
        let holder = durable.window_holder(org, &id).await?;
        rows.push((id, holder.as_ref().map(|holder| holder.lease)));
        let Some(holder) = holder.filter(|_| !call.spent_a_token) else { continue };
        let first = durable.read(org, call.key_of(&holder.call_id)).await?;
        let Some(first) = first.filter(|first| window.rule.is_open_for(first, holder.opened_at)) else { continue };
        tokio::select! {
            biased;
            repeat = join(durable, call, checked, window, first) => if let Some(repeat) = repeat? {
                return Ok(Entry::Repeat(repeat));
            },
            // A job's caller may hang up and count on its being queued.
            () = call.unwanted(), if !call.request.background => return Ok(Entry::Repeat(Repeat::Cancelled)),
        }
    }
    Ok(Entry::First(Opening { rows, length: window.rule.length }))
}

/// Leaves a row under the repeat's own id, so that it can be read and sent again as any other call.
async fn join(
    durable: &DurableCalls,
    call: &Call,
    checked: &Checked,
    window: &Window,
    first: StoredCall,
) -> Result<Option<Repeat>, Refusal> {
    let own_row = call.make_repeat_row(checked, &first, durable)?;
    let repeat = repeats::of_first(durable, call, first, window.key).await?;
    if repeat.is_some() {
        durable.insert(&call.org.tenant, own_row).await?;
    }
    Ok(repeat)
}

impl<Hold> Entry<Hold> {
    fn repeat(self) -> Option<Repeat> {
        match self {
            Self::Repeat(repeat) => Some(repeat),
            Self::First(_) => None,
        }
    }
}

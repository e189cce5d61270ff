//! This replica's replay memory: its running and recent calls, by which it recognises a repeat.
//! The organisations that have anything in it get equal shares.

mod open_windows;
mod result_cache;
mod window_guard;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use self::open_windows::OpenWindows;
pub use self::open_windows::Opened;
use self::result_cache::ResultCache;
pub use self::window_guard::WindowGuard;
use super::response::{CallResponse, Finished};
use super::running::{Running, Waiter};
use crate::base::clock::{self, Millis};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::account::OrgSerial;
use crate::model::call::{CallKey, Fingerprint, REMEMBERED};
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;
use crate::model::report::Report;

/// What one remembered id is counted as: its entry, its place in a queue, and the spare room in both.
const ID_BYTES: usize = 200;

pub struct Dedup {
    max_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    orgs: HashMap<OrgSerial, OrgCalls>,
    bytes: usize,
}

#[derive(Default)]
struct OrgCalls {
    running: HashMap<CallKey, (Fingerprint, Arc<Running>)>,
    ended: ResultCache,
    cancels: HashMap<CallKey, Cancel>,
    cancels_by_age: VecDeque<(CallKey, Millis)>,
    windows: OpenWindows,
}

/// The cancel of a call that sent nothing, or has not come yet.
#[derive(Default)]
struct Cancel {
    /// `None` until its call has come. It stays so for a durable call, whose fingerprint is compared in the store.
    fingerprint: Option<Fingerprint>,
    met_its_call: bool,
}

#[derive(Clone)]
pub enum Known {
    Running(Arc<Running>),
    /// With the time of its end.
    Done(Arc<Report>, Millis),
    /// The result was evicted.
    IdOnly,
    /// Only the store knows what became of it.
    Stored,
    Cancelled,
}

pub enum Entered {
    First(DedupGuard),
    Joined(Waiter),
    Ended {
        known: Known,
        /// False only for a call that meets its cancel for the first time.
        seen_before: bool,
    },
}

/// Lists a call as running. Dropping it ends that, so that no repeat is ever left waiting.
pub struct DedupGuard {
    dedup: Arc<Dedup>,
    org: OrgSerial,
    key: CallKey,
    running: Arc<Running>,
    /// What later repeats will find.
    remembered: Option<Known>,
    /// What the repeats that are waiting now will get.
    shared: Option<Arc<Report>>,
}

impl Dedup {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::default() }
    }

    pub fn enter(
        self: &Arc<Self>,
        org: OrgSerial,
        key: CallKey,
        fingerprint: Fingerprint,
        running: &Arc<Running>,
    ) -> Result<Entered, Refusal> {
        let mut state = self.state.lock();
        let memory = state.orgs.entry(org).or_default();
        if let Some(cancel) = memory.cancels.get_mut(&key) {
            cancel.fingerprint = cancel.fingerprint.or((!running.durable).then_some(fingerprint));
            cancel.fingerprint.iter().try_for_each(|first| fingerprint.check_repeats(first))?;
            let seen_before = std::mem::replace(&mut cancel.met_its_call, true);
            return Ok(Entered::Ended { known: Known::Cancelled, seen_before });
        }
        let Some((first, known)) = memory.call(key) else {
            memory.running.insert(key, (fingerprint, Arc::clone(running)));
            let (dedup, running) = (Arc::clone(self), Arc::clone(running));
            return Ok(Entered::First(DedupGuard { dedup, org, key, running, remembered: None, shared: None }));
        };
        fingerprint.check_repeats(&first)?;
        Ok(match known {
            Known::Running(first) => Entered::Joined(first.join()),
            known => Entered::Ended { known, seen_before: true },
        })
    }

    /// Ends a running call. With `None` its id is free again, unless it was cancelled.
    fn leave(&self, org: OrgSerial, key: CallKey, known: Option<Known>) {
        self.change(org, |memory| {
            let Some((fingerprint, running)) = memory.running.remove(&key) else { return };
            match known {
                Some(Known::Done(report, at)) => memory.ended.push(key, fingerprint, at, Some(&report)),
                Some(_) => memory.ended.push(key, fingerprint, clock::now(), None),
                None if running.signal.is_cancelled() => {
                    memory.add_cancel(key, Cancel { fingerprint: Some(fingerprint), met_its_call: true })
                }
                None => {}
            }
        });
    }

    pub fn get(&self, org: OrgSerial, key: CallKey) -> Option<Known> {
        self.state.lock().orgs.get(&org)?.known(key)
    }

    /// Returns what was known of the call before.
    pub fn cancel(&self, org: OrgSerial, key: CallKey) -> Option<Known> {
        self.change(org, |memory| {
            let known = memory.known(key);
            match &known {
                Some(Known::Running(running)) => running.signal.cancel(),
                Some(_) => {}
                None => memory.add_cancel(key, Cancel::default()),
            }
            known
        })
    }

    pub fn expire(&self, now: Millis) {
        let mut state = self.state.lock();
        state.orgs.retain(|_, memory| {
            memory.expire(now - REMEMBERED);
            memory.windows.expire(now);
            memory.bytes() > 0 || !memory.running.is_empty() || memory.windows.has_running()
        });
        state.trim_all(self.max_bytes);
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    fn change<T>(&self, org: OrgSerial, change: impl FnOnce(&mut OrgCalls) -> T) -> T {
        let state = &mut *self.state.lock();
        let share = self.max_bytes / state.orgs.len().max(1);
        let memory = state.orgs.entry(org).or_default();
        state.bytes -= memory.bytes();
        let output = change(memory);
        memory.trim(share);
        state.bytes += memory.bytes();
        // Shares shrink when an organisation arrives, so others may now be over theirs.
        if state.bytes > self.max_bytes {
            state.trim_all(self.max_bytes);
        }
        output
    }
}

impl DedupGuard {
    pub(super) fn finish(mut self, response: &CallResponse) {
        let report = match response {
            CallResponse::Finished(Finished { is_provisional: true, .. }) => return,
            CallResponse::Finished(Finished { report, replayed, .. }) if !(*replayed && self.running.durable) => report,
            CallResponse::Finished(_) | CallResponse::Queued(_) => {
                self.remembered = Some(Known::Stored);
                return;
            }
        };
        // Don't share confirmation tokens or aborted calls with repeats: each must run on its own.
        let was_abandoned = report.outcome() == Outcome::Cancelled && !self.running.signal.is_cancelled();
        if report.outcome() == Outcome::NeedsConfirmation || was_abandoned {
            return;
        }
        self.shared = Some(Arc::clone(report));
        self.remembered = (report.reach() != Reach::NotSent).then(|| Known::Done(Arc::clone(report), clock::now()));
    }
}

impl Drop for DedupGuard {
    fn drop(&mut self) {
        self.dedup.leave(self.org, self.key, self.remembered.take());
        self.running.end(self.shared.take());
    }
}

impl Known {
    /// What can still be said of an ended call without its result.
    pub fn fallback_report(&self) -> Option<Report> {
        match self {
            Self::Cancelled => Some(Failure::cancelled(false).into()),
            Self::IdOnly => Some(Failure::interrupted().into()),
            Self::Running(_) | Self::Done(..) | Self::Stored => None,
        }
    }
}

impl State {
    fn trim_all(&mut self, max_bytes: usize) {
        let share = max_bytes / self.orgs.len().max(1);
        self.orgs.values_mut().for_each(|memory| memory.trim(share));
        self.bytes = self.orgs.values().map(OrgCalls::bytes).sum();
    }
}

impl OrgCalls {
    fn call(&self, key: CallKey) -> Option<(Fingerprint, Known)> {
        let running = self.running.get(&key).map(|(first, running)| (*first, Known::Running(Arc::clone(running))));
        running.or_else(|| self.ended.get(key))
    }

    fn known(&self, key: CallKey) -> Option<Known> {
        self.call(key).map(|(_, known)| known).or(self.cancels.contains_key(&key).then_some(Known::Cancelled))
    }

    fn add_cancel(&mut self, key: CallKey, cancel: Cancel) {
        self.cancels.insert(key, cancel);
        self.cancels_by_age.push_back((key, clock::now()));
    }

    fn bytes(&self) -> usize {
        (self.ended.len() + self.cancels.len()) * ID_BYTES + self.ended.result_bytes + self.windows.bytes
    }

    /// Results go before ids, but keep a quarter of the share: under steady load, ids would
    /// otherwise fill it, and no result could be replayed even a moment later.
    fn trim(&mut self, share: usize) {
        while self.bytes() > share {
            let id_bytes = (self.ended.without_result() + self.cancels.len()) * ID_BYTES;
            let ids_fit = id_bytes + self.windows.bytes <= share / 4 * 3;
            if ids_fit && self.ended.forget_oldest_result() {
                METRICS.replay_results_evicted.inc();
                continue;
            }
            if self.windows.bytes > share / 4 {
                self.windows.close_soonest();
            } else if self.cancels.len() * ID_BYTES > share / 4 || !self.ended.forget_oldest() {
                let Some((key, _)) = self.cancels_by_age.pop_front() else { return };
                self.cancels.remove(&key);
            }
            METRICS.replay_ids_evicted.inc();
        }
    }

    fn expire(&mut self, before: Millis) {
        self.ended.expire(before);
        while let Some((key, _)) = self.cancels_by_age.pop_front_if(|(_, at)| *at <= before) {
            self.cancels.remove(&key);
        }
        if self.cancels.capacity() > self.cancels.len() * 4 {
            self.cancels.shrink_to_fit();
            self.cancels_by_age.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancel_holds_for_ten_minutes_and_then_frees_its_memory() {
        let (dedup, key) = (Dedup::new(1 << 20), CallKey::new("org", None, "call"));
        let (org, before) = (OrgSerial::unique(), clock::now());
        dedup.cancel(org, key);
        dedup.expire(before + REMEMBERED - 1);
        assert!(matches!(dedup.get(org, key), Some(Known::Cancelled)));
        dedup.expire(clock::now() + REMEMBERED);
        assert!(dedup.get(org, key).is_none());
        assert_eq!(dedup.bytes(), 0);
    }
}

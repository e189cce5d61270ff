//! This replica's memory of recent calls, in equal shares for the organisations that have any.

mod ended;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use self::ended::Ended;
use super::fingerprint::Fingerprint;
use super::running::{Running, Waiter};
use crate::base::clock::{self, Millis};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::CallKey;
use crate::model::outcome::Report;
use crate::model::refusal::Refusal;
use crate::service::catalog::OrgSerial;

pub const REMEMBERED: Millis = 10 * 60_000;
/// An entry and its place in a queue, with the slack of their tables.
const ID_BYTES: usize = 200;

pub struct Replay {
    max_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    orgs: HashMap<OrgSerial, Memory>,
    bytes: usize,
}

#[derive(Default)]
struct Memory {
    running: HashMap<CallKey, (Fingerprint, Arc<Running>)>,
    ended: Ended,
    cancels: HashMap<CallKey, Cancel>,
    cancels_by_age: VecDeque<(CallKey, Millis)>,
}

/// Of a call that sent nothing, or has not come yet.
#[derive(Default)]
struct Cancel {
    /// `None` until its call has come, and for a call that is the store's to compare.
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
    /// The caller runs it, and must [`Replay::leave`].
    First,
    Joined(Waiter),
    Ended {
        known: Known,
        repeated: bool,
    },
}

impl Replay {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::default() }
    }

    pub fn enter(
        &self,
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
            let repeated = std::mem::replace(&mut cancel.met_its_call, true);
            return Ok(Entered::Ended { known: Known::Cancelled, repeated });
        }
        let Some((first, known)) = memory.call(key) else {
            memory.running.insert(key, (fingerprint, Arc::clone(running)));
            return Ok(Entered::First);
        };
        fingerprint.check_repeats(&first)?;
        Ok(match known {
            Known::Running(first) => Entered::Joined(first.waiter()),
            known => Entered::Ended { known, repeated: true },
        })
    }

    /// Ends a running call. With `None` its id is free again, unless it was cancelled.
    pub fn leave(&self, org: OrgSerial, key: CallKey, known: Option<Known>) {
        self.change(org, |memory| {
            let Some((fingerprint, running)) = memory.running.remove(&key) else { return };
            match known {
                Some(Known::Done(report, at)) => memory.ended.push(key, fingerprint, at, Some(&report)),
                Some(_) => memory.ended.push(key, fingerprint, clock::now(), None),
                None if running.is_cancelled() => {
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
                Some(Known::Running(running)) => running.cancel(),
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
            memory.bytes() > 0 || !memory.running.is_empty()
        });
        state.trim_all(self.max_bytes);
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    fn change<T>(&self, org: OrgSerial, change: impl FnOnce(&mut Memory) -> T) -> T {
        let state = &mut *self.state.lock();
        let share = self.max_bytes / state.orgs.len().max(1);
        let memory = state.orgs.entry(org).or_default();
        state.bytes -= memory.bytes();
        let output = change(memory);
        memory.trim(share);
        state.bytes += memory.bytes();
        // Someone still holds what was their share before another organisation came.
        if state.bytes > self.max_bytes {
            state.trim_all(self.max_bytes);
        }
        output
    }
}

impl Known {
    /// What can still be said of an ended call without its result.
    pub fn trace(&self) -> Option<Report> {
        match self {
            Self::Cancelled => Some(Report::cancelled(false)),
            Self::IdOnly => Some(Report::interrupted()),
            Self::Running(_) | Self::Done(..) | Self::Stored => None,
        }
    }
}

impl State {
    fn trim_all(&mut self, max_bytes: usize) {
        let share = max_bytes / self.orgs.len().max(1);
        self.orgs.values_mut().for_each(|memory| memory.trim(share));
        self.bytes = self.orgs.values().map(Memory::bytes).sum();
    }
}

impl Memory {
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
        (self.ended.len() + self.cancels.len()) * ID_BYTES + self.ended.result_bytes
    }

    /// Results go before ids, but keep a quarter of the share: under steady load, ids would
    /// otherwise fill it, and no result could be replayed even a moment later.
    fn trim(&mut self, share: usize) {
        while self.bytes() > share {
            let ids_fit = (self.ended.without_result() + self.cancels.len()) * ID_BYTES <= share / 4 * 3;
            if ids_fit && self.ended.forget_oldest_result() {
                METRICS.replay_results_evicted.inc();
                continue;
            }
            if self.cancels.len() * ID_BYTES > share / 4 || !self.ended.forget_oldest() {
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
        let (replay, key) = (Replay::new(1 << 20), CallKey::new("org", None, "call"));
        let before = clock::now();
        replay.cancel(0, key);
        replay.expire(before + REMEMBERED - 1);
        assert!(matches!(replay.get(0, key), Some(Known::Cancelled)));
        replay.expire(clock::now() + REMEMBERED);
        assert!(replay.get(0, key).is_none());
        assert_eq!(replay.bytes(), 0);
    }
}

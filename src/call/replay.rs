//! This replica's memory of recent calls, in equal shares for the organisations that have any.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::fingerprint::Fingerprint;
use super::running::{Running, Waiter};
use crate::catalog::OrgSerial;
use crate::clock::{self, Millis};
use crate::invocation::CallKey;
use crate::metrics::METRICS;
use crate::outcome::Report;
use crate::refusal::Refusal;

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

/// Each entry that is not running is in exactly one queue, oldest first.
#[derive(Default)]
struct Memory {
    entries: HashMap<CallKey, Entry>,
    results: VecDeque<(CallKey, Millis)>,
    ids: VecDeque<(CallKey, Millis)>,
    cancels: VecDeque<(CallKey, Millis)>,
    result_bytes: usize,
}

struct Entry {
    /// `None` for a cancel whose call has not come yet, or is the store's to compare.
    fingerprint: Option<Fingerprint>,
    met_its_call: bool,
    known: Known,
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
        let entries = &mut state.orgs.entry(org).or_default().entries;
        let Some(entry) = entries.get_mut(&key) else {
            entries.insert(
                key,
                Entry {
                    fingerprint: Some(fingerprint),
                    met_its_call: true,
                    known: Known::Running(Arc::clone(running)),
                },
            );
            return Ok(Entered::First);
        };
        entry.fingerprint = entry.fingerprint.or((!running.durable).then_some(fingerprint));
        entry.fingerprint.iter().try_for_each(|first| fingerprint.check_repeats(first))?;
        let repeated = std::mem::replace(&mut entry.met_its_call, true);
        Ok(match &entry.known {
            Known::Running(first) => Entered::Joined(first.waiter()),
            known => Entered::Ended { known: known.clone(), repeated },
        })
    }

    /// Ends a running call. With `None` its id is free again, unless it was cancelled.
    pub fn leave(&self, org: OrgSerial, key: CallKey, known: Option<Known>) {
        self.change(org, |memory| {
            let Some(entry) = memory.entries.get_mut(&key) else { return };
            let cancelled = matches!(&entry.known, Known::Running(running) if running.is_cancelled());
            let Some(known) = known.or(cancelled.then_some(Known::Cancelled)) else {
                return drop(memory.entries.remove(&key));
            };
            entry.known = known;
            match &entry.known {
                Known::Done(report, at) => {
                    memory.result_bytes += size(report);
                    memory.results.push_back((key, *at));
                }
                Known::Cancelled => memory.cancels.push_back((key, clock::now())),
                _ => memory.ids.push_back((key, clock::now())),
            }
        });
    }

    pub fn get(&self, org: OrgSerial, key: CallKey) -> Option<Known> {
        Some(self.state.lock().orgs.get(&org)?.entries.get(&key)?.known.clone())
    }

    /// Returns what was known of the call before.
    pub fn cancel(&self, org: OrgSerial, key: CallKey) -> Option<Known> {
        self.change(org, |memory| {
            let known = memory.entries.get(&key).map(|entry| entry.known.clone());
            match &known {
                Some(Known::Running(running)) => running.cancel(),
                Some(_) => {}
                None => {
                    memory
                        .entries
                        .insert(key, Entry { fingerprint: None, met_its_call: false, known: Known::Cancelled });
                    memory.cancels.push_back((key, clock::now()));
                }
            }
            known
        })
    }

    pub fn expire(&self, now: Millis) {
        let mut state = self.state.lock();
        state.orgs.retain(|_, memory| {
            memory.expire(now - REMEMBERED);
            !memory.entries.is_empty()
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
    fn bytes(&self) -> usize {
        (self.results.len() + self.ids.len() + self.cancels.len()) * ID_BYTES + self.result_bytes
    }

    /// Results go before ids, but keep a quarter of the share: under steady load, ids would
    /// otherwise fill it, and no result could be replayed even a moment later.
    fn trim(&mut self, share: usize) {
        while self.bytes() > share {
            if (self.ids.len() + self.cancels.len()) * ID_BYTES <= share / 4 * 3
                && let Some(oldest) = self.results.pop_front()
            {
                self.forget_result(oldest.0);
                self.ids.push_back(oldest);
                METRICS.replay_results_evicted.inc();
                continue;
            }
            let queue = if self.cancels.len() * ID_BYTES > share / 4 { &mut self.cancels } else { &mut self.ids };
            let Some((key, _)) = queue.pop_front() else { return };
            self.entries.remove(&key);
            METRICS.replay_ids_evicted.inc();
        }
    }

    fn expire(&mut self, before: Millis) {
        let is_old = |(_, at): &mut (CallKey, Millis)| *at <= before;
        while let Some((key, _)) = self.results.pop_front_if(is_old) {
            self.forget_result(key);
            self.entries.remove(&key);
        }
        for queue in [&mut self.ids, &mut self.cancels] {
            while let Some((key, _)) = queue.pop_front_if(is_old) {
                self.entries.remove(&key);
            }
        }
        // Tables keep their largest size, which after a burst or a smaller share is not accounted for.
        if self.entries.capacity() > self.entries.len() * 4 {
            self.entries.shrink_to_fit();
            [&mut self.results, &mut self.ids, &mut self.cancels].into_iter().for_each(VecDeque::shrink_to_fit);
        }
    }

    fn forget_result(&mut self, key: CallKey) {
        let known = self.entries.get_mut(&key).map(|entry| std::mem::replace(&mut entry.known, Known::IdOnly));
        if let Some(Known::Done(report, _)) = known {
            self.result_bytes -= size(&report);
        }
    }
}

fn size(report: &Report) -> usize {
    let json = report.result.iter().chain(&report.dropped).map(|json| json.text().len()).sum::<usize>();
    size_of::<Report>() + json + report.error.as_ref().map_or(0, String::len)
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

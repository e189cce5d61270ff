//! One organisation's repeat windows in this replica's memory. Those of jobs and claims are in the store instead.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::SetOnce;

use crate::base::clock::{self, Millis};
use crate::model::call::window::Window;
use crate::model::call::{CallKey, WindowKey};
use crate::model::report::Report;
use crate::service::calls::running::Running;

/// What an ended call's window is counted as beside its report: two entries, and the spare room around them.
const WINDOW_BYTES: usize = 300;

#[derive(Default)]
pub struct OpenWindows {
    running: HashMap<WindowKey, Arc<FirstCall>>,
    ended: HashMap<WindowKey, Ended>,
    by_closing_time: BTreeSet<(Millis, WindowKey)>,
    pub bytes: usize,
}

/// The call that opened a window, as its repeats see it.
pub struct FirstCall {
    pub running: Arc<Running>,
    /// Set to `None` if it ends without a result that they may share.
    pub result: SetOnce<Option<Arc<Report>>>,
}

pub enum Opened {
    Running(Arc<FirstCall>),
    Ended(Arc<Report>),
}

/// What an ended call leaves in its window.
pub enum Remains {
    Result(Arc<Report>),
    /// There is no result to give, so the next call is sent, under this `Idempotency-Key`.
    Aborted(CallKey),
}

struct Ended {
    remains: Remains,
    at: Millis,
    closes_at: Millis,
}

impl OpenWindows {
    pub fn find(&self, window: &Window) -> Option<Opened> {
        if let Some(first) = self.running.get(&window.key) {
            return Some(Opened::Running(Arc::clone(first)));
        }
        match self.remains(window)? {
            Remains::Result(report) => Some(Opened::Ended(Arc::clone(report))),
            Remains::Aborted(_) => None,
        }
    }

    /// Returns the key of the aborted call whose place this one takes, if any.
    pub fn open(&mut self, window: &Window, first: Arc<FirstCall>) -> Option<CallKey> {
        self.running.insert(window.key, first);
        match self.remains(window)? {
            Remains::Result(_) => None,
            Remains::Aborted(key) => Some(*key),
        }
    }

    pub fn leave(&mut self, window: &Window, first: &Arc<FirstCall>) {
        // A freshly confirmed call may have taken the window over.
        if let Entry::Occupied(holder) = self.running.entry(window.key)
            && Arc::ptr_eq(holder.get(), first)
        {
            holder.remove();
        }
    }

    /// The window then stays open for its length.
    pub fn keep(&mut self, window: &Window, remains: Remains) {
        self.close(window.key);
        let at = clock::now();
        self.bytes += remains.bytes();
        self.by_closing_time.insert((at + window.rule.length, window.key));
        self.ended.insert(window.key, Ended { remains, at, closes_at: at + window.rule.length });
    }

    pub fn close_soonest(&mut self) {
        if let Some(&(_, key)) = self.by_closing_time.first() {
            self.close(key);
        }
    }

    pub fn expire(&mut self, now: Millis) {
        while self.by_closing_time.first().is_some_and(|(closes_at, _)| *closes_at <= now) {
            self.close_soonest();
        }
        if self.ended.capacity() > self.ended.len() * 4 {
            self.ended.shrink_to_fit();
        }
    }

    pub fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn close(&mut self, key: WindowKey) {
        let Some(ended) = self.ended.remove(&key) else { return };
        self.by_closing_time.remove(&(ended.closes_at, key));
        self.bytes -= ended.remains.bytes();
    }

    fn remains(&self, window: &Window) -> Option<&Remains> {
        // The tool's window may have been shortened since.
        let is_open = |ended: &&Ended| clock::now() < ended.closes_at.min(ended.at + window.rule.length);
        self.ended.get(&window.key).filter(is_open).map(|ended| &ended.remains)
    }
}

impl Remains {
    fn bytes(&self) -> usize {
        match self {
            Self::Result(report) => WINDOW_BYTES + report.heap_bytes(),
            Self::Aborted(_) => WINDOW_BYTES,
        }
    }
}

//! One organisation's repeat windows in this replica's memory. Those of jobs and claims are in the store instead.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::SetOnce;

use crate::base::clock::{self, Millis};
use crate::model::call::window::{Window, WindowKey};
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

struct Ended {
    report: Arc<Report>,
    at: Millis,
    closes_at: Millis,
}

impl OpenWindows {
    pub fn find(&self, window: &Window) -> Option<Opened> {
        if let Some(first) = self.running.get(&window.key) {
            return Some(Opened::Running(Arc::clone(first)));
        }
        // The tool's window may have been shortened since.
        let is_open = |ended: &&Ended| clock::now() < ended.closes_at.min(ended.at + window.rule.length);
        self.ended.get(&window.key).filter(is_open).map(|ended| Opened::Ended(Arc::clone(&ended.report)))
    }

    pub fn open(&mut self, window: &Window, first: Arc<FirstCall>) {
        self.running.insert(window.key, first);
    }

    /// With a report, the window stays open for its length.
    pub fn leave(&mut self, window: &Window, first: &Arc<FirstCall>, report: Option<Arc<Report>>) {
        // A freshly confirmed call may have taken the window over.
        if let Entry::Occupied(holder) = self.running.entry(window.key)
            && Arc::ptr_eq(holder.get(), first)
        {
            holder.remove();
        }
        let Some(report) = report else { return };
        self.close(window.key);
        let at = clock::now();
        self.bytes += WINDOW_BYTES + report.heap_bytes();
        self.by_closing_time.insert((at + window.rule.length, window.key));
        self.ended.insert(window.key, Ended { report, at, closes_at: at + window.rule.length });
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

    fn close(&mut self, key: WindowKey) {
        let Some(ended) = self.ended.remove(&key) else { return };
        self.by_closing_time.remove(&(ended.closes_at, key));
        self.bytes -= WINDOW_BYTES + ended.report.heap_bytes();
    }
}

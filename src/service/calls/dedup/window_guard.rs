//! A live call's hold on its repeat window.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::Dedup;
use super::open_windows::{FirstCall, Opened};
use crate::model::account::OrgSerial;
use crate::model::call::window::{self, Window};
use crate::model::report::Report;
use crate::service::calls::running::Running;

/// Dropping it without a report closes the window, so that no repeat is ever left waiting.
pub struct WindowGuard {
    dedup: Arc<Dedup>,
    org: OrgSerial,
    window: Window,
    first: Arc<FirstCall>,
    report: Option<Arc<Report>>,
}

impl WindowGuard {
    /// Opens the window, unless it is open already and this call `may_repeat`.
    pub fn open(
        dedup: &Arc<Dedup>,
        org: OrgSerial,
        window: Window,
        running: &Arc<Running>,
        may_repeat: bool,
    ) -> Result<Self, Opened> {
        dedup.change(org, |memory| {
            if let Some(opened) = memory.windows.find(&window).filter(|_| may_repeat) {
                return Err(opened);
            }
            let first = Arc::new(FirstCall { running: Arc::clone(running), result: SetOnce::new() });
            memory.windows.open(&window, Arc::clone(&first));
            Ok(Self { dedup: Arc::clone(dedup), org, window, first, report: None })
        })
    }

    pub fn finish(mut self, report: &Arc<Report>) {
        self.report = window::may_be_shared(report).then(|| Arc::clone(report));
    }
}

impl Drop for WindowGuard {
    fn drop(&mut self) {
        let Self { dedup, org, window, first, report } = self;
        let kept = report.clone().filter(|report| window.rule.outlasts(report, first.running.was_left()));
        dedup.change(*org, |memory| memory.windows.leave(window, first, kept));
        let _ = first.result.set(report.take());
    }
}

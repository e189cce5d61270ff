//! A live call's hold on its repeat window.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::Dedup;
use super::open_windows::{FirstCall, Opened, Remains};
use crate::model::account::OrgSerial;
use crate::model::call::CallKey;
use crate::model::call::window::{self, Window};
use crate::model::report::Report;
use crate::service::calls::call::Call;

/// Dropping it without a report closes the window, so that no repeat is ever left waiting.
pub struct WindowGuard {
    /// After an aborted call it is that call's, so that an endpoint which honours it acts only once.
    pub idempotency_key: CallKey,
    dedup: Arc<Dedup>,
    org: OrgSerial,
    window: Window,
    first: Arc<FirstCall>,
    report: Option<Arc<Report>>,
}

impl WindowGuard {
    /// Opens the window, unless it is open already and the call is a repeat.
    pub(in crate::service::calls) fn open(dedup: &Arc<Dedup>, call: &Call, window: Window) -> Result<Self, Opened> {
        dedup.change(call.org.serial, |memory| {
            if let Some(opened) = memory.windows.find(&window).filter(|_| !call.spent_a_token) {
                return Err(opened);
            }
            let first = Arc::new(FirstCall { running: Arc::clone(&call.running), result: SetOnce::new() });
            let idempotency_key = memory.windows.open(&window, Arc::clone(&first)).unwrap_or(call.key);
            Ok(Self { idempotency_key, dedup: Arc::clone(dedup), org: call.org.serial, window, first, report: None })
        })
    }

    pub fn finish(mut self, report: &Arc<Report>) {
        self.report = Some(Arc::clone(report));
    }
}

impl Drop for WindowGuard {
    fn drop(&mut self) {
        let Self { idempotency_key, dedup, org, window, first, report } = self;
        let shared = report.clone().filter(|report| window::may_be_shared(report));
        dedup.change(*org, |memory| {
            memory.windows.leave(window, first);
            match report.take() {
                Some(report) if window.rule.outlasts(&report, first.running.was_left()) => {
                    memory.windows.keep(window, Remains::Result(report))
                }
                Some(report) if window::was_aborted_in_doubt(&report) => {
                    memory.windows.keep(window, Remains::Aborted(*idempotency_key))
                }
                _ if shared.is_some() => memory.windows.close(window.key),
                _ => {}
            }
        });
        let _ = first.result.set(shared);
    }
}

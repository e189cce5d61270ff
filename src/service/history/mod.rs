//! What is remembered of calls: the call log, failure counts, and the mail about them.
//! A call only notes itself in memory; the store is written in batches, on the store's thread.

pub mod call_log;
pub mod failures;
pub mod mail;

use parking_lot::Mutex;

use crate::base::json;
use crate::model::call::Invocation;
use crate::model::outcome::Report;
use crate::model::tool::ToolRecord;

pub struct History {
    /// `None` when the log is off.
    log: Option<Mutex<call_log::Pending>>,
    failures: Mutex<failures::Pending>,
}

impl History {
    pub fn new(log_enabled: bool) -> Self {
        Self { log: log_enabled.then(Mutex::default), failures: Mutex::default() }
    }

    pub fn record(&self, tool: &ToolRecord, invocation: &Invocation, report: &Report) {
        let error = report.error.as_deref().map(json::without_quoted);
        if let Some(error) = error.as_ref().filter(|_| report.outcome.is_the_tools_fault() && !report.own_fault) {
            self.failures.lock().add(tool, error);
        }
        if let Some(log) = &self.log {
            log.lock().add(&tool.id, invocation, report, error);
        }
    }
}

//! What is remembered of calls: the call log, statistics, failure counts, and the mail about them.
//! A call only notes itself in memory. The store is written in batches, on the control thread.

pub mod call_log;
pub mod failures;
mod mail;
pub mod stats;

use std::sync::Arc;

use self::call_log::CallLog;
use self::failures::FailureLog;
use self::stats::Stats;
use crate::dispatch::attempt::Recorder;
use crate::model::call::Invocation;
use crate::model::report::Report;
use crate::model::tool::ToolRecord;

pub struct History {
    pub calls: Arc<CallLog>,
    pub failures: Arc<FailureLog>,
    pub stats: Arc<Stats>,
}

impl Recorder for History {
    fn record(&self, tool: &ToolRecord, invocation: &Invocation, report: &Report) {
        let error = report.error_for_logs(|name| tool.declares(name));
        if let (Some(failure), Some(error)) = (&report.failure, &error)
            && failure.outcome.is_the_tools_fault()
            && failure.concerns_the_tool()
        {
            self.failures.add(tool, error);
        }
        self.stats.add(tool, report);
        self.calls.add(&tool.id, invocation, report, error);
    }
}

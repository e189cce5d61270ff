//! Each tool's latest calls, sampled so that neither the store nor its writes grow with the traffic.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock;
use crate::infra::store::call_log::{self, LoggedCall};
use crate::infra::store::{self, Store};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::Invocation;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::service::access::{CanRead, Principal};

pub const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// As many as the API shows at once.
pub const ROWS_PER_TOOL: u32 = 100;
/// Successes cannot push out failures up to this many, and failures leave the rest to successes.
const FAILURES_PER_TOOL: i64 = 80;
/// For successes and failures each: how many rows, and how many tools, one flush takes.
const ROWS_PER_FLUSH: usize = 500;
const TOOLS_PER_FLUSH: usize = 50;
const KEPT_MICROS: i64 = 7 * 24 * 3600 * 1_000_000;

pub struct CallLog {
    store: Store,
    /// `None` when the log is off.
    pending: Option<Mutex<Pending>>,
}

#[derive(Default)]
struct Pending {
    successes: Sample,
    failures: Sample,
    dropped: u64,
}

#[derive(Default)]
struct Sample {
    by_tool: HashMap<String, VecDeque<LoggedCall>>,
    rows: usize,
}

#[derive(Serialize, ToSchema)]
pub struct ToolCall {
    /// When the call ended.
    #[schema(format = DateTime)]
    at: String,
    call_id: String,
    /// Like the next two, empty if the call had none.
    agent_id: String,
    session_id: String,
    end_user_id: String,
    ok: bool,
    duration_ms: i64,
    /// What the model was told, without quoted values.
    error: Option<String>,
}

impl CallLog {
    pub fn new(store: Store, enabled: bool) -> Self {
        Self { store, pending: enabled.then(Mutex::default) }
    }

    pub fn is_enabled(&self) -> bool {
        self.pending.is_some()
    }

    pub(super) fn add(&self, tool_id: &str, invocation: &Invocation, report: &Report, error: Option<String>) {
        if let Some(pending) = &self.pending {
            pending.lock().add(tool_id, invocation, report, error);
        }
    }

    pub async fn flush(&self) {
        let Some(pending) = &self.pending else { return };
        let Pending { successes, failures, dropped } = std::mem::take(&mut *pending.lock());
        METRICS.log_rows_dropped.with_label_values(&["sampled"]).inc_by(dropped);
        let rows = successes.rows + failures.rows;
        // The tools are written in the order of their ids, so that two replicas cannot deadlock.
        let mut by_tool = std::collections::BTreeMap::<String, Vec<LoggedCall>>::new();
        for (tool_id, calls) in successes.by_tool.into_iter().chain(failures.by_tool) {
            by_tool.entry(tool_id).or_default().extend(calls);
        }
        if rows > 0 && store::within_timeout(write(&self.store, by_tool)).await.is_err() {
            METRICS.log_rows_dropped.with_label_values(&["store"]).inc_by(rows as u64);
        }
    }

    pub async fn expire(&self) -> store::Result<()> {
        self.store.write(|db| Box::pin(call_log::expire(db, clock::now_micros() - KEPT_MICROS))).await
    }

    pub async fn newest(
        &self,
        caller: &Principal<CanRead>,
        tool_id: &str,
        limit: u32,
    ) -> Result<Vec<ToolCall>, Refusal> {
        caller.org.tool(tool_id).ok_or_else(|| Refusal::not_found("tool"))?;
        if !self.is_enabled() {
            return Err(Refusal::new(Code::StoreUnavailable, "The call log is off: call_log.enabled is false."));
        }
        let since = clock::now_micros() - KEPT_MICROS;
        let (store, tool_id) = (self.store.of(&caller.org.tenant), tool_id.to_owned());
        let calls = store
            .query(move |db| Box::pin(async move { call_log::newest(db, &tool_id, since, limit.into()).await }))
            .await?;
        let shown = |LoggedCall { at_micros, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error }| {
            let at = clock::rfc3339(at_micros / 1000);
            ToolCall { at, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error }
        };
        Ok(calls.into_iter().map(shown).collect())
    }
}

impl Pending {
    fn add(&mut self, tool_id: &str, invocation: &Invocation, report: &Report, error: Option<String>) {
        let Sample { by_tool, rows } = if report.is_ok() { &mut self.successes } else { &mut self.failures };
        let has_room = *rows < ROWS_PER_FLUSH;
        if has_room && by_tool.len() < TOOLS_PER_FLUSH && !by_tool.contains_key(tool_id) {
            by_tool.insert(tool_id.to_owned(), VecDeque::new());
        }
        let Some(calls) = by_tool.get_mut(tool_id) else {
            self.dropped += 1;
            return;
        };
        // Under load nearly every call replaces a row, and takes over its strings.
        let mut call = if has_room && calls.len() < ROWS_PER_TOOL as usize {
            *rows += 1;
            LoggedCall::default()
        } else {
            self.dropped += 1;
            calls.pop_front().unwrap_or_default()
        };
        str::clone_into(&invocation.call_id, &mut call.call_id);
        invocation.agent_id.as_deref().unwrap_or_default().clone_into(&mut call.agent_id);
        invocation.session_id.as_deref().unwrap_or_default().clone_into(&mut call.session_id);
        invocation.end_user_id.as_deref().unwrap_or_default().clone_into(&mut call.end_user_id);
        let (at_micros, ok, duration_ms) = (clock::now_micros(), report.is_ok(), report.duration_ms as i64);
        calls.push_back(LoggedCall { at_micros, ok, duration_ms, error, ..call });
    }
}

async fn write(store: &Store, by_tool: impl IntoIterator<Item = (String, Vec<LoggedCall>)>) -> store::Result<()> {
    let mut db = store.begin().await?;
    for (tool_id, calls) in by_tool {
        let Some((successes, failures)) = call_log::counts(&mut db, &tool_id).await? else { continue };
        call_log::insert(&mut db, &tool_id, &calls).await?;
        let new_successes = calls.iter().filter(|call| call.ok).count() as i64;
        let (successes, failures) = (successes + new_successes, failures + calls.len() as i64 - new_successes);
        let kept_failures = failures.min(FAILURES_PER_TOOL.max(i64::from(ROWS_PER_TOOL) - successes));
        for (ok, present, kept) in
            [(false, failures, kept_failures), (true, successes, i64::from(ROWS_PER_TOOL) - kept_failures)]
        {
            if present > kept {
                call_log::keep_newest(&mut db, &tool_id, ok, kept).await?;
            }
        }
    }
    db.commit().await
}

//! Each tool's latest calls, sampled so that neither the store nor its writes grow with the traffic.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock;
use crate::base::json::quoted;
use crate::infra::config;
use crate::infra::store::call_log::{self, Filter, LoggedCall};
use crate::infra::store::{self, Store};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::Invocation;
use crate::model::id::RuntimeId;
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::service::access::{CanRead, Principal};

pub const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// For successes and failures each: how many rows, and how many tools, one flush takes.
const ROWS_PER_FLUSH: usize = 500;
const TOOLS_PER_FLUSH: usize = 50;
const KEPT_MICROS: i64 = 7 * 24 * 3600 * 1_000_000;

pub struct CallLog {
    store: Store,
    /// `None` when the log is off.
    pending: Option<Mutex<Pending>>,
    rows_per_tool: usize,
    /// Held through a flush, so that the last one before an exit waits for one that is still writing.
    flushing: tokio::sync::Mutex<()>,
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
    tool_id: String,
    /// The tool's present name.
    tool: String,
    call_id: String,
    /// Like the next two, empty if the call had none.
    agent_id: String,
    session_id: String,
    end_user_id: String,
    ok: bool,
    /// Null for a failure that the first release logged.
    outcome: Option<String>,
    /// The endpoint's HTTP status, if one came.
    status: Option<i64>,
    duration_ms: i64,
    /// What the model was told, without quoted values other than the names that the tool declares.
    error: Option<String>,
}

/// Which of an organisation's rows are asked for.
pub struct LogQuery {
    /// Its name or id.
    pub tool: Option<String>,
    pub session_id: Option<String>,
    pub outcome: Option<String>,
    pub cursor: Option<String>,
    pub limit: u32,
}

impl CallLog {
    pub fn new(store: Store, settings: &config::CallLog) -> Self {
        Self {
            store,
            pending: settings.enabled.then(Mutex::default),
            rows_per_tool: settings.rows_per_tool,
            flushing: Default::default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.pending.is_some()
    }

    pub(super) fn add(&self, tool_id: &str, invocation: &Invocation, report: &Report, error: Option<String>) {
        if let Some(pending) = &self.pending {
            pending.lock().add(tool_id, invocation, report, error, self.rows_per_tool);
        }
    }

    pub async fn flush(&self) {
        let Some(pending) = &self.pending else { return };
        let _flushing = self.flushing.lock().await;
        let Pending { successes, failures, dropped } = std::mem::take(&mut *pending.lock());
        METRICS.log_rows_dropped.with_label_values(&["sampled"]).inc_by(dropped);
        let rows = successes.rows + failures.rows;
        // The tools are written in the order of their ids, so that two replicas cannot deadlock.
        let mut by_tool = std::collections::BTreeMap::<String, Vec<LoggedCall>>::new();
        for (tool_id, calls) in successes.by_tool.into_iter().chain(failures.by_tool) {
            by_tool.entry(tool_id).or_default().extend(calls);
        }
        if rows > 0 && store::within_timeout(write(&self.store, by_tool, self.rows_per_tool as i64)).await.is_err() {
            METRICS.log_rows_dropped.with_label_values(&["store"]).inc_by(rows as u64);
        }
    }

    pub async fn expire(&self) -> store::Result<()> {
        self.store.write(|db| Box::pin(call_log::expire(db, clock::now_micros() - KEPT_MICROS))).await
    }

    pub async fn newest(
        &self,
        caller: &Principal<CanRead>,
        name_or_id: &str,
        limit: u32,
    ) -> Result<Vec<ToolCall>, Refusal> {
        let tool = caller.org.tool_named(name_or_id).ok_or_else(|| Refusal::not_found("tool"))?;
        let filter = Filter { tool_id: Some(tool.id().to_owned()), ..Filter::default() };
        self.read(caller, filter, limit).await.map(|(calls, _)| calls)
    }

    /// Gives a page, and the cursor of the next.
    pub async fn of_org(
        &self,
        caller: &Principal<CanRead>,
        LogQuery { tool, session_id, outcome, cursor, limit }: LogQuery,
    ) -> Result<(Vec<ToolCall>, Option<String>), Refusal> {
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        // No row has the empty id, so a tool that does not exist matches none.
        let id_of = |tool: String| caller.org.tool_named(&tool).map_or_else(String::new, |tool| tool.id().into());
        let filter = Filter {
            tool_id: given(tool).map(id_of),
            session_id: RuntimeId::optional("session_id", given(session_id))?.map(|id| id.to_string()),
            outcome: given(outcome).as_deref().map(known_outcome).transpose()?,
            before: given(cursor).as_deref().map(parse_cursor).transpose()?,
        };
        self.read(caller, filter, limit).await
    }

    async fn read(
        &self,
        caller: &Principal<CanRead>,
        filter: Filter,
        limit: u32,
    ) -> Result<(Vec<ToolCall>, Option<String>), Refusal> {
        if !self.is_enabled() {
            return Err(Refusal::new(Code::StoreUnavailable, "The call log is off: call_log.enabled is false."));
        }
        let (store, org_id) = (self.store.of(&caller.org.tenant), caller.org.id.clone());
        let (since, one_more) = (clock::now_micros() - KEPT_MICROS, i64::from(limit) + 1);
        let reading = store
            .query(move |db| Box::pin(async move { call_log::newest(db, &org_id, filter, since, one_more).await }));
        let mut rows = reading.await?;
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        let last = rows.last().filter(|_| has_more);
        let cursor = last.map(|(.., call)| format!("{}.{}", call.at_micros, hex::encode(&call.call_id)));
        Ok((rows.into_iter().map(shown).collect(), cursor))
    }
}

fn shown((tool_id, tool, call): (String, String, LoggedCall)) -> ToolCall {
    let LoggedCall { at_micros, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error, outcome, status } =
        call;
    let (at, outcome) = (clock::rfc3339(at_micros / 1000), outcome.map(Into::into));
    ToolCall { at, tool_id, tool, call_id, agent_id, session_id, end_user_id, ok, outcome, status, duration_ms, error }
}

fn known_outcome(given: &str) -> Result<String, Refusal> {
    let unknown =
        || Refusal::invalid("outcome", format!("must be an outcome such as ok or timeout, not {}", quoted(given)));
    Outcome::from_name(&given.to_ascii_lowercase()).map(|outcome| outcome.name().to_owned()).ok_or_else(unknown)
}

fn parse_cursor(cursor: &str) -> Result<(i64, String), Refusal> {
    let parse = |(at, id): (&str, &str)| {
        let call_id = RuntimeId::parse("cursor", String::from_utf8(hex::decode(id).ok()?).ok()?).ok()?;
        Some((at.parse().ok()?, call_id.to_string()))
    };
    cursor.split_once('.').and_then(parse).ok_or_else(Refusal::invalid_cursor)
}

impl Pending {
    fn add(&mut self, tool_id: &str, invocation: &Invocation, report: &Report, error: Option<String>, most: usize) {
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
        let mut call = if has_room && calls.len() < most {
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
        let (outcome, status) = (Some(report.outcome().name().into()), report.status.map(Into::into));
        calls.push_back(LoggedCall { at_micros, ok, duration_ms, error, outcome, status, ..call });
    }
}

async fn write(
    store: &Store,
    by_tool: impl IntoIterator<Item = (String, Vec<LoggedCall>)>,
    rows_per_tool: i64,
) -> store::Result<()> {
    let mut db = store.begin().await?;
    for (tool_id, calls) in by_tool {
        let Some((successes, failures)) = call_log::counts(&mut db, &tool_id).await? else { continue };
        call_log::insert(&mut db, &tool_id, &calls).await?;
        let new_successes = calls.iter().filter(|call| call.ok).count() as i64;
        let (successes, failures) = (successes + new_successes, failures + calls.len() as i64 - new_successes);
        // Successes cannot push failures below four fifths of the rows, and failures leave the last fifth to successes.
        let kept_failures = failures.min((rows_per_tool - rows_per_tool / 5).max(rows_per_tool - successes));
        for (ok, present, kept) in [(false, failures, kept_failures), (true, successes, rows_per_tool - kept_failures)]
        {
            if present > kept {
                call_log::keep_newest(&mut db, &tool_id, ok, kept).await?;
            }
        }
    }
    db.commit().await
}

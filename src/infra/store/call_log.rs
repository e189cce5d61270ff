//! The rows of the call log. Each lies in two tables, for a reason that the migration of `call_outcomes` gives.

use std::borrow::Cow;

use sqlx::{AssertSqlSafe, Result, Row, query, query_as};

use super::{Connection, rows};

/// A table to choose a page from, and the condition on the session `$6` and the outcome `$7`. Either may be empty.
const BY_ANYTHING: (&str, &str) = (
    "call_log",
    "($6 = '' OR session_id = $6) AND ($7 = '' OR ($7 = 'ok' AND ok = 1) OR (ok = 0 AND $7 <> 'ok' AND $7 = (
         SELECT outcome FROM call_outcomes
         WHERE (tool_id, ok, at_micros, call_id) = (logged.tool_id, logged.ok, logged.at_micros, logged.call_id))))",
);
/// The same for a failure's outcome alone. It leaves out the outcomes whose rows the first release has trimmed.
const BY_FAILURE: (&str, &str) = (
    "call_outcomes",
    "$6 = '' AND ok = 0 AND outcome = $7
     AND at_micros >= (SELECT MIN(at_micros) FROM call_log WHERE tool_id = tools.id AND ok = 0)",
);

#[derive(Default)]
pub struct LoggedCall {
    pub at_micros: i64,
    pub call_id: String,
    pub agent_id: String,
    pub session_id: String,
    pub end_user_id: String,
    pub ok: bool,
    pub duration_ms: i64,
    pub error: Option<String>,
    /// `None` for a failure that the first release logged.
    pub outcome: Option<Cow<'static, str>>,
    pub status: Option<i64>,
}

/// Which of an organisation's rows to read.
#[derive(Default)]
pub struct Filter {
    pub tool_id: Option<String>,
    pub session_id: Option<String>,
    pub outcome: Option<String>,
    /// The time and the call id of the last row that was read before.
    pub before: Option<(i64, String)>,
}

/// How many successes and failures the tool has, or `None` if it is gone.
pub async fn counts(db: &mut Connection, tool_id: &str) -> Result<Option<(i64, i64)>> {
    let select = "SELECT (SELECT COUNT(*) FROM call_log WHERE tool_id = $1 AND ok = 1),
                         (SELECT COUNT(*) FROM call_log WHERE tool_id = $1 AND ok = 0)
                  FROM tools WHERE id = $1";
    query_as(select).bind(tool_id).fetch_optional(db).await
}

pub async fn insert(db: &mut Connection, tool_id: &str, calls: &[LoggedCall]) -> Result<()> {
    let sql =
        "INSERT INTO call_log (tool_id, at_micros, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error)
               VALUES {rows}";
    let outcomes_sql = "INSERT INTO call_outcomes (tool_id, ok, at_micros, call_id, outcome, status)
                        VALUES {rows} ON CONFLICT DO NOTHING";
    for chunk in calls.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 9), |insert, call| {
            let insert = insert.bind(tool_id).bind(call.at_micros).bind(&call.call_id).bind(&call.agent_id);
            let insert = insert.bind(&call.session_id).bind(&call.end_user_id).bind(i64::from(call.ok));
            insert.bind(call.duration_ms).bind(call.error.clone())
        });
        insert.execute(&mut *db).await?;
        let insert = chunk.iter().fold(rows::query(outcomes_sql, 0, chunk.len(), 6), |insert, call| {
            let insert = insert.bind(tool_id).bind(i64::from(call.ok)).bind(call.at_micros).bind(&call.call_id);
            insert.bind(call.outcome.as_deref().unwrap_or_default()).bind(call.status)
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn keep_newest(db: &mut Connection, tool_id: &str, ok: bool, count: i64) -> Result<()> {
    let delete = "DELETE FROM call_log WHERE tool_id = $1 AND ok = $2 AND at_micros <= (
                      SELECT at_micros FROM call_log WHERE tool_id = $1 AND ok = $2
                      ORDER BY at_micros DESC LIMIT 1 OFFSET $3)";
    query(delete).bind(tool_id).bind(i64::from(ok)).bind(count).execute(&mut *db).await?;
    let delete = "DELETE FROM call_outcomes WHERE tool_id = $1 AND ok = $2 AND at_micros < (
                      SELECT COALESCE(MIN(at_micros), $3) FROM call_log WHERE tool_id = $1 AND ok = $2)";
    query(delete).bind(tool_id).bind(i64::from(ok)).bind(i64::MAX).execute(db).await.map(drop)
}

pub async fn expire(db: &mut Connection, before_micros: i64) -> Result<()> {
    for delete in ["DELETE FROM call_log WHERE at_micros < $1", "DELETE FROM call_outcomes WHERE at_micros < $1"] {
        query(delete).bind(before_micros).execute(&mut *db).await?;
    }
    Ok(())
}

/// Newest first, each after its tool's id and name.
pub async fn newest(
    db: &mut Connection,
    org_id: &str,
    filter: Filter,
    since_micros: i64,
    limit: i64,
) -> Result<Vec<(String, String, LoggedCall)>> {
    // Two statements, so that one tool's rows are found by their index.
    let tools = if filter.tool_id.is_some() { "tools.id = $2" } else { "tools.id <> $2" };
    let is_by_failure = filter.session_id.is_none() && filter.outcome.as_deref().is_some_and(|outcome| outcome != "ok");
    let (table, condition) = if is_by_failure { BY_FAILURE } else { BY_ANYTHING };
    // The page is chosen from one table and joined afterwards, which takes a third of the time of joining all rows.
    let select = query(AssertSqlSafe(format!(
        "SELECT tool_id, name, at_micros, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error, status,
                COALESCE(outcome, CASE WHEN ok = 1 THEN 'ok' END) AS outcome
         FROM (SELECT tool_id, name, ok, at_micros, call_id FROM tools JOIN {table} logged ON tool_id = tools.id
               WHERE org_id = $1 AND {tools} AND at_micros >= $3 AND (at_micros, call_id) < ($4, $5) AND {condition}
               ORDER BY at_micros DESC, call_id DESC LIMIT $8) page
         JOIN call_log USING (tool_id, ok, at_micros, call_id)
         LEFT JOIN call_outcomes USING (tool_id, ok, at_micros, call_id)
         ORDER BY at_micros DESC, call_id DESC"
    )));
    let (before_micros, before_id) = filter.before.unwrap_or((i64::MAX, String::new()));
    let select = select.bind(org_id).bind(filter.tool_id.unwrap_or_default()).bind(since_micros);
    let select = select.bind(before_micros).bind(before_id).bind(filter.session_id.unwrap_or_default());
    select.bind(filter.outcome.unwrap_or_default()).bind(limit).try_map(logged_from).fetch_all(db).await
}

fn logged_from(row: sqlx::any::AnyRow) -> Result<(String, String, LoggedCall)> {
    let call = LoggedCall {
        at_micros: row.try_get("at_micros")?,
        call_id: row.try_get("call_id")?,
        agent_id: row.try_get("agent_id")?,
        session_id: row.try_get("session_id")?,
        end_user_id: row.try_get("end_user_id")?,
        ok: row.try_get::<i64, _>("ok")? != 0,
        duration_ms: row.try_get("duration_ms")?,
        error: row.try_get("error")?,
        outcome: row.try_get::<Option<String>, _>("outcome")?.map(Into::into),
        status: row.try_get("status")?,
    };
    Ok((row.try_get("tool_id")?, row.try_get("name")?, call))
}

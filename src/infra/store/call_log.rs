//! The rows of the call log.

use sqlx::{Result, Row, query, query_as};

use super::{Connection, rows};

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
    for chunk in calls.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 9), |insert, call| {
            let insert = insert.bind(tool_id).bind(call.at_micros).bind(&call.call_id).bind(&call.agent_id);
            let insert = insert.bind(&call.session_id).bind(&call.end_user_id).bind(i64::from(call.ok));
            insert.bind(call.duration_ms).bind(call.error.clone())
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn keep_newest(db: &mut Connection, tool_id: &str, ok: bool, count: i64) -> Result<()> {
    let delete = "DELETE FROM call_log WHERE tool_id = $1 AND ok = $2 AND at_micros <= (
                      SELECT at_micros FROM call_log WHERE tool_id = $1 AND ok = $2
                      ORDER BY at_micros DESC LIMIT 1 OFFSET $3)";
    query(delete).bind(tool_id).bind(i64::from(ok)).bind(count).execute(db).await.map(drop)
}

pub async fn expire(db: &mut Connection, before_micros: i64) -> Result<()> {
    query("DELETE FROM call_log WHERE at_micros < $1").bind(before_micros).execute(db).await.map(drop)
}

pub async fn newest(db: &mut Connection, tool_id: &str, since_micros: i64, limit: i64) -> Result<Vec<LoggedCall>> {
    let select = query(
        "SELECT at_micros, call_id, agent_id, session_id, end_user_id, ok, duration_ms, error
         FROM call_log WHERE tool_id = $1 AND at_micros >= $2 ORDER BY at_micros DESC LIMIT $3",
    );
    let call = |row: sqlx::any::AnyRow| {
        Ok(LoggedCall {
            at_micros: row.try_get("at_micros")?,
            call_id: row.try_get("call_id")?,
            agent_id: row.try_get("agent_id")?,
            session_id: row.try_get("session_id")?,
            end_user_id: row.try_get("end_user_id")?,
            ok: row.try_get::<i64, _>("ok")? != 0,
            duration_ms: row.try_get("duration_ms")?,
            error: row.try_get("error")?,
        })
    };
    select.bind(tool_id).bind(since_micros).bind(limit).try_map(call).fetch_all(db).await
}

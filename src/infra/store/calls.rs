//! The calls that outlast a process: jobs, claims and early cancels.

use sqlx::any::AnyRow;
use sqlx::{Result, Row, query};

use super::Connection;
use crate::base::clock::{self, Millis};
use crate::base::json;
use crate::model::call::CallState;
use crate::model::call::stored::{CallKind, StoredCall};
use crate::model::refusal::{Code, Refusal};

/// What [`call_from`] reads, apart from `sealed_request`.
macro_rules! call_columns {
    () => {
        "id, org_id, session_id, call_id, tool_id, kind, state, changed_at, due_at, expires_at, timeout_ms,
         at_most_once, sent, in_doubt, cancelled, lease, retries, attempts, sealed_result"
    };
}

pub(super) use call_columns;

/// A row of an unknown kind or state is no error of the query's, since that would fail every write in the same commit.
pub type CallRow = std::result::Result<StoredCall, Refusal>;

/// Whether a read brings a call's request, which can be a megabyte.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    With,
    Without,
}

pub async fn get(db: &mut Connection, id: &str, request: Request) -> Result<Option<CallRow>> {
    let select = query(concat!(
        "SELECT ",
        call_columns!(),
        ", CASE WHEN $3 = 1 THEN sealed_request END AS sealed_request
         FROM calls WHERE id = $1 AND (expires_at IS NULL OR expires_at > $2)"
    ));
    let select = select.bind(id).bind(clock::now()).bind(i64::from(request == Request::With));
    select.try_map(call_from).fetch_optional(db).await
}

pub async fn is_cancelled(db: &mut Connection, id: &str) -> Result<bool> {
    let select = query("SELECT cancelled FROM calls WHERE id = $1 AND cancelled <> 0");
    Ok(select.bind(id).fetch_optional(db).await?.is_some())
}

pub enum Insertion {
    Done,
    /// By this row, without its request.
    Taken(Box<CallRow>),
    /// The holder of the id went away just now, or another call has just opened the window.
    Missed,
}

pub async fn insert(db: &mut Connection, call: &StoredCall) -> Result<Insertion> {
    if insert_if_free(db, call).await? {
        return Ok(Insertion::Done);
    }
    if let Some(holder) = get(db, &call.id, Request::Without).await? {
        return Ok(Insertion::Taken(Box::new(holder)));
    }
    query("DELETE FROM calls WHERE id = $1 AND expires_at <= $2")
        .bind(&call.id)
        .bind(clock::now())
        .execute(&mut *db)
        .await?;
    Ok(if insert_if_free(db, call).await? { Insertion::Done } else { Insertion::Missed })
}

async fn insert_if_free(db: &mut Connection, call: &StoredCall) -> Result<bool> {
    let insert = query(
        "INSERT INTO calls (id, org_id, session_id, call_id, tool_id, kind, state, changed_at, due_at, expires_at,
                            timeout_ms, at_most_once, cancelled, sealed_request)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
         ON CONFLICT DO NOTHING",
    );
    let insert = insert.bind(&call.id).bind(&call.org_id).bind(call.session_id.clone()).bind(&call.call_id);
    let insert = insert.bind(&call.tool_id).bind(call.kind.name()).bind(call.state.name()).bind(call.changed_at);
    let insert =
        insert.bind(call.due_at).bind(call.expires_at).bind(call.timeout_ms).bind(i64::from(call.at_most_once));
    let insert = insert.bind(i64::from(call.cancelled)).bind(call.sealed_request.clone());
    Ok(insert.execute(db).await?.rows_affected() > 0)
}

/// Writes what became of a running call. False if its lease has passed to someone else.
/// A job that was cancelled meanwhile is due at once, so that its next lease ends it.
pub async fn settle(db: &mut Connection, call: &StoredCall) -> Result<bool> {
    let update = query(
        "UPDATE calls SET state = $3, changed_at = $4, expires_at = $6, sent = $7, retries = $8, attempts = $9,
                          sealed_result = $10, in_doubt = $11, cancelled = CASE WHEN $12 = 1 THEN 1 ELSE cancelled END,
                          due_at = CASE WHEN cancelled = 1 AND $3 = 'queued' THEN $4 ELSE $5 END
         WHERE id = $1 AND lease = $2 AND state = 'running'",
    );
    let update = update.bind(&call.id).bind(call.lease).bind(call.state.name()).bind(clock::now()).bind(call.due_at);
    let update = update.bind(call.expires_at).bind(i64::from(call.sent)).bind(call.retries);
    let update = update.bind(json::to_string(&call.attempts)).bind(call.sealed_result.clone());
    let update = update.bind(i64::from(call.in_doubt)).bind(i64::from(call.cancelled));
    Ok(update.execute(db).await?.rows_affected() > 0)
}

/// Frees the id of a call that sent nothing. If it was cancelled meanwhile, the cancel stays.
pub async fn release(db: &mut Connection, id: &str) -> Result<()> {
    if query("DELETE FROM calls WHERE id = $1 AND cancelled = 0").bind(id).execute(&mut *db).await?.rows_affected() == 0
    {
        query("UPDATE calls SET state = 'done' WHERE id = $1").bind(id).execute(db).await?;
    }
    Ok(())
}

/// Frees the id of a repeat whose first call is gone, unless another request has done so and taken the id since.
pub async fn release_repeat(db: &mut Connection, repeat: &StoredCall) -> Result<()> {
    let delete = query("DELETE FROM calls WHERE id = $1 AND kind = 'repeat' AND changed_at = $2");
    delete.bind(&repeat.id).bind(repeat.changed_at).execute(db).await.map(drop)
}

/// Flags a call that has not ended, and lets an earlier cancel hold until `until`.
pub async fn flag_cancelled(db: &mut Connection, id: &str, until: Option<Millis>) -> Result<()> {
    let update = query(
        "UPDATE calls SET cancelled = 1, expires_at = CASE WHEN kind = 'cancel' THEN $2 ELSE expires_at END
         WHERE id = $1 AND (state IN ('queued', 'running') OR kind = 'cancel')",
    );
    update.bind(id).bind(until).execute(db).await.map(drop)
}

/// Deletes a batch, so that other writes get their turn. False once none is left.
pub async fn expire_some(db: &mut Connection) -> Result<bool> {
    let delete =
        "DELETE FROM calls WHERE expires_at <= $1 AND id IN (SELECT id FROM calls WHERE expires_at <= $1 LIMIT 100)";
    Ok(query(delete).bind(clock::now()).execute(db).await?.rows_affected() > 0)
}

pub(super) fn call_from(row: AnyRow) -> Result<CallRow> {
    let flag = |column| row.try_get::<i64, _>(column).map(|value| value != 0);
    let text = |column| row.try_get::<String, _>(column);
    let Some((kind, state)) = CallKind::from_name(&text("kind")?).zip(CallState::from_name(&text("state")?)) else {
        let message = "A newer release stored the call with this id, and this replica cannot read it.";
        return Ok(Err(Refusal::new(Code::Conflict, message)));
    };
    Ok(Ok(StoredCall {
        id: row.try_get("id")?,
        org_id: row.try_get("org_id")?,
        session_id: row.try_get("session_id")?,
        call_id: row.try_get("call_id")?,
        tool_id: row.try_get("tool_id")?,
        kind,
        state,
        changed_at: row.try_get("changed_at")?,
        due_at: row.try_get("due_at")?,
        expires_at: row.try_get("expires_at")?,
        timeout_ms: row.try_get("timeout_ms")?,
        at_most_once: flag("at_most_once")?,
        sent: flag("sent")?,
        in_doubt: flag("in_doubt")?,
        cancelled: flag("cancelled")?,
        lease: row.try_get("lease")?,
        retries: row.try_get("retries")?,
        attempts: json::decode_own(text("attempts")?.as_bytes()).unwrap_or_default(),
        sealed_result: row.try_get("sealed_result")?,
        sealed_request: row.try_get("sealed_request")?,
    }))
}

//! The repeat windows of jobs and claims. Each is a row of `calls` whose `call_id` names the call that opened it.

use sqlx::{Result, query, query_as};

use super::calls::Insertion;
use super::{Connection, jobs};
use crate::base::clock::{self, Millis};
use crate::model::call::stored::StoredCall;

pub struct Holder {
    pub call_id: String,
    pub opened_at: Millis,
    pub lease: i64,
}

/// A window that a call has found closed, and means to open.
pub struct Opening {
    /// The id of each of its rows, and the lease that the row had then.
    pub rows: Vec<(String, Option<i64>)>,
    pub length: Millis,
}

pub async fn holder(db: &mut Connection, id: &str) -> Result<Option<Holder>> {
    let select = query_as("SELECT call_id, changed_at, lease FROM calls WHERE id = $1 AND expires_at > $2");
    let row = select.bind(id).bind(clock::now()).fetch_optional(db).await?;
    Ok(row.map(|(call_id, opened_at, lease)| Holder { call_id, opened_at, lease }))
}

/// A call that has taken its id takes its window too, or else gives the id up again.
pub async fn open(
    db: &mut Connection,
    row: &StoredCall,
    insertion: Insertion,
    window: Option<Opening>,
) -> Result<Insertion> {
    if let (Insertion::Done, Some(window)) = (&insertion, window)
        && !take(db, &window, row).await?
    {
        return jobs::delete(db, &row.id).await.map(|()| Insertion::Missed);
    }
    Ok(insertion)
}

/// False if another call has opened the window since this one looked.
async fn take(db: &mut Connection, opening: &Opening, first: &StoredCall) -> Result<bool> {
    // It is random, because a counter would start again when an expired row is deleted.
    let lease = rand::random::<i64>();
    for (id, seen_lease) in &opening.rows {
        let upsert = query(
            "INSERT INTO calls (id, org_id, call_id, tool_id, kind, state, changed_at, expires_at, timeout_ms,
                                at_most_once, lease)
             VALUES ($1, $2, $3, $4, 'window', 'done', $5, $6, 0, 0, $7)
             ON CONFLICT (id) DO UPDATE SET call_id = $3, changed_at = $5, expires_at = $6, lease = $7
             WHERE calls.lease = $8 OR calls.expires_at <= $5",
        );
        let upsert = upsert.bind(id).bind(&first.org_id).bind(&first.call_id).bind(&first.tool_id).bind(clock::now());
        let upsert = upsert.bind(first.given_up_at() + opening.length).bind(lease).bind(seen_lease.unwrap_or(0));
        if upsert.execute(&mut *db).await?.rows_affected() == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

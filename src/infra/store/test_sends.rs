//! The limit on tests: a sliding window that holds over restarts and replicas.

use sqlx::{Result, query, query_as};

use super::{Connection, accounts};
use crate::base::clock::{self, Millis};

const WINDOW: Millis = 60_000;

/// How many places are taken, and how long until the first of them is free again.
pub async fn used(db: &mut Connection, org_id: &str) -> Result<(i64, Option<Millis>)> {
    let (select, now) =
        ("SELECT COUNT(*), MIN(at) FROM test_sends WHERE org_id = $1 AND at BETWEEN $2 AND $3", clock::now());
    let select = query_as(select).bind(org_id).bind(now - WINDOW).bind(now + WINDOW);
    let (used, oldest): (i64, Option<Millis>) = select.fetch_one(db).await?;
    Ok((used, oldest.map(|at| at + WINDOW - now)))
}

/// Takes one of the organisation's `limit` places, or says how long until one is free.
pub async fn claim(db: &mut Connection, org_id: &str, limit: i64) -> Result<std::result::Result<(), Millis>> {
    accounts::lock_org(db, org_id).await?;
    let now = clock::now();
    // A row from far in the future was written before the clock went back.
    let delete = query("DELETE FROM test_sends WHERE org_id = $1 AND (at < $2 OR at > $3)");
    delete.bind(org_id).bind(now - WINDOW).bind(now + WINDOW).execute(&mut *db).await?;
    let (used, wait) = used(db, org_id).await?;
    if used >= limit {
        return Ok(Err(wait.unwrap_or(WINDOW)));
    }
    query("INSERT INTO test_sends (org_id, at) VALUES ($1, $2)").bind(org_id).bind(now).execute(&mut *db).await?;
    Ok(Ok(()))
}

//! The limit on tests: a sliding window that holds over restarts and replicas.

use sqlx::{query, query_as};

use super::{Result, Store, accounts};
use crate::base::clock::{self, Millis};

const WINDOW: Millis = 60_000;

/// Takes one of the organisation's `limit` places, or says how long until one is free.
pub async fn claim(store: &Store, org_id: &str, limit: i64) -> Result<std::result::Result<(), Millis>> {
    let mut db = store.begin().await?;
    accounts::lock_org(&mut db, org_id).await?;
    let now = clock::now();
    query("DELETE FROM test_sends WHERE org_id = $1 AND at < $2")
        .bind(org_id)
        .bind(now - WINDOW)
        .execute(&mut *db)
        .await?;
    let select = query_as("SELECT COUNT(*), MIN(at) FROM test_sends WHERE org_id = $1");
    let (used, oldest): (i64, Option<Millis>) = select.bind(org_id).fetch_one(&mut *db).await?;
    if used >= limit {
        return Ok(Err(oldest.unwrap_or(now) + WINDOW - now));
    }
    query("INSERT INTO test_sends (org_id, at) VALUES ($1, $2)").bind(org_id).bind(now).execute(&mut *db).await?;
    db.commit().await.map(Ok)
}

//! Each replica's mailbox. Used on PostgreSQL only. A notification carries an id and only hastens the next look.

use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{AssertSqlSafe, Result, query, query_as, raw_sql};
use tokio::sync::Notify;

use super::Connection;
use crate::base::clock::{self, Millis};
use crate::model::seal::Sealed;

/// Longer than any call.
const KEPT: Millis = 60_000;
const QUIET: Duration = Duration::from_secs(5);
/// A letter can hold a megabyte.
pub const LETTERS_AT_ONCE: usize = 32;

pub struct Letter {
    pub id: String,
    pub sealed: Sealed,
}

pub async fn post(db: &mut Connection, replica: &str, letter: &Letter) -> Result<()> {
    let insert = query("INSERT INTO relay (id, replica, sealed, expires_at) VALUES ($1, $2, $3, $4)");
    insert.bind(&letter.id).bind(replica).bind(&letter.sealed).bind(clock::now() + KEPT).execute(&mut *db).await?;
    query("SELECT pg_notify($1, $2)::text").bind(replica).bind(&letter.id).execute(db).await.map(drop)
}

/// Oldest first.
pub async fn take(db: &mut Connection, replica: &str) -> Result<Vec<Letter>> {
    let delete = "WITH taken AS (
                      DELETE FROM relay WHERE id IN (SELECT id FROM relay WHERE replica = $1 ORDER BY expires_at LIMIT $3)
                      RETURNING id, sealed, expires_at)
                  SELECT id, sealed FROM taken WHERE expires_at > $2 ORDER BY expires_at";
    let delete = query_as(delete).bind(replica).bind(clock::now()).bind(LETTERS_AT_ONCE as i64);
    let rows: Vec<_> = delete.fetch_all(db).await?;
    Ok(rows.into_iter().map(|(id, sealed)| Letter { id, sealed }).collect())
}

/// True if the letter was still there, and so will never be read.
pub async fn withdraw(db: &mut Connection, id: &str) -> Result<bool> {
    Ok(query("DELETE FROM relay WHERE id = $1").bind(id).execute(db).await?.rows_affected() > 0)
}

pub async fn expire(db: &mut Connection) -> Result<()> {
    query("DELETE FROM relay WHERE expires_at <= $1").bind(clock::now()).execute(db).await.map(drop)
}

pub async fn listen_forever(url: &str, replica: &str, arrived: &Notify) {
    loop {
        // The catalog's sync reports a store that is down.
        let _ = listen(url, replica, arrived).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn listen(url: &str, replica: &str, arrived: &Notify) -> super::Result<()> {
    let mut listener = super::within_timeout(PgListener::connect(url)).await?;
    loop {
        // Saying it again changes nothing, but shows whether a quiet connection still answers.
        // The semicolon tells this release from the first: see `first_release`.
        let listen = AssertSqlSafe(format!("LISTEN \"{replica}\";"));
        super::within_timeout(raw_sql(listen).execute(&mut listener)).await?;
        while let Ok(received) = tokio::time::timeout(QUIET, listener.try_recv()).await {
            received?.ok_or(sqlx::Error::WorkerCrashed)?;
            arrived.notify_one();
        }
    }
}

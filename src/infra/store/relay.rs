//! Each replica's mailbox. Used on PostgreSQL only. A notification carries an id and only hastens the next look.

use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{query, query_as};
use tokio::sync::Notify;

use super::{Connection, Result};
use crate::base::clock::{self, Millis};
use crate::model::seal::Sealed;

/// Longer than any call.
const KEPT: Millis = 60_000;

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
    let delete = "WITH taken AS (DELETE FROM relay WHERE replica = $1 RETURNING id, sealed, expires_at)
                  SELECT id, sealed FROM taken WHERE expires_at > $2 ORDER BY expires_at";
    let rows: Vec<_> = query_as(delete).bind(replica).bind(clock::now()).fetch_all(db).await?;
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

async fn listen(url: &str, replica: &str, arrived: &Notify) -> Result<()> {
    let mut listener = super::within_timeout(PgListener::connect(url)).await?;
    listener.listen(replica).await?;
    loop {
        listener.recv().await?;
        arrived.notify_one();
    }
}

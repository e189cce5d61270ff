//! Unspent `ask_first` tokens.

use sqlx::{Result, query, query_scalar};

use super::Connection;
use crate::base::clock::{self, Millis};

pub async fn insert(db: &mut Connection, id: &str, expires_at: Millis) -> Result<()> {
    let insert = query("INSERT INTO confirmations (id, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    insert.bind(id).bind(expires_at).execute(db).await.map(drop)
}

/// Of any number of takers, one gets the token's expiry.
pub async fn take(db: &mut Connection, id: &str) -> Result<Option<Millis>> {
    let delete = query_scalar("DELETE FROM confirmations WHERE id = $1 AND expires_at > $2 RETURNING expires_at");
    Ok(delete.bind(id).bind(clock::now()).fetch_all(db).await?.pop())
}

pub async fn expire(db: &mut Connection) -> Result<()> {
    query("DELETE FROM confirmations WHERE expires_at <= $1").bind(clock::now()).execute(db).await.map(drop)
}

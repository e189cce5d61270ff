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

/// False once there are none left. One statement for all could hold up every other write.
pub async fn expire_some(db: &mut Connection) -> Result<bool> {
    let delete =
        "DELETE FROM confirmations WHERE id IN (SELECT id FROM confirmations WHERE expires_at <= $1 LIMIT 500)";
    Ok(query(delete).bind(clock::now()).execute(db).await?.rows_affected() > 0)
}

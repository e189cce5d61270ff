//! Requests for a person's consent whose code has not been exchanged.

use sqlx::{Result, query, query_as};

use super::Connection;
use crate::base::clock::{self, Millis};
use crate::model::seal::Sealed;

pub async fn insert(db: &mut Connection, id: &str, sealed: &str, expires_at: Millis) -> Result<()> {
    let insert = query("INSERT INTO consents (id, sealed, expires_at) VALUES ($1, $2, $3)");
    insert.bind(id).bind(sealed).bind(expires_at).execute(db).await.map(drop)
}

/// Of any number of takers, one gets it, with its expiry.
pub async fn take(db: &mut Connection, id: &str) -> Result<Option<(Sealed, Millis)>> {
    let delete = query_as("DELETE FROM consents WHERE id = $1 AND expires_at > $2 RETURNING sealed, expires_at");
    Ok(delete.bind(id).bind(clock::now()).fetch_all(db).await?.pop())
}

/// False once there are none left.
pub async fn expire_some(db: &mut Connection) -> Result<bool> {
    let delete = "DELETE FROM consents WHERE id IN (SELECT id FROM consents WHERE expires_at <= $1 LIMIT 500)";
    Ok(query(delete).bind(clock::now()).execute(db).await?.rows_affected() > 0)
}

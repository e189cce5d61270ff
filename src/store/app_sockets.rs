//! Which replica has each session's socket. Used on PostgreSQL only.

use sqlx::{query, query_as, query_scalar};

use super::{Connection, Result};
use crate::clock::{self, Millis};

#[derive(Clone)]
pub struct Holding {
    pub org_id: String,
    pub session_id: String,
    pub replica: String,
    pub turn: i64,
}

/// The replica and its turn, with the row locked until the transaction ends.
pub async fn lock(db: &mut Connection, org_id: &str, session_id: &str) -> Result<Option<(String, i64)>> {
    let select = query_as("SELECT replica, turn FROM app_sockets WHERE org_id = $1 AND session_id = $2 FOR UPDATE");
    select.bind(org_id).bind(session_id).fetch_optional(db).await
}

/// False if the session has a later turn, or the organisation is gone.
pub async fn hold(db: &mut Connection, holding: &Holding, until: Millis) -> Result<bool> {
    let upsert = query(
        "INSERT INTO app_sockets (org_id, session_id, replica, turn, expires_at)
         SELECT id, $2, $3, $4, $5 FROM orgs WHERE id = $1
         ON CONFLICT (org_id, session_id) DO UPDATE SET replica = $3, turn = $4, expires_at = $5
         WHERE app_sockets.turn <= $4",
    );
    let upsert = upsert.bind(&holding.org_id).bind(&holding.session_id).bind(&holding.replica).bind(holding.turn);
    Ok(upsert.bind(until).execute(db).await?.rows_affected() > 0)
}

pub async fn release(db: &mut Connection, holding: &Holding) -> Result<()> {
    let delete = query("DELETE FROM app_sockets WHERE org_id = $1 AND session_id = $2 AND replica = $3 AND turn = $4");
    let delete = delete.bind(&holding.org_id).bind(&holding.session_id).bind(&holding.replica).bind(holding.turn);
    delete.execute(db).await.map(drop)
}

pub async fn holder(db: &mut Connection, org_id: &str, session_id: &str) -> Result<Option<String>> {
    let select = query_scalar("SELECT replica FROM app_sockets WHERE org_id = $1 AND session_id = $2");
    select.bind(org_id).bind(session_id).fetch_optional(db).await
}

pub async fn expire(db: &mut Connection) -> Result<()> {
    query("DELETE FROM app_sockets WHERE expires_at <= $1").bind(clock::now()).execute(db).await.map(drop)
}

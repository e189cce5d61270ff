//! Which replica has each session's socket. Used on PostgreSQL only.

use sqlx::{Result, query, query_as, query_scalar};

use super::Connection;
use crate::base::clock::{self, Millis};

/// A replica that has sent no heartbeat for this long counts as dead.
const DEAD_AFTER: Millis = 3000;

/// A replica's claim to have a session's socket.
#[derive(Clone)]
pub struct SocketLease {
    pub org_id: String,
    pub session_id: String,
    pub replica: String,
    /// Higher for a newer socket of the session.
    pub turn: i64,
}

/// The replica and its turn, with the row locked until the transaction ends.
pub async fn lock(db: &mut Connection, org_id: &str, session_id: &str) -> Result<Option<(String, i64)>> {
    let select = query_as("SELECT replica, turn FROM app_sockets WHERE org_id = $1 AND session_id = $2 FOR UPDATE");
    select.bind(org_id).bind(session_id).fetch_optional(db).await
}

/// False if the session has a later turn, or the organisation is gone.
pub async fn hold(db: &mut Connection, lease: &SocketLease, until: Millis) -> Result<bool> {
    let upsert = query(
        "INSERT INTO app_sockets (org_id, session_id, replica, turn, expires_at)
         SELECT id, $2, $3, $4, $5 FROM orgs WHERE id = $1
         ON CONFLICT (org_id, session_id) DO UPDATE SET replica = $3, turn = $4, expires_at = $5
         WHERE app_sockets.turn <= $4",
    );
    let upsert = upsert.bind(&lease.org_id).bind(&lease.session_id).bind(&lease.replica).bind(lease.turn);
    Ok(upsert.bind(until).execute(db).await?.rows_affected() > 0)
}

pub async fn release(db: &mut Connection, lease: &SocketLease) -> Result<()> {
    let delete = query("DELETE FROM app_sockets WHERE org_id = $1 AND session_id = $2 AND replica = $3 AND turn = $4");
    let delete = delete.bind(&lease.org_id).bind(&lease.session_id).bind(&lease.replica).bind(lease.turn);
    delete.execute(db).await.map(drop)
}

/// The live replica that has the session's socket.
pub async fn holder(db: &mut Connection, org_id: &str, session_id: &str) -> Result<Option<String>> {
    let select = "SELECT replica FROM app_sockets JOIN replicas ON replicas.id = replica
                  WHERE org_id = $1 AND session_id = $2 AND alive_until > EXTRACT(EPOCH FROM now()) * 1000";
    query_scalar(select).bind(org_id).bind(session_id).fetch_optional(db).await
}

pub async fn beat(db: &mut Connection, replica: &str) -> Result<()> {
    let upsert = "INSERT INTO replicas (id, alive_until) VALUES ($1, EXTRACT(EPOCH FROM clock_timestamp()) * 1000 + $2)
                  ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until";
    query(upsert).bind(replica).bind(DEAD_AFTER).execute(db).await.map(drop)
}

pub async fn live_replicas(db: &mut Connection) -> Result<Vec<String>> {
    query_scalar("SELECT id FROM replicas WHERE alive_until > EXTRACT(EPOCH FROM now()) * 1000").fetch_all(db).await
}

pub async fn expire(db: &mut Connection) -> Result<()> {
    query("DELETE FROM app_sockets WHERE expires_at <= $1").bind(clock::now()).execute(&mut *db).await?;
    query("DELETE FROM replicas WHERE alive_until <= EXTRACT(EPOCH FROM now()) * 1000").execute(db).await.map(drop)
}

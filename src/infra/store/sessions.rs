//! The console's sign-in links and sessions.

use sqlx::{Result, query, query_as};

use super::Connection;
use crate::base::clock::{self, Millis};
use crate::base::json;
use crate::model::session::{SessionKind, SessionRecord};

/// Of each kind, for one key in one organisation.
const MOST_KEPT: i64 = 1000;

pub async fn insert(db: &mut Connection, session: &SessionRecord) -> Result<()> {
    let insert = "INSERT INTO console_sessions (id, org_id, key_id, key_check, kind, scopes, expires_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7)";
    let insert = query(insert).bind(&session.id).bind(&session.org_id).bind(&session.key_id).bind(&session.key_check);
    let insert = insert.bind(session.kind.name()).bind(json::to_string(&session.scopes)).bind(session.expires_at);
    insert.execute(&mut *db).await?;
    drop_oldest(db, session).await
}

/// Of any number of takers, one gets true. The row changes in place, so a [`delete_all`] meanwhile cannot miss it.
pub async fn spend_link(db: &mut Connection, link_id: &str, session: &SessionRecord) -> Result<bool> {
    let update = query("UPDATE console_sessions SET id = $2, key_check = $3, kind = $4, expires_at = $5 WHERE id = $1");
    let update = update.bind(link_id).bind(&session.id).bind(&session.key_check).bind(session.kind.name());
    let is_spent = update.bind(session.expires_at).execute(&mut *db).await?.rows_affected() > 0;
    drop_oldest(db, session).await.map(|()| is_spent)
}

/// `None` too if it has expired, or a newer release stored what this one cannot read.
pub async fn find(db: &mut Connection, id: String) -> Result<Option<SessionRecord>> {
    let select = "SELECT org_id, key_id, key_check, kind, scopes, expires_at FROM console_sessions
                  WHERE id = $1 AND expires_at > $2";
    let row: Option<(String, String, String, String, String, Millis)> =
        query_as(select).bind(&id).bind(clock::now()).fetch_optional(db).await?;
    Ok(row.and_then(|(org_id, key_id, key_check, kind, scopes, expires_at)| {
        let (kind, scopes) = (SessionKind::from_name(&kind)?, json::decode_own(scopes.as_bytes()).ok()?);
        Some(SessionRecord { id, org_id, key_id, key_check, kind, scopes, expires_at })
    }))
}

pub async fn delete(db: &mut Connection, id: String) -> Result<()> {
    query("DELETE FROM console_sessions WHERE id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn delete_all(db: &mut Connection, org_id: String) -> Result<()> {
    query("DELETE FROM console_sessions WHERE org_id = $1").bind(org_id).execute(db).await.map(drop)
}

/// False once there are none left.
pub async fn expire_some(db: &mut Connection) -> Result<bool> {
    let delete =
        "DELETE FROM console_sessions WHERE id IN (SELECT id FROM console_sessions WHERE expires_at <= $1 LIMIT 500)";
    Ok(query(delete).bind(clock::now()).execute(db).await?.rows_affected() > 0)
}

async fn drop_oldest(db: &mut Connection, like: &SessionRecord) -> Result<()> {
    let delete = "DELETE FROM console_sessions WHERE id IN (
                      SELECT id FROM console_sessions WHERE org_id = $1 AND key_id = $2 AND kind = $3
                      ORDER BY expires_at DESC LIMIT $4 OFFSET $4)";
    let delete = query(delete).bind(&like.org_id).bind(&like.key_id).bind(like.kind.name());
    delete.bind(MOST_KEPT).execute(db).await.map(drop)
}

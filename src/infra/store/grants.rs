//! Grants, their counts, and the claim by which one replica refreshes a grant while the others wait.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Result, Row, query, query_as, query_scalar};

use super::Connection;
use crate::model::grant::StoredGrant;

macro_rules! select_grants {
    ($condition:literal) => {
        query(concat!(
            "SELECT id, end_user_id, sealed_tokens, stamp, can_refresh, scope, issued_at, expires_at, refresher, heartbeat
             FROM grants ",
            $condition
        ))
    };
}

pub async fn grant(db: &mut Connection, id: &str) -> Result<Option<StoredGrant>> {
    select_grants!("WHERE id = $1").bind(id).try_map(grant_from).fetch_optional(db).await
}

/// In the order of their end users' ids.
pub async fn page(db: &mut Connection, grant_set: &str, after: &str, limit: i64) -> Result<Vec<StoredGrant>> {
    let select = select_grants!("WHERE grant_set = $1 AND end_user_id > $2 ORDER BY end_user_id LIMIT $3");
    select.bind(grant_set).bind(after).bind(limit).try_map(grant_from).fetch_all(db).await
}

pub async fn count_of_integration(db: &mut Connection, integration_id: &str) -> Result<i64> {
    let select = query_scalar("SELECT grants FROM grant_sets WHERE integration_id = $1");
    Ok(select.bind(integration_id).fetch_optional(db).await?.unwrap_or(0))
}

pub async fn count_of_org(db: &mut Connection, org_id: &str) -> Result<i64> {
    let select = "SELECT CAST(COALESCE(SUM(grants), 0) AS BIGINT) FROM integrations
                  JOIN grant_sets ON grant_sets.id = integrations.grant_set WHERE org_id = $1";
    query_scalar(select).bind(org_id).fetch_one(db).await
}

pub async fn insert(db: &mut Connection, grant_set: &str, grant: &StoredGrant) -> Result<()> {
    let insert = "INSERT INTO grants (id, sealed_tokens, stamp, can_refresh, scope, issued_at, expires_at,
                                      grant_set, end_user_id, refresher, heartbeat)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0)";
    with_tokens(insert, grant).bind(grant_set).bind(&grant.end_user_id).execute(&mut *db).await?;
    add_to_count(db, grant_set, 1).await
}

/// Replaces the tokens, and ends the claim of any refresh. With `if_stamp`, only the tokens that have that stamp.
pub async fn replace(db: &mut Connection, grant: &StoredGrant, if_stamp: Option<i64>) -> Result<bool> {
    let update = "UPDATE grants SET sealed_tokens = $2, stamp = $3, can_refresh = $4, scope = $5, issued_at = $6,
                                    expires_at = $7, refresher = 0
                  WHERE id = $1 AND stamp = COALESCE($8, stamp)";
    Ok(with_tokens(update, grant).bind(if_stamp).execute(db).await?.rows_affected() > 0)
}

/// False if there is no such grant.
pub async fn delete(db: &mut Connection, grant_set: &str, id: &str) -> Result<bool> {
    let deleted = query("DELETE FROM grants WHERE id = $1").bind(id).execute(&mut *db).await?.rows_affected();
    add_to_count(db, grant_set, -(deleted as i64)).await.map(|()| deleted > 0)
}

pub async fn set_wanted_scope(db: &mut Connection, id: &str, scope: Option<&str>) -> Result<()> {
    let update = query("UPDATE grants SET wanted_scope = $2 WHERE id = $1");
    update.bind(id).bind(scope).execute(db).await.map(drop)
}

/// If a server has missed a scope in the grant: the scope that it has, and that one.
pub async fn wanted_scope(db: &mut Connection, id: &str) -> Result<Option<(Option<String>, String)>> {
    let select = query_as("SELECT scope, wanted_scope FROM grants WHERE id = $1 AND wanted_scope IS NOT NULL");
    select.bind(id).fetch_optional(db).await
}

/// Makes `refresher` the one to refresh the grant, if it is still exactly as it was `seen`.
pub async fn claim(db: &mut Connection, seen: &StoredGrant, refresher: i64) -> Result<bool> {
    let update = query(
        "UPDATE grants SET refresher = $2, heartbeat = heartbeat + 1
         WHERE id = $1 AND stamp = $3 AND heartbeat = $4 AND sealed_tokens IS NOT NULL",
    );
    let update = update.bind(&seen.id).bind(refresher).bind(seen.stamp).bind(seen.heartbeat);
    Ok(update.execute(db).await?.rows_affected() > 0)
}

pub async fn beat(db: &mut Connection, id: &str, refresher: i64) -> Result<()> {
    let update = query("UPDATE grants SET heartbeat = heartbeat + 1 WHERE id = $1 AND refresher = $2");
    update.bind(id).bind(refresher).execute(db).await.map(drop)
}

pub async fn release(db: &mut Connection, id: &str, refresher: i64) -> Result<()> {
    let update = query("UPDATE grants SET refresher = 0 WHERE id = $1 AND refresher = $2");
    update.bind(id).bind(refresher).execute(db).await.map(drop)
}

/// Drops the tokens that have this stamp. The stamp stays, so a slow refresh that got tokens can still store them.
pub async fn end(db: &mut Connection, id: &str, stamp: i64) -> Result<bool> {
    let update = query(
        "UPDATE grants SET sealed_tokens = NULL, can_refresh = 0, expires_at = NULL, refresher = 0
         WHERE id = $1 AND stamp = $2",
    );
    Ok(update.bind(id).bind(stamp).execute(db).await?.rows_affected() > 0)
}

/// A set whose grants have ended, if there is one.
pub async fn ended_set(db: &mut Connection) -> Result<Option<String>> {
    query_scalar("SELECT id FROM grant_sets WHERE integration_id IS NULL LIMIT 1").fetch_optional(db).await
}

/// Deletes some of an ended set's grants, and with the last of them the set.
pub async fn purge_some(db: &mut Connection, set: &str) -> Result<()> {
    let some =
        "DELETE FROM grants WHERE id IN (SELECT id FROM grants WHERE grant_set = $1 ORDER BY end_user_id LIMIT 500)";
    let set_if_empty =
        "DELETE FROM grant_sets WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM grants WHERE grant_set = $1)";
    for statement in [some, set_if_empty] {
        query(statement).bind(set).execute(&mut *db).await?;
    }
    Ok(())
}

async fn add_to_count(db: &mut Connection, grant_set: &str, change: i64) -> Result<()> {
    let update = query("UPDATE grant_sets SET grants = grants + $2 WHERE id = $1");
    update.bind(grant_set).bind(change).execute(db).await.map(drop)
}

/// Binds the statement's first seven parameters.
fn with_tokens<'a>(statement: &'static str, grant: &'a StoredGrant) -> Query<'a, Any, AnyArguments> {
    let query = query(statement).bind(&grant.id).bind(grant.sealed_tokens.clone()).bind(grant.stamp);
    query.bind(i64::from(grant.can_refresh)).bind(grant.scope.clone()).bind(grant.issued_at).bind(grant.expires_at)
}

fn grant_from(row: AnyRow) -> Result<StoredGrant> {
    Ok(StoredGrant {
        id: row.try_get("id")?,
        end_user_id: row.try_get("end_user_id")?,
        sealed_tokens: row.try_get("sealed_tokens")?,
        stamp: row.try_get("stamp")?,
        can_refresh: row.try_get::<i64, _>("can_refresh")? != 0,
        scope: row.try_get("scope")?,
        issued_at: row.try_get("issued_at")?,
        expires_at: row.try_get("expires_at")?,
        refresher: row.try_get("refresher")?,
        heartbeat: row.try_get("heartbeat")?,
    })
}

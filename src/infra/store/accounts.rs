//! Organisations and keys. Reading them never fails on a row's contents, since that would hold back every revocation.

use std::sync::Arc;

use hex::FromHex;
use sqlx::{Result, query, query_as};

use super::Connection;
use crate::base::clock::Millis;
use crate::base::json;
use crate::model::account::{HostLists, KeyHash, KeyRecord, OrgRecord, Scope};

type OrgRow = (String, String, String, i64, Millis, Option<String>);
type KeyRow = (String, Option<String>, String, Option<String>, String, Millis);

macro_rules! select_orgs {
    () => {
        "SELECT id, name, admin_emails, suspended, created_at, lists FROM orgs LEFT JOIN org_egress ON org_id = id"
    };
}

pub async fn all_orgs(db: &mut Connection) -> Result<Vec<OrgRecord>> {
    let select = query_as(select_orgs!());
    Ok(select.fetch_all(db).await?.into_iter().map(org_from).collect())
}

pub async fn org(db: &mut Connection, id: &str) -> Result<Option<OrgRecord>> {
    let select = query_as(concat!(select_orgs!(), " WHERE id = $1"));
    Ok(select.bind(id).fetch_optional(db).await?.map(org_from))
}

/// With `hold`, which is for PostgreSQL, the organisation cannot be deleted until the transaction ends.
pub async fn incarnation_exists(db: &mut Connection, id: &str, created_at: Millis, hold: bool) -> Result<bool> {
    let select = match hold {
        true => "SELECT created_at FROM orgs WHERE id = $1 AND created_at = $2 FOR KEY SHARE",
        false => "SELECT created_at FROM orgs WHERE id = $1 AND created_at = $2",
    };
    Ok(!query(select).bind(id).bind(created_at).fetch_all(db).await?.is_empty())
}

pub async fn insert_org(db: &mut Connection, org: &OrgRecord) -> Result<()> {
    let insert = query("INSERT INTO orgs (id, name, admin_emails, suspended, created_at) VALUES ($1, $2, $3, $4, $5)");
    let insert = insert.bind(&org.id).bind(&org.name).bind(json::to_string(&org.admin_emails));
    insert.bind(i64::from(org.suspended)).bind(org.created_at).execute(db).await.map(drop)
}

/// Leaves the stored addresses as they are, unless `emails_changed`.
pub async fn update_org(db: &mut Connection, org: &OrgRecord, emails_changed: bool) -> Result<()> {
    let update =
        query("UPDATE orgs SET name = $2, suspended = $3, admin_emails = COALESCE($4, admin_emails) WHERE id = $1");
    let update = update.bind(&org.id).bind(&org.name).bind(i64::from(org.suspended));
    update.bind(emails_changed.then(|| json::to_string(&org.admin_emails))).execute(db).await.map(drop)
}

pub async fn save_host_lists(db: &mut Connection, org_id: &str, lists: Option<&HostLists>) -> Result<()> {
    query("DELETE FROM org_egress WHERE org_id = $1").bind(org_id).execute(&mut *db).await?;
    let Some(lists) = lists else { return Ok(()) };
    let insert = query("INSERT INTO org_egress (org_id, lists) VALUES ($1, $2)");
    insert.bind(org_id).bind(json::to_string(lists)).execute(db).await.map(drop)
}

/// Holds the organisation's row until the transaction ends, as a lock on what is counted per organisation.
pub async fn lock_org(db: &mut Connection, id: &str) -> Result<()> {
    query("UPDATE orgs SET name = name WHERE id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn delete_org(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM orgs WHERE id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn delete_key(db: &mut Connection, id: &str) -> Result<bool> {
    Ok(query("DELETE FROM api_keys WHERE id = $1").bind(id).execute(db).await?.rows_affected() > 0)
}

pub async fn all_keys(db: &mut Connection) -> Result<Vec<KeyRecord>> {
    let select = query_as("SELECT id, org_id, hash, name, scopes, created_at FROM api_keys");
    Ok(select.fetch_all(db).await?.into_iter().filter_map(key_from).collect())
}

pub async fn key(db: &mut Connection, id: &str) -> Result<Option<KeyRecord>> {
    let select = query_as("SELECT id, org_id, hash, name, scopes, created_at FROM api_keys WHERE id = $1");
    Ok(select.bind(id).fetch_optional(db).await?.and_then(key_from))
}

pub async fn insert_key(db: &mut Connection, key: &KeyRecord) -> Result<()> {
    query("INSERT INTO api_keys (id, org_id, hash, name, scopes, created_at) VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(&key.id)
        .bind(key.org_id.clone())
        .bind(hex::encode(key.hash))
        .bind(key.name.clone())
        .bind(json::to_string(&key.scopes))
        .bind(key.created_at)
        .execute(db)
        .await
        .map(drop)
}

fn org_from((id, name, admin_emails, suspended, created_at, lists): OrgRow) -> OrgRecord {
    let admin_emails = json::decode_own(admin_emails.as_bytes()).unwrap_or_default();
    let unreadable = |_| HostLists { is_unreadable: true, ..HostLists::default() };
    let egress = lists.map(|lists| Arc::new(json::decode_own(lists.as_bytes()).unwrap_or_else(unreadable)));
    OrgRecord { id, name, admin_emails, suspended: suspended != 0, egress, created_at }
}

/// A scope that this release does not know grants nothing here, and a key whose hash it cannot read is not valid here.
fn key_from((id, org_id, hash, name, scopes, created_at): KeyRow) -> Option<KeyRecord> {
    let scopes: Vec<String> = json::decode_own(scopes.as_bytes()).unwrap_or_default();
    let scopes = scopes.iter().filter_map(|name| Scope::from_name(name)).collect();
    Some(KeyRecord { id, org_id, hash: KeyHash::from_hex(hash).ok()?, name, scopes, created_at })
}

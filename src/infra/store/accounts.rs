//! Organisations and keys.

use hex::FromHex;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Connection, Result, json_column};
use crate::base::json;
use crate::model::account::{KeyHash, KeyRecord, OrgRecord};

pub async fn all_orgs(db: &mut Connection) -> Result<Vec<OrgRecord>> {
    query("SELECT * FROM orgs").try_map(org_from).fetch_all(db).await
}

pub async fn org(db: &mut Connection, id: &str) -> Result<Option<OrgRecord>> {
    query("SELECT * FROM orgs WHERE id = $1").bind(id).try_map(org_from).fetch_optional(db).await
}

pub async fn save_org(db: &mut Connection, org: &OrgRecord) -> Result<()> {
    query(
        "INSERT INTO orgs (id, name, admin_emails, suspended, created_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET name = $2, admin_emails = $3, suspended = $4, created_at = $5",
    )
    .bind(&org.id)
    .bind(&org.name)
    .bind(json::to_string(&org.admin_emails))
    .bind(i64::from(org.suspended))
    .bind(org.created_at)
    .execute(db)
    .await
    .map(drop)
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
    query("SELECT * FROM api_keys").try_map(key_from).fetch_all(db).await
}

pub async fn key(db: &mut Connection, id: &str) -> Result<Option<KeyRecord>> {
    query("SELECT * FROM api_keys WHERE id = $1").bind(id).try_map(key_from).fetch_optional(db).await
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

fn org_from(row: AnyRow) -> Result<OrgRecord> {
    Ok(OrgRecord {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        admin_emails: json_column(&row, "admin_emails")?,
        suspended: row.try_get::<i64, _>("suspended")? != 0,
        created_at: row.try_get("created_at")?,
    })
}

fn key_from(row: AnyRow) -> Result<KeyRecord> {
    let hash = KeyHash::from_hex(row.try_get::<String, _>("hash")?);
    Ok(KeyRecord {
        id: row.try_get("id")?,
        org_id: row.try_get("org_id")?,
        hash: hash.map_err(|error| sqlx::Error::Decode(error.into()))?,
        name: row.try_get("name")?,
        scopes: json_column(&row, "scopes")?,
        created_at: row.try_get("created_at")?,
    })
}

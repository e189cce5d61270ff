//! Tools.

use sqlx::any::AnyRow;
use sqlx::{Result, Row, query, query_scalar};

use super::Connection;
use crate::base::json;
use crate::model::tool::{FailureStats, ToolRecord, UnreadableTool, stored};

pub type ToolRow = std::result::Result<ToolRecord, UnreadableTool>;

macro_rules! select_tools {
    ($condition:literal) => {
        query(concat!(
            "SELECT id, org_id, name, definition, sealed_secret, sealed_headers, sealed_auth,
                    version, created_at, updated_at, failures FROM tools ",
            $condition
        ))
    };
}

/// A page of every organisation's tools, in the order of their ids.
pub async fn page(db: &mut Connection, after_id: &str) -> Result<Vec<ToolRow>> {
    select_tools!("WHERE id > $1 ORDER BY id LIMIT 200").bind(after_id).try_map(tool_from).fetch_all(db).await
}

pub async fn tool(db: &mut Connection, org_id: &str, id: &str) -> Result<Option<ToolRow>> {
    select_tools!("WHERE id = $1 AND org_id = $2").bind(id).bind(org_id).try_map(tool_from).fetch_optional(db).await
}

pub async fn id_named(db: &mut Connection, org_id: &str, name: &str) -> Result<Option<String>> {
    query_scalar("SELECT id FROM tools WHERE org_id = $1 AND name = $2")
        .bind(org_id)
        .bind(name)
        .fetch_optional(db)
        .await
}

pub async fn count(db: &mut Connection, org_id: &str) -> Result<i64> {
    query_scalar("SELECT COUNT(*) FROM tools WHERE org_id = $1").bind(org_id).fetch_one(db).await
}

pub async fn save(db: &mut Connection, tool: &ToolRecord) -> Result<()> {
    query(
        "INSERT INTO tools (id, org_id, name, definition, sealed_secret, sealed_headers, sealed_auth,
                            version, created_at, updated_at, failures)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
         ON CONFLICT (id) DO UPDATE SET name = $3, definition = $4, sealed_secret = $5, sealed_headers = $6,
                                        sealed_auth = $7, version = $8, updated_at = $10",
    )
    .bind(&tool.id)
    .bind(&tool.org_id)
    .bind(&tool.definition.name)
    .bind(stored::encode(&tool.definition).text())
    .bind(tool.sealed_secret.clone())
    .bind(tool.sealed_headers.clone())
    .bind(tool.sealed_auth.clone())
    .bind(tool.version)
    .bind(tool.created_at)
    .bind(tool.updated_at)
    .bind(json::to_string(&tool.failures))
    .execute(db)
    .await
    .map(drop)
}

pub async fn save_failures(db: &mut Connection, id: &str, failures: &FailureStats) -> Result<()> {
    let update = query("UPDATE tools SET failures = $2 WHERE id = $1");
    update.bind(id).bind(json::to_string(failures)).execute(db).await.map(drop)
}

/// False if the organisation has no such tool.
pub async fn delete(db: &mut Connection, org_id: &str, id: &str) -> Result<bool> {
    let delete = query("DELETE FROM tools WHERE id = $1 AND org_id = $2");
    Ok(delete.bind(id).bind(org_id).execute(db).await?.rows_affected() > 0)
}

fn tool_from(row: AnyRow) -> Result<ToolRow> {
    let (id, org_id) = (row.try_get("id")?, row.try_get("org_id")?);
    let definition = stored::decode(&row.try_get::<String, _>("definition")?);
    let failures = json::decode_own(row.try_get::<String, _>("failures")?.as_bytes());
    Ok(match (definition, failures) {
        (Ok(definition), Ok(failures)) => Ok(ToolRecord {
            id,
            org_id,
            definition,
            sealed_secret: row.try_get("sealed_secret")?,
            sealed_headers: row.try_get("sealed_headers")?,
            sealed_auth: row.try_get("sealed_auth")?,
            version: row.try_get("version")?,
            created_at: row.try_get("created_at")?,
            updated_at: row.try_get("updated_at")?,
            failures,
            declared_names: Default::default(),
        }),
        (Err(error), _) | (_, Err(error)) => {
            Err(UnreadableTool { id, org_id, name: row.try_get("name")?, reason: error.to_string() })
        }
    })
}

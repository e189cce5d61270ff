//! Tools.

use sqlx::any::AnyRow;
use sqlx::{Result, Row, query, query_scalar};

use super::{Connection, rows};
use crate::base::clock::Millis;
use crate::base::json::{self, Raw};
use crate::model::seal::Sealed;
use crate::model::tool::{FailureStats, ToolRecord, UnreadableTool, stored};

pub type ToolRow = std::result::Result<ToolRecord, UnreadableTool>;

/// A tool that is ready to be saved. Making it takes time, which need not be spent in a transaction.
pub struct EncodedTool {
    pub id: String,
    org_id: String,
    name: String,
    definition: Raw,
    /// `None` leaves the stored one alone.
    sealed_secret: Option<Sealed>,
    sealed_headers: Option<Sealed>,
    sealed_auth: Option<Sealed>,
    version: i64,
    created_at: Millis,
    updated_at: Millis,
}

macro_rules! select_tools {
    ($condition:literal) => {
        concat!(
            "SELECT id, org_id, name, definition, sealed_secret, sealed_headers, sealed_auth,
                    version, created_at, updated_at, failures FROM tools ",
            $condition
        )
    };
}

/// A page of every organisation's tools, in the order of their ids.
pub async fn page(db: &mut Connection, after_id: &str) -> Result<Vec<ToolRow>> {
    query(select_tools!("WHERE id > $1 ORDER BY id LIMIT 200")).bind(after_id).try_map(tool_from).fetch_all(db).await
}

pub async fn tool(db: &mut Connection, org_id: &str, id: &str) -> Result<Option<ToolRow>> {
    with_ids(db, org_id, &[id]).await.map(|mut found| found.pop())
}

/// Those of at most [`rows::CHUNK`] that exist.
pub async fn with_ids(db: &mut Connection, org_id: &str, ids: &[&str]) -> Result<Vec<ToolRow>> {
    let select = select_tools!("WHERE org_id = $1 AND id IN (VALUES {rows})");
    rows::over_ids(select, org_id, ids).try_map(tool_from).fetch_all(db).await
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

pub async fn save(db: &mut Connection, tools: &[&EncodedTool]) -> Result<()> {
    let sql = "INSERT INTO tools (id, org_id, name, definition, sealed_secret, sealed_headers, sealed_auth,
                                  version, created_at, updated_at, failures)
               VALUES {rows}
               ON CONFLICT (id) DO UPDATE SET name = excluded.name, definition = excluded.definition,
                   sealed_secret = COALESCE(excluded.sealed_secret, tools.sealed_secret),
                   sealed_headers = excluded.sealed_headers, sealed_auth = excluded.sealed_auth,
                   version = excluded.version, updated_at = excluded.updated_at";
    let no_failures = json::to_string(&FailureStats::default());
    for chunk in tools.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 11), |insert, tool| {
            let named = insert.bind(&tool.id).bind(&tool.org_id).bind(&tool.name).bind(tool.definition.text());
            let sealed = [&tool.sealed_secret, &tool.sealed_headers, &tool.sealed_auth];
            let sealed = sealed.into_iter().fold(named, |insert, value| insert.bind(value.clone()));
            sealed.bind(tool.version).bind(tool.created_at).bind(tool.updated_at).bind(&no_failures)
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn save_failures(db: &mut Connection, id: &str, failures: &FailureStats) -> Result<()> {
    let update = query("UPDATE tools SET failures = $2 WHERE id = $1");
    update.bind(id).bind(json::to_string(failures)).execute(db).await.map(drop)
}

pub async fn delete(db: &mut Connection, org_id: &str, ids: &[&str]) -> Result<()> {
    for chunk in ids.chunks(rows::CHUNK) {
        let delete = rows::over_ids("DELETE FROM tools WHERE org_id = $1 AND id IN (VALUES {rows})", org_id, chunk);
        delete.execute(&mut *db).await?;
    }
    Ok(())
}

impl EncodedTool {
    /// About the bytes that it takes.
    pub fn size(&self) -> usize {
        let sealed = [&self.sealed_secret, &self.sealed_headers, &self.sealed_auth].into_iter().flatten();
        size_of::<Self>() + self.definition.text().len() + sealed.map(String::len).sum::<usize>()
    }
}

impl From<&ToolRecord> for EncodedTool {
    fn from(tool: &ToolRecord) -> Self {
        Self {
            id: tool.id.clone(),
            org_id: tool.org_id.clone(),
            name: tool.definition.name.clone(),
            definition: stored::encode(&tool.definition),
            sealed_secret: tool.sealed_secret.clone(),
            sealed_headers: tool.sealed_headers.clone(),
            sealed_auth: tool.sealed_auth.clone(),
            version: tool.version,
            created_at: tool.created_at,
            updated_at: tool.updated_at,
        }
    }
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

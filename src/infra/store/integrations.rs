//! Integrations.

use sqlx::any::AnyRow;
use sqlx::{Result, Row, query};

use super::Connection;
use crate::base::json;
use crate::model::integration::{IntegrationRecord, UnreadableIntegration};

pub type IntegrationRow = std::result::Result<IntegrationRecord, UnreadableIntegration>;

macro_rules! select_integrations {
    ($condition:literal) => {
        query(concat!(
            "SELECT id, org_id, name, definition, sealed_headers, sealed_auth, grant_set, version, created_at, updated_at
             FROM integrations ",
            $condition
        ))
    };
}

/// A page of every organisation's integrations, in the order of their ids.
pub async fn page(db: &mut Connection, after_id: &str) -> Result<Vec<IntegrationRow>> {
    select_integrations!("WHERE id > $1 ORDER BY id LIMIT 200").bind(after_id).try_map(row_from).fetch_all(db).await
}

pub async fn integration(db: &mut Connection, org_id: &str, id: &str) -> Result<Option<IntegrationRow>> {
    let select = select_integrations!("WHERE id = $1 AND org_id = $2");
    select.bind(id).bind(org_id).try_map(row_from).fetch_optional(db).await
}

/// If its grant set is a new one, the grants of the one before it end.
pub async fn save(db: &mut Connection, integration: &IntegrationRecord) -> Result<()> {
    let IntegrationRecord { id, grant_set, .. } = integration;
    query(
        "INSERT INTO integrations (id, org_id, name, definition, sealed_headers, sealed_auth, grant_set,
                                   version, created_at, updated_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
         ON CONFLICT (id) DO UPDATE SET name = $3, definition = $4, sealed_headers = $5, sealed_auth = $6,
                                        grant_set = $7, version = $8, updated_at = $10",
    )
    .bind(id)
    .bind(&integration.org_id)
    .bind(&integration.definition.name)
    .bind(json::to_string(&integration.definition))
    .bind(integration.sealed_headers.clone())
    .bind(integration.sealed_auth.clone())
    .bind(grant_set)
    .bind(integration.version)
    .bind(integration.created_at)
    .bind(integration.updated_at)
    .execute(&mut *db)
    .await?;
    for statement in [
        "UPDATE grant_sets SET integration_id = NULL WHERE id <> $1 AND integration_id = $2",
        "INSERT INTO grant_sets (id, integration_id, grants) VALUES ($1, $2, 0) ON CONFLICT DO NOTHING",
    ] {
        query(statement).bind(grant_set).bind(id).execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn delete(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM integrations WHERE id = $1").bind(id).execute(db).await.map(drop)
}

fn row_from(row: AnyRow) -> Result<IntegrationRow> {
    let (id, org_id) = (row.try_get("id")?, row.try_get("org_id")?);
    Ok(match json::decode_own(row.try_get::<String, _>("definition")?.as_bytes()) {
        Ok(definition) => Ok(IntegrationRecord {
            id,
            org_id,
            definition,
            sealed_headers: row.try_get("sealed_headers")?,
            sealed_auth: row.try_get("sealed_auth")?,
            grant_set: row.try_get("grant_set")?,
            version: row.try_get("version")?,
            created_at: row.try_get("created_at")?,
            updated_at: row.try_get("updated_at")?,
        }),
        Err(error) => Err(UnreadableIntegration { id, org_id, name: row.try_get("name")?, reason: error.to_string() }),
    })
}

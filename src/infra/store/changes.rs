//! The record of what each revision of the catalog touched.

use sqlx::{query, query_as, query_scalar};

use super::{Connection, Result};
use crate::base::named::named_enum;

/// A replica further behind than this reloads everything.
const KEPT_REVISIONS: i64 = 10_000;

named_enum! {
    pub enum Entity {
        Org = "org",
        Key = "key",
        Tool = "tool",
        Agent = "agent",
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Change {
    pub entity: Entity,
    pub org_id: String,
    pub id: String,
}

/// Locks the catalog against other writers until the transaction ends.
pub async fn next_revision(db: &mut Connection) -> Result<i64> {
    query("UPDATE revision SET value = value + 1").execute(&mut *db).await?;
    let revision = current_revision(db).await?;
    query("DELETE FROM changes WHERE revision <= $1").bind(revision - KEPT_REVISIONS).execute(db).await?;
    Ok(revision)
}

pub async fn current_revision(db: &mut Connection) -> Result<i64> {
    query_scalar("SELECT value FROM revision").fetch_one(db).await
}

pub async fn record(db: &mut Connection, revision: i64, entity: Entity, org_id: &str, id: &str) -> Result<()> {
    let insert = query("INSERT INTO changes (revision, kind, org_id, id) VALUES ($1, $2, $3, $4)");
    insert.bind(revision).bind(entity.name()).bind(org_id).bind(id).execute(db).await.map(drop)
}

/// Oldest first. `None` if the record no longer reaches back to `known`, or the store went back in time.
pub async fn between(db: &mut Connection, known: i64, current: i64) -> Result<Option<Vec<Change>>> {
    // Half the record, so that writers cannot trim what is being read.
    if !(0..KEPT_REVISIONS / 2).contains(&(current - known)) {
        return Ok(None);
    }
    let select = "SELECT kind, org_id, id FROM changes WHERE revision > $1 AND revision <= $2 ORDER BY revision";
    let rows: Vec<(String, String, String)> = query_as(select).bind(known).bind(current).fetch_all(db).await?;
    let change = |(kind, org_id, id): (String, _, _)| Some(Change { entity: Entity::from_name(&kind)?, org_id, id });
    Ok(Some(rows.into_iter().filter_map(change).collect()))
}

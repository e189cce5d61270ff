//! The record of what each revision of the catalog touched.

use sqlx::{Result, query, query_as, query_scalar};

use super::{Connection, rows};
use crate::base::named::named_enum;
use crate::model::id;

/// A replica further behind than this reloads everything.
const KEPT_REVISIONS: i64 = 10_000;

named_enum! {
    pub enum Entity {
        Org = "org",
        Key = "key",
        Tool = "tool",
        Agent = "agent",
        Integration = "integration",
        Grant = "grant",
    }
}

pub struct Change {
    pub revision: i64,
    pub entity: Entity,
    pub org_id: String,
    pub id: String,
}

/// A point in the catalog's history.
///
/// A failover can lose the last revisions, and their numbers are then given out again. So each revision also has a
/// random stamp, in a row of `changes` whose kind names no entity. The first release writes none, and skips such rows.
#[derive(Clone, PartialEq)]
pub struct Revision {
    pub number: i64,
    stamp: Option<String>,
}

/// Locks the catalog against other writers until the transaction ends. Gives the revision before this one, and this.
pub async fn next_revision(db: &mut Connection) -> Result<(Revision, Revision)> {
    let raise = query_scalar("UPDATE revision SET value = value + 1 RETURNING value");
    let number = raise.fetch_all(&mut *db).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    let stamp = id::generate("");
    let insert = query("INSERT INTO changes (revision, kind, org_id, id) VALUES ($1, 'stamp', '', $2)");
    insert.bind(number).bind(&stamp).execute(&mut *db).await?;
    query("DELETE FROM changes WHERE revision <= $1").bind(number - KEPT_REVISIONS).execute(&mut *db).await?;
    Ok((revision(db, number - 1).await?, Revision { number, stamp: Some(stamp) }))
}

pub async fn current_revision(db: &mut Connection) -> Result<Revision> {
    let select =
        "SELECT value, (SELECT id FROM changes WHERE changes.revision = value AND kind = 'stamp') FROM revision";
    query_as(select).fetch_one(db).await.map(|(number, stamp)| Revision { number, stamp })
}

async fn revision(db: &mut Connection, number: i64) -> Result<Revision> {
    let select = query_scalar("SELECT id FROM changes WHERE revision = $1 AND kind = 'stamp'");
    Ok(Revision { number, stamp: select.bind(number).fetch_all(db).await?.pop() })
}

pub async fn record(db: &mut Connection, revision: i64, entity: Entity, org_id: &str, ids: &[&str]) -> Result<()> {
    let sql = "INSERT INTO changes (revision, kind, org_id, id) VALUES {rows}";
    for chunk in ids.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 4), |insert, id| {
            insert.bind(revision).bind(entity.name()).bind(org_id).bind(*id)
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

/// Oldest first. `None` if the record no longer reaches back to `known`, or the store has lost that revision.
pub async fn between(db: &mut Connection, known: &Revision, current: &Revision) -> Result<Option<Vec<Change>>> {
    if !(0..KEPT_REVISIONS).contains(&(current.number - known.number)) || revision(db, known.number).await? != *known {
        return Ok(None);
    }
    let (known, current) = (known.number, current.number);
    let select =
        "SELECT revision, kind, org_id, id FROM changes WHERE revision > $1 AND revision <= $2 ORDER BY revision";
    let rows: Vec<(i64, String, String, String)> = query_as(select).bind(known).bind(current).fetch_all(db).await?;
    let change = |(revision, kind, org_id, id): (_, String, _, _)| {
        Some(Change { revision, entity: Entity::from_name(&kind)?, org_id, id })
    };
    Ok(Some(rows.into_iter().filter_map(change).collect()))
}

//! Every column that holds sealed values for longer than a call, for moving them to a new key.

use sqlx::{AssertSqlSafe, query, query_as, query_scalar};

use super::{Connection, Result, Store, changes};
use crate::model::seal::Sealed;

/// `table.column`, as in the [`crate::model::seal::Place`] of its values. The table's key is `id`.
#[derive(Clone, Copy)]
pub struct Column(pub &'static str);

pub const COLUMNS: [Column; 9] = [
    Column("tools.sealed_secret"),
    Column("tools.sealed_headers"),
    Column("tools.sealed_auth"),
    Column("integrations.sealed_headers"),
    Column("integrations.sealed_auth"),
    Column("grants.sealed_tokens"),
    Column("consents.sealed"),
    Column("calls.sealed_request"),
    Column("calls.sealed_result"),
];

pub struct Resealed {
    pub id: String,
    pub old: Sealed,
    pub new: Sealed,
}

/// Of the values that another key than `key_id` sealed.
pub async fn count(db: &mut Connection, column: Column, key_id: &str) -> Result<i64> {
    let select = column.sql("SELECT COUNT(*) FROM {table} WHERE {column} NOT LIKE $1");
    Ok(query_scalar(select).bind(format!("{key_id}.%")).fetch_one(db).await?)
}

/// The next of those values, each after its row's id.
pub async fn page(db: &mut Connection, column: Column, key_id: &str, after_id: &str) -> Result<Vec<(String, Sealed)>> {
    let select =
        column.sql("SELECT id, {column} FROM {table} WHERE {column} NOT LIKE $1 AND id > $2 ORDER BY id LIMIT 100");
    Ok(query_as(select).bind(format!("{key_id}.%")).bind(after_id).fetch_all(db).await?)
}

/// Skips a value that changed since it was read. Returns how many it replaced.
pub async fn replace(store: &Store, column: Column, values: &[Resealed]) -> Result<u64> {
    let (mut db, mut replaced) = (store.begin().await?, 0);
    // A write to the catalog reads a tool's row and saves it whole, which would bring the old value back.
    if column.0.starts_with("tools.") {
        changes::next_revision(&mut db).await?;
    }
    for Resealed { id, old, new } in values {
        let update = column.sql("UPDATE {table} SET {column} = $3 WHERE id = $1 AND {column} = $2");
        replaced += query(update).bind(id).bind(old).bind(new).execute(&mut *db).await?.rows_affected();
    }
    db.commit().await.map(|()| replaced)
}

impl Column {
    fn sql(self, template: &'static str) -> AssertSqlSafe<String> {
        let (table, column) = self.0.split_once('.').expect("written as table.column");
        AssertSqlSafe(template.replace("{table}", table).replace("{column}", column))
    }
}

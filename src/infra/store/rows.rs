//! Statements over many rows at once. Only placeholders are ever written into their text.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

/// Few, since binding on SQLite takes time by the square of a statement's parameters.
pub const CHUNK: usize = 20;

/// `sql` with its `{rows}` replaced by `($n, …), (…)`, numbered after its `fixed` parameters.
pub fn query<'a>(sql: &str, fixed: usize, rows: usize, columns: usize) -> Query<'a, Any, AnyArguments> {
    let row = |row: usize| {
        let placeholders: Vec<_> = (1..=columns).map(|column| format!("${}", fixed + row * columns + column)).collect();
        format!("({})", placeholders.join(", "))
    };
    sqlx::query(AssertSqlSafe(sql.replace("{rows}", &(0..rows).map(row).collect::<Vec<_>>().join(", "))))
}

/// For a statement with `org_id = $1` and `IN (VALUES {rows})`, over at most [`CHUNK`] ids.
pub fn over_ids<'a>(sql: &str, org_id: &str, ids: &[impl AsRef<str>]) -> Query<'a, Any, AnyArguments> {
    ids.iter().fold(query(sql, 1, ids.len(), 1).bind(org_id), |query, id| query.bind(id.as_ref()))
}

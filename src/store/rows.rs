//! Statements over many rows at once. Only placeholders are ever written into their text.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

/// Keeps a statement well under either engine's limit on parameters.
pub const CHUNK: usize = 64;

/// `sql` with its `{rows}` replaced by `($n, …), (…)`, numbered after its `fixed` parameters.
pub fn query<'a>(sql: &'static str, fixed: usize, rows: usize, columns: usize) -> Query<'a, Any, AnyArguments> {
    let row = |row: usize| {
        let placeholders: Vec<_> = (1..=columns).map(|column| format!("${}", fixed + row * columns + column)).collect();
        format!("({})", placeholders.join(", "))
    };
    sqlx::query(AssertSqlSafe(sql.replace("{rows}", &(0..rows).map(row).collect::<Vec<_>>().join(", "))))
}

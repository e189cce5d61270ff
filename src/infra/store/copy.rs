//! Copies an SQLite store into an empty PostgreSQL database, in one transaction that ends only if the copy is equal.

use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Connection as _, Row, query, query_as, query_scalar, raw_sql};

use super::open::{self, OpenError};
use super::{Connection, Error, rows};
use crate::infra::config;

/// Every table, each after those that it refers to.
const TABLES: [&str; 25] = [
    "revision",
    "changes",
    "orgs",
    "api_keys",
    "tools",
    "agent_tools",
    "call_log",
    "test_sends",
    "confirmations",
    "calls",
    "backlogs",
    "app_sockets",
    "relay",
    "replicas",
    "integrations",
    "grant_sets",
    "grants",
    "consents",
    "call_outcomes",
    "org_egress",
    "counted_totals",
    "counted_calls",
    "console_sessions",
    "tool_stats",
    "org_stats",
];

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("copy-store reads an SQLite store, and store.url names PostgreSQL; for that, use pg_dump")]
    NotSqlite,
    #[error("--to must start with postgres://")]
    NotPostgres,
    #[error("a toolgate is serving from this store; stop it first, or what it writes from now on would be lost")]
    InUse,
    #[error("store.url: {0}")]
    Source(OpenError),
    #[error("--to: {0}")]
    Target(OpenError),
    #[error("the database of --to is not empty: it has rows in {0}; nothing was copied")]
    NotEmpty(&'static str),
    #[error("cannot copy {0}, so nothing was copied: {1}")]
    Table(&'static str, sqlx::Error),
    #[error("the copy of {0} differs from the original, so nothing was copied")]
    Differs(&'static str),
    #[error("cannot copy the store: {0}")]
    Store(#[from] Error),
}

/// Columns are text or integers only.
enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
}

struct Table {
    name: &'static str,
    /// Each column's name, and whether it holds text.
    columns: Vec<(String, bool)>,
}

/// A table's rows in any order: how many, and the sum of their hashes.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u128,
}

/// Gives each table's name and rows.
pub async fn copy_to_postgres(source: &config::Store, to: &str) -> Result<Vec<(&'static str, u64)>, CopyError> {
    let path = open::sqlite_path(&source.url).map_err(Error::Sql)?.ok_or(CopyError::NotSqlite)?;
    if !to.starts_with("postgres://") && !to.starts_with("postgresql://") {
        return Err(CopyError::NotPostgres);
    }
    open::require_file(&path).map_err(CopyError::Source)?;
    let _lock = open::lock(&source.url).map_err(|error| match error {
        OpenError::InUse(_) => CopyError::InUse,
        other => CopyError::Source(other),
    })?;
    let mut source = open::open_existing(source).await.map_err(CopyError::Source)?.snapshot().await?;
    let connecting = async { open::connect(&open::postgres_options(to).await?.0).await };
    let mut connection = connecting.await.map_err(CopyError::Target)?;

    let mut target = connection.begin().await.map_err(Error::Sql)?;
    open::migrate_postgres(&mut target).await.map_err(CopyError::Target)?;
    if let Some(table) = clear_if_new(&mut target).await.map_err(Error::Sql)? {
        return Err(CopyError::NotEmpty(table));
    }
    let mut copied = Vec::new();
    for name in TABLES {
        let copying = async {
            let table = Table::describe(&mut source, name).await?;
            sqlx::Result::Ok((table.copy(&mut source, &mut target).await?, table.checksum(&mut target).await?))
        };
        match copying.await.map_err(|error| CopyError::Table(name, error))? {
            (original, copy) if original == copy => copied.push((name, copy.rows)),
            _ => return Err(CopyError::Differs(name)),
        }
    }
    target.commit().await.map_err(Error::Sql)?;
    Ok(copied)
}

/// Removes the two rows that the migrations make. If there is any other, it gives that table instead.
async fn clear_if_new(db: &mut Connection) -> sqlx::Result<Option<&'static str>> {
    let seeds = "DELETE FROM revision WHERE value = 0;
                 DELETE FROM orgs WHERE created_at = 0 AND NOT EXISTS (SELECT 1 FROM calls)
                                                       AND NOT EXISTS (SELECT 1 FROM revision)";
    raw_sql(seeds).execute(&mut *db).await?;
    // Backwards, so that the table named is one that an operator knows.
    for table in TABLES.into_iter().rev() {
        let count: i64 =
            query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}"))).fetch_one(&mut *db).await?;
        if count > 0 {
            return Ok(Some(table));
        }
    }
    Ok(None)
}

impl Table {
    async fn describe(sqlite: &mut Connection, name: &'static str) -> sqlx::Result<Self> {
        let select = query_as("SELECT name, type FROM pragma_table_info($1)");
        let columns: Vec<(String, String)> = select.bind(name).fetch_all(sqlite).await?;
        Ok(Self { name, columns: columns.into_iter().map(|(name, kind)| (name, kind == "TEXT")).collect() })
    }

    /// Gives the checksum of what it read.
    async fn copy(&self, source: &mut Connection, target: &mut Connection) -> sqlx::Result<Checksum> {
        let insert = format!("INSERT INTO {} ({}) VALUES {{rows}}", self.name, self.column_names());
        let mut checksum = Checksum::default();
        let mut chunks = query(self.select()).fetch(source).try_chunks(rows::CHUNK);
        while let Some(chunk) = chunks.try_next().await.map_err(|failed| failed.1)? {
            let mut insert = rows::query(&insert, 0, chunk.len(), self.columns.len());
            for row in chunk {
                let cells = self.cells(&row)?;
                checksum.add(&cells);
                insert = cells.into_iter().fold(insert, |insert, cell| match cell {
                    Cell::Integer(number) => insert.bind(number),
                    Cell::Text(text) => insert.bind(text),
                });
            }
            insert.execute(&mut *target).await?;
        }
        Ok(checksum)
    }

    async fn checksum(&self, db: &mut Connection) -> sqlx::Result<Checksum> {
        let (mut checksum, mut rows) = (Checksum::default(), query(self.select()).fetch(db));
        while let Some(row) = rows.try_next().await? {
            checksum.add(&self.cells(&row)?);
        }
        Ok(checksum)
    }

    fn select(&self) -> AssertSqlSafe<String> {
        AssertSqlSafe(format!("SELECT {} FROM {}", self.column_names(), self.name))
    }

    fn column_names(&self) -> String {
        self.columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn cells(&self, row: &AnyRow) -> sqlx::Result<Vec<Cell>> {
        let cell = |(index, (_, is_text)): (usize, &(String, bool))| match is_text {
            true => row.try_get(index).map(Cell::Text),
            false => row.try_get(index).map(Cell::Integer),
        };
        self.columns.iter().enumerate().map(cell).collect()
    }
}

impl Checksum {
    fn add(&mut self, row: &[Cell]) {
        let mut hash = Sha256::new();
        for cell in row {
            match cell {
                Cell::Integer(number) => hash.update(format!("{number:?}")),
                Cell::Text(text) => {
                    hash.update(format!("{:?}", text.as_ref().map(String::len)));
                    hash.update(text.as_deref().unwrap_or_default());
                }
            }
        }
        let hash = u128::from_be_bytes(*hash.finalize().first_chunk().expect("SHA-256 is longer"));
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hash));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_table_of_the_migrations_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let settings = config::Store { url: format!("sqlite://{}/db", folder.path().display()), ..Default::default() };
        let store = open::open(&settings, tokio::runtime::Handle::current()).await.unwrap();
        let select = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '_sqlx_%' ORDER BY rowid";
        let tables: Vec<String> = query_scalar(select).fetch_all(&mut *store.snapshot().await.unwrap()).await.unwrap();
        assert_eq!(tables, TABLES);
    }
}

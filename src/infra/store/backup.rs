//! A consistent copy of an SQLite store that is in use.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::open::{OpenError, require_file, sqlite_path};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("backup copies an SQLite store; for PostgreSQL, use pg_dump")]
    NotSqlite,
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot write {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("cannot copy the store: {0}")]
    Copy(#[from] sqlx::Error),
}

/// Returns the copy's size. It gets its name only once it is whole, and the store is not migrated.
pub async fn backup(url: &str, copy: &Path) -> Result<u64, BackupError> {
    let source = sqlite_path(url)?.ok_or(BackupError::NotSqlite)?;
    require_file(&source)?;
    let unwritable = |error| BackupError::File(copy.to_owned(), error);
    if fs::exists(copy).map_err(unwritable)? {
        return Err(unwritable(io::Error::other("it exists already")));
    }
    let partial =
        std::path::absolute(copy).map_err(unwritable)?.with_added_extension(crate::model::id::generate("partial-"));
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial).map_err(unwritable)?;

    let copying = async {
        let mut db = SqliteConnectOptions::new().filename(source).connect().await?;
        sqlx::query("VACUUM INTO $1").bind(partial.to_string_lossy()).execute(&mut db).await?;
        db.close().await?;
        publish(&file, &partial, copy).map_err(unwritable)
    };
    copying.await.inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn publish(file: &File, partial: &Path, copy: &Path) -> io::Result<u64> {
    file.sync_all()?;
    fs::rename(partial, copy)?;
    File::open(partial.parent().expect("an absolute path to a file"))?.sync_all()?;
    Ok(file.metadata()?.len())
}

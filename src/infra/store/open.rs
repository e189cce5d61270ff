//! Connects to the store and brings its tables up to date.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyPool, ConnectOptions, Connection as _, SqlStr};

use super::{Connection, Engine, Store, group};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const POSTGRES_CONNECTIONS: u32 = 10;
const SQLITE_READERS: u32 = 2;
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// In order, from version 1. `sqlx::migrate!` would find them, but only by compiling sqlx a second time.
const MIGRATIONS: &[(&str, &str)] = &[
    ("catalog", include_str!("../../../migrations/0001_catalog.sql")),
    ("history", include_str!("../../../migrations/0002_history.sql")),
    ("confirmations", include_str!("../../../migrations/0003_confirmations.sql")),
    ("calls", include_str!("../../../migrations/0004_calls.sql")),
    ("relay", include_str!("../../../migrations/0005_relay.sql")),
];

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the store: {0}")]
    Connect(#[from] sqlx::Error),
    #[error("cannot open the store at {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("another toolgate is serving from {}; for several replicas, use PostgreSQL", .0.display())]
    InUse(PathBuf),
    #[error("the store is newer than this binary (it has migration {0}); run a later toolgate")]
    Newer(i64),
    #[error("cannot migrate the store: {0}")]
    Migrate(MigrateError),
}

pub async fn open(url: &str) -> Result<Store, OpenError> {
    sqlx::any::install_default_drivers();
    let runtime = tokio::runtime::Handle::current();
    let (writes, queued_writes) = tokio::sync::mpsc::unbounded_channel();
    let store = match sqlite_path(url)? {
        Some(path) => {
            create_private(&path).map_err(|error| OpenError::File(path.clone(), error))?;
            let options = migrated(url, SQLITE_SETTINGS).await?;
            let pool = |size| pool(&options, size, SQLITE_SETTINGS);
            Store { engine: Engine::Sqlite, writer: pool(1), reader: pool(SQLITE_READERS), runtime, writes }
        }
        None => {
            // A replica that freezes mid-write must not hold the others' lock for ever.
            let settings = "SET idle_in_transaction_session_timeout = '15s'";
            let pool = pool(&migrated(url, settings).await?, POSTGRES_CONNECTIONS, settings);
            Store { engine: Engine::Postgres, writer: pool.clone(), reader: pool, runtime, writes }
        }
    };
    tokio::spawn(group::commit_in_groups(store.clone(), queued_writes));
    Ok(store)
}

/// For the commands that must not make an empty store out of a mistyped path.
pub async fn open_existing(url: &str) -> Result<Store, OpenError> {
    sqlite_path(url)?.as_deref().map(require_file).transpose()?;
    open(url).await
}

/// Keeps other gateways off an SQLite store for as long as the file is open. It is a file of its own,
/// because closing any handle on the database would drop SQLite's locks.
pub fn lock(url: &str) -> Result<Option<File>, OpenError> {
    let Some(path) = sqlite_path(url)? else { return Ok(None) };
    let lock = create_private(&path).and_then(|_| create_private(&path.canonicalize()?.with_added_extension("lock")));
    let lock = lock.map_err(|error| OpenError::File(path.clone(), error))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path)),
        Err(TryLockError::Error(error)) => Err(OpenError::File(path, error)),
    }
}

pub(super) fn sqlite_path(url: &str) -> Result<Option<PathBuf>, sqlx::Error> {
    let options = url.starts_with("sqlite:").then(|| url.parse::<SqliteConnectOptions>()).transpose()?;
    Ok(options.map(|options| options.get_filename().to_owned()))
}

/// Migrates over a connection of its own, whose failure names its cause where a pool would only time out.
async fn migrated(url: &str, settings: &'static str) -> Result<AnyConnectOptions, OpenError> {
    let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
    let mut connection = super::within_timeout(Connection::connect_with(&options)).await?;
    sqlx::raw_sql(settings).execute(&mut connection).await?;
    migrator().run(&mut connection).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => OpenError::Newer(version),
        other => OpenError::Migrate(other),
    })?;
    connection.close().await?;
    Ok(options)
}

fn migrator() -> Migrator {
    let migration = |(version, &(name, sql)): (i64, &(&'static str, &'static str))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
}

fn pool(options: &AnyConnectOptions, size: u32, settings: &'static str) -> AnyPool {
    AnyPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
        })
        .connect_lazy_with(options.clone())
}

pub(super) fn require_file(path: &Path) -> Result<(), OpenError> {
    fs::metadata(path).map(drop).map_err(|error| OpenError::File(path.to_owned(), error))
}

fn create_private(path: &Path) -> std::io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

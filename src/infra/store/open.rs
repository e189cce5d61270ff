//! Connects to the store and brings its tables up to date.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sqlx::any::AnyConnectOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection as _, SqlStr, raw_sql};
use tokio::runtime::Handle;

use super::pool::{Pool, SQLITE_SETTINGS};
use super::{Connection, Engine, Error, Shared, Store, postgres, within_timeout};
use crate::base::fair::LaneId;
use crate::infra::config;

const SQLITE_READERS: usize = 3;
/// One connection is for the catalog's sync, and one listens for notifications.
const POSTGRES_SET_APART: usize = 2;

/// In order, from version 1. `sqlx::migrate!` would find them, but only by compiling sqlx a second time.
const MIGRATIONS: &[(&str, &str)] = &[
    ("catalog", include_str!("../../../migrations/0001_catalog.sql")),
    ("history", include_str!("../../../migrations/0002_history.sql")),
    ("confirmations", include_str!("../../../migrations/0003_confirmations.sql")),
    ("calls", include_str!("../../../migrations/0004_calls.sql")),
    ("relay", include_str!("../../../migrations/0005_relay.sql")),
];
/// These follow, and only add what an older release can do without. They are recorded in a table of their own, because a
/// binary refuses to start if the usual table lists a migration that it lacks, and an older replica must be able to
/// restart during a rolling upgrade.
const ADDITIONS: &[(i64, &str, &str)] = &[
    (6, "integrations", include_str!("../../../migrations/0006_integrations.sql")),
    (7, "wanted scopes", include_str!("../../../migrations/0007_wanted_scopes.sql")),
    (8, "rules", include_str!("../../../migrations/0008_rules.sql")),
    (9, "console", include_str!("../../../migrations/0009_console.sql")),
];
const ADDITIONS_TABLE: &str = "_sqlx_additions";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the store: {0}")]
    Connect(#[from] Error),
    #[error("cannot open the store: PgBouncer needs `ignore_startup_parameters = extra_float_digits` in its settings")]
    Pooler,
    #[error("cannot open the store at {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("another toolgate is serving from {}; for several replicas, use PostgreSQL", .0.display())]
    InUse(PathBuf),
    #[error("the store is newer than this binary (it has migration {0}); run a later toolgate")]
    Newer(i64),
    #[error("cannot migrate the store: {0}")]
    Migrate(MigrateError),
}

/// `runtime` is to run the store's own tasks.
pub async fn open(settings: &config::Store, runtime: Handle) -> Result<Store, OpenError> {
    let (engine, options, listen_url) = match sqlite_path(&settings.url)? {
        Some(path) => {
            create_private(&path).map_err(|error| OpenError::File(path.clone(), error))?;
            (Engine::Sqlite, options(&settings.url)?, None)
        }
        None => {
            let (options, listen_url) = postgres_options(&settings.url).await?;
            (Engine::Postgres, options, listen_url)
        }
    };
    migrate(engine, &options).await?;
    let pool = |size| Pool::new(engine, &options, size);
    let writer = pool(if engine == Engine::Sqlite { 1 } else { settings.max_connections - POSTGRES_SET_APART });
    let reader = if engine == Engine::Sqlite { pool(SQLITE_READERS) } else { Arc::clone(&writer) };
    let shared = Shared { engine, writer, reader, sync: pool(1), runtime, writes: Default::default(), listen_url };
    let store = Store { shared: Arc::new(shared), lane: LaneId::unique(), tenant: None };
    let committer = store.in_own_lane();
    store.shared.runtime.spawn(async move { committer.shared.writes.commit_forever(&committer).await });
    Ok(store)
}

/// For the commands that must not make an empty store out of a mistyped path.
pub async fn open_existing(settings: &config::Store) -> Result<Store, OpenError> {
    sqlite_path(&settings.url)?.as_deref().map(require_file).transpose()?;
    open(settings, Handle::current()).await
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

/// With the URL on which to listen for notifications, if they can arrive.
pub(super) async fn postgres_options(url: &str) -> Result<(AnyConnectOptions, Option<String>), OpenError> {
    let url = postgres::parse_url(url)?;
    // This comes first, so that a server which is down is reported as that, and not taken for a pooler.
    within_timeout(connect(&options(url.as_str())?).await?.close()).await?;
    if postgres::is_direct(&url).await {
        return Ok((options(url.as_str())?, Some(url.into())));
    }
    tracing::info!("the store is behind a pooler; statements are not cached, and app calls are polled for");
    Ok((options(postgres::behind_pooler(&url).as_str())?, None))
}

pub(super) async fn connect(options: &AnyConnectOptions) -> Result<Connection, OpenError> {
    within_timeout(Connection::connect_with(options)).await.map_err(|error| match error {
        Error::Sql(error) if postgres::is_refused_parameter(&error) => OpenError::Pooler,
        error => error.into(),
    })
}

/// Call it in a transaction, so that a pooler keeps the migrator and its lock on one server connection.
pub(super) async fn migrate_postgres(db: &mut Connection) -> Result<(), OpenError> {
    // The migrator's own lock ends before the commit, when another replica could not yet see the tables.
    raw_sql("SELECT 1 FROM pg_advisory_xact_lock(hashtext('toolgate migrations'))").execute(&mut *db).await?;
    run_migrations(db).await
}

fn options(url: &str) -> sqlx::Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    Ok(url.parse::<AnyConnectOptions>()?.disable_statement_logging())
}

async fn migrate(engine: Engine, options: &AnyConnectOptions) -> Result<(), OpenError> {
    let mut connection = connect(options).await?;
    if engine == Engine::Sqlite {
        raw_sql(SQLITE_SETTINGS).execute(&mut connection).await?;
        run_migrations(&mut connection).await?;
    } else {
        let mut db = connection.begin().await?;
        migrate_postgres(&mut db).await?;
        db.commit().await?;
    }
    Ok(connection.close().await?)
}

async fn run_migrations(db: &mut Connection) -> Result<(), OpenError> {
    let migration = |version, name: &'static str, sql| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    let required = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| migration(version, name, sql));
    Migrator::with_migrations(required.collect()).run(&mut *db).await?;
    let additions = ADDITIONS.iter().map(|&(version, name, sql)| migration(version, name, sql));
    let mut additions = Migrator::with_migrations(additions.collect());
    additions.set_ignore_missing(true).dangerous_set_table_name(ADDITIONS_TABLE);
    Ok(additions.run(db).await?)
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

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Connect(error.into())
    }
}

impl From<MigrateError> for OpenError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(version) => Self::Newer(version),
            other => Self::Migrate(other),
        }
    }
}

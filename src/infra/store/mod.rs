//! All SQL: one set of queries for SQLite and PostgreSQL.
//!
//! A newer replica may share the store. So every query names its columns, and a row that cannot be understood fails
//! no query but one for that row.

pub mod accounts;
pub mod agents;
pub mod app_sockets;
mod backup;
pub mod call_log;
pub mod calls;
pub mod changes;
pub mod confirmations;
pub mod consents;
mod copy;
pub mod counted_calls;
pub mod first_release;
pub mod grants;
mod group;
pub mod integrations;
pub mod jobs;
mod open;
mod pool;
mod postgres;
pub mod purge;
pub mod relay;
mod rows;
pub mod sealed;
pub mod sessions;
pub mod stats;
pub mod test_sends;
pub mod tools;
pub mod windows;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use self::group::{OnCommit, QueuedWrite, WriteQueue};
use self::pool::Pool;
use super::tenant::Tenant;
use crate::base::fair::LaneId;
use crate::model::refusal::Refusal;

pub use backup::backup;
pub use copy::copy_to_postgres;
pub use open::{lock, open, open_existing};
pub use pool::Transaction;
pub use rows::CHUNK;
pub use sqlx::AnyConnection as Connection;
pub type Result<T> = std::result::Result<T, Error>;

/// A store that takes longer than this over one piece of work counts as down.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// A handle on the store. Its work waits in one lane, and the store's time is shared equally among lanes.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    lane: LaneId,
    tenant: Option<Arc<Tenant>>,
}

struct Shared {
    engine: Engine,
    /// On SQLite, one connection: writers queue here instead of on the file lock.
    writer: Arc<Pool>,
    reader: Arc<Pool>,
    /// One connection that only the catalog's sync uses.
    sync: Arc<Pool>,
    /// Runs [`Store::query`] and [`Store::write`], which keeps their rows off the workers.
    runtime: Handle,
    writes: WriteQueue,
    /// `None` where no notification can arrive: on SQLite, and behind a pooler.
    listen_url: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error("the store did not answer in time")]
    TimedOut,
    #[error("no connection to the store came free in time")]
    Busy,
    #[error("the write was not committed")]
    NotCommitted,
    #[error("the organisation was deleted")]
    TenantGone,
}

impl Store {
    /// A handle for one tenant's work. Each of its transactions first makes sure that this incarnation of the
    /// organisation still exists, so that none can touch the rows of a later one with the same id.
    pub fn of(&self, tenant: &Arc<Tenant>) -> Self {
        Self { shared: Arc::clone(&self.shared), lane: tenant.serial, tenant: Some(Arc::clone(tenant)) }
    }

    /// A handle in a tenant's lane, for rows that are not the organisation's and are wanted even if it is gone.
    pub fn in_lane_of(&self, tenant: &Tenant) -> Self {
        Self { shared: Arc::clone(&self.shared), lane: tenant.serial, tenant: None }
    }

    /// A handle for work of the gateway's own that should not wait behind the rest of it.
    pub fn in_own_lane(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), lane: LaneId::unique(), tenant: None }
    }

    /// Whether other replicas may use it too.
    pub fn is_shared(&self) -> bool {
        self.shared.engine == Engine::Postgres
    }

    pub fn listen_url(&self) -> Option<&str> {
        self.shared.listen_url.as_deref()
    }

    /// Whoever holds a transaction must bound its queries, with [`within_timeout`].
    pub async fn begin(&self) -> Result<Transaction> {
        // Taking SQLite's lock up front lets `busy_timeout` apply, should another process hold it.
        let statement = if self.is_shared() { postgres::BEGIN } else { "BEGIN IMMEDIATE" };
        let mut db = self.shared.writer.begin(self.lane, statement).await?;
        within_timeout(self.check_tenant(&mut db, true)).await?;
        Ok(db)
    }

    /// A transaction that reads the store as it was at one moment.
    pub async fn snapshot(&self) -> Result<Transaction> {
        let mut db = self.snapshot_from(&self.shared.reader).await?;
        within_timeout(self.check_tenant(&mut db, false)).await?;
        Ok(db)
    }

    /// The same on a connection of its own, so that it waits for nothing else.
    pub async fn snapshot_for_sync(&self) -> Result<Transaction> {
        self.snapshot_from(&self.shared.sync).await
    }

    /// Reads from any thread. Dropping the future drops a read that is still waiting for its turn.
    pub async fn query<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, sqlx::Result<T>> + Send + 'static,
    {
        let store = self.clone();
        let reading = within_timeout(async move { Result::Ok(work(&mut *store.snapshot().await?).await?) });
        let reading = AbortOnDropHandle::new(self.shared.runtime.spawn(reading));
        reading.await.unwrap_or(Err(sqlx::Error::WorkerCrashed.into()))
    }

    /// Runs `work` in a transaction, and returns after its commit.
    pub async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, sqlx::Result<T>> + Send + 'static,
    {
        let ((reply, committed), store) = (oneshot::channel(), self.clone());
        let write: QueuedWrite = Box::new(move |db, existing| {
            Box::pin(async move {
                // A caller that gave up has reported a failure, which has to stay true.
                if reply.is_closed() {
                    return Ok(Box::new(|| {}) as OnCommit);
                }
                let unchecked =
                    store.tenant.as_ref().map(|tenant| tenant.serial).filter(|serial| !existing.contains(serial));
                let checked = if unchecked.is_some() { store.check_tenant(db, true).await } else { Ok(()) };
                let output = match checked {
                    Ok(()) => {
                        existing.extend(unchecked);
                        Ok(work(db).await?)
                    }
                    Err(Error::TenantGone) => Err(Error::TenantGone),
                    Err(error) => return Err(error),
                };
                Ok(Box::new(move || drop(reply.send(output))) as OnCommit)
            })
        });
        if self.shared.engine == Engine::Sqlite {
            self.shared.writes.push(self.lane, write);
            return within_timeout(async { committed.await.map_err(|_| Error::NotCommitted)? }).await;
        }
        self.shared.runtime.spawn(self.clone().commit_alone(write)).await.map_err(|_| Error::NotCommitted)??;
        committed.await.map_err(|_| Error::NotCommitted)?
    }

    /// On PostgreSQL the readers' pool is the writers' too, and the sync's connection is never idle.
    pub async fn close_idle(&self) {
        self.shared.reader.close_idle().await;
    }

    pub async fn close(&self) {
        for pool in [&self.shared.sync, &self.shared.reader, &self.shared.writer] {
            pool.close_unused_for(Duration::ZERO).await;
        }
    }

    async fn commit_alone(self, write: QueuedWrite) -> Result<()> {
        let committing = async {
            let mut db = self.shared.writer.begin(self.lane, postgres::BEGIN).await?;
            let on_commit = write(&mut db, &mut Vec::new()).await?;
            db.commit().await.map(|()| on_commit())
        };
        within_timeout(committing).await.inspect_err(|error| tracing::warn!(%error, "cannot write to the store"))
    }

    async fn snapshot_from(&self, pool: &Arc<Pool>) -> Result<Transaction> {
        pool.begin(self.lane, if self.is_shared() { postgres::BEGIN_SNAPSHOT } else { "BEGIN" }).await
    }

    /// For a write, it also keeps the organisation from being deleted until the transaction ends.
    async fn check_tenant(&self, db: &mut Connection, for_write: bool) -> Result<()> {
        let Some(tenant) = &self.tenant else { return Ok(()) };
        let exists = accounts::incarnation_exists(db, &tenant.id, tenant.created_at, for_write && self.is_shared());
        if exists.await? { Ok(()) } else { Err(Error::TenantGone) }
    }
}

pub async fn within_timeout<T, E: Into<Error>>(work: impl Future<Output = std::result::Result<T, E>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, work).await.map_err(|_| Error::TimedOut)?.map_err(Into::into)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if let Error::TenantGone = error {
            return Self::not_found("organisation");
        }
        tracing::warn!(%error, "the store failed");
        Self::store_unavailable()
    }
}

impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Self {
        Error::Sql(error).into()
    }
}

//! All SQL: one set of queries for SQLite and PostgreSQL.
//!
//! A newer replica may share the store. So every query names its columns, and a row that cannot be understood fails
//! no query but one for that row.

pub mod accounts;
pub mod app_sockets;
mod backup;
pub mod call_log;
pub mod calls;
pub mod changes;
pub mod confirmations;
mod group;
pub mod jobs;
mod open;
pub mod relay;
mod rows;
pub mod sealed;
pub mod test_sends;
pub mod tools;

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use self::group::{OnCommit, QueuedWrite};
use crate::model::refusal::Refusal;

pub use backup::backup;
pub use open::{lock, open, open_existing};
pub use sqlx::AnyConnection as Connection;
pub type Transaction = sqlx::Transaction<'static, Any>;
pub type Result<T> = std::result::Result<T, sqlx::Error>;

/// A store that takes longer than this over one piece of work counts as down.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Connections belong to the runtime that opened the store; other threads go through [`Self::query`] and [`Self::write`].
#[derive(Clone)]
pub struct Store {
    engine: Engine,
    /// On SQLite, one connection: writers queue here instead of on the file lock.
    writer: AnyPool,
    reader: AnyPool,
    runtime: Handle,
    writes: mpsc::UnboundedSender<QueuedWrite>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Store {
    /// Whether other replicas may use it too.
    pub fn is_shared(&self) -> bool {
        self.engine == Engine::Postgres
    }

    pub async fn begin(&self) -> Result<Transaction> {
        match self.engine {
            // Taking the lock up front lets `busy_timeout` apply, should another process hold it.
            Engine::Sqlite => self.writer.begin_with("BEGIN IMMEDIATE").await,
            Engine::Postgres => self.writer.begin().await,
        }
    }

    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        self.reader.acquire().await
    }

    /// Reads from any thread.
    pub async fn query<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let store = self.clone();
        let reading = within_timeout(async move { work(&mut *store.read().await?).await });
        self.runtime.spawn(reading).await.unwrap_or(Err(sqlx::Error::WorkerCrashed))
    }

    /// Runs `work` in a transaction, and returns after its commit.
    pub async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let (reply, committed) = oneshot::channel();
        let write: QueuedWrite = Box::new(move |db| {
            Box::pin(async move {
                // A caller that gave up has reported a failure, which has to stay true.
                let output = if reply.is_closed() { None } else { Some(work(db).await?) };
                Ok(Box::new(move || drop(output.map(|output| reply.send(output)))) as OnCommit)
            })
        });
        match self.engine {
            Engine::Sqlite => drop(self.writes.send(write)),
            Engine::Postgres => drop(self.runtime.spawn(group::commit(self.clone(), vec![write]))),
        }
        let failed = |_| sqlx::Error::Io(std::io::Error::other("the write was not committed"));
        within_timeout(async { committed.await.map_err(failed) }).await
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }
}

pub async fn within_timeout<T, E: From<sqlx::Error>>(
    work: impl Future<Output = std::result::Result<T, E>>,
) -> std::result::Result<T, E> {
    let timed_out = |_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()).into());
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(timed_out)
}

impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Self {
        tracing::warn!(%error, "the store failed");
        Self::store_unavailable()
    }
}

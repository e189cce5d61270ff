//! All SQL: one set of queries for SQLite and PostgreSQL.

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

use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, Row};
use tokio::runtime::Handle;

use crate::base::json;
use crate::model::refusal::Refusal;

pub use backup::backup;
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
    writes: tokio::sync::mpsc::UnboundedSender<group::Write>,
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
        F: for<'a> FnOnce(&'a mut Connection) -> futures_util::future::BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let store = self.clone();
        let reading = within_timeout(async move { work(&mut *store.read().await?).await });
        self.runtime.spawn(reading).await.unwrap_or(Err(sqlx::Error::WorkerCrashed))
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

fn json_column<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    let text: String = row.try_get(column)?;
    json::decode_own(text.as_bytes()).map_err(|error| sqlx::Error::Decode(error.into()))
}

fn named_column<T>(row: &AnyRow, column: &str, from_name: fn(&str) -> Option<T>) -> Result<T> {
    let name: String = row.try_get(column)?;
    from_name(&name).ok_or_else(|| sqlx::Error::Decode(format!("{column} is {name}").into()))
}

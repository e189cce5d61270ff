//! Connections to the store, shared fairly, each lent for one transaction.
//!
//! sqlx's own pool serves in order of arrival, and waits for ever on a connection that has gone silent, as the open
//! ones do in a failover. A proxy in between may still acknowledge TCP, so only an answer shows that one is alive.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::any::AnyConnectOptions;
use sqlx::{Connection as _, raw_sql};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};

use super::{Connection, Engine, Error, Result, TIMEOUT, within_timeout};
use crate::base::fair::{FairQueue, LaneId, Turn};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// `BEGIN` and `ROLLBACK` wait for no lock on PostgreSQL, so a connection that takes longer over them is given up.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
pub const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub struct Pool {
    engine: Engine,
    options: AnyConnectOptions,
    turns: Arc<FairQueue>,
    /// The last to be returned is lent first, so that the others grow idle enough to be closed.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

/// Dropping it rolls it back.
pub struct Transaction(Option<Loan>);

struct Loan {
    connection: Connection,
    pool: Arc<Pool>,
    _turn: Turn,
}

impl Pool {
    pub fn new(engine: Engine, options: &AnyConnectOptions, size: usize) -> Arc<Self> {
        let turns = FairQueue::new(size, usize::from(size > 1));
        Arc::new(Self { engine, options: options.clone(), turns, idle: Mutex::default() })
    }

    pub async fn begin(self: &Arc<Self>, lane: LaneId, statement: &'static str) -> Result<Transaction> {
        let _turn = timeout(ACQUIRE_TIMEOUT, self.turns.turn(lane)).await.map_err(|_| Error::Busy)?;
        let connection = match self.begin_on_idle(statement).await? {
            Some(connection) => connection,
            None => within_timeout(self.begin_on_new(statement)).await?,
        };
        Ok(Transaction(Some(Loan { connection, pool: Arc::clone(self), _turn })))
    }

    pub async fn close_idle(&self) {
        self.close_unused_for(IDLE_TIMEOUT).await;
    }

    pub async fn close_unused_for(&self, time: Duration) {
        let unused: Vec<_> = self.idle.lock().extract_if(.., |(_, since)| since.elapsed() >= time).collect();
        for (connection, _) in unused {
            let _ = timeout(PROBE_TIMEOUT, connection.close()).await;
        }
    }

    /// `None` if there is no idle connection that answers.
    async fn begin_on_idle(&self, statement: &'static str) -> Result<Option<Connection>> {
        let Some((mut connection, _)) = self.idle.lock().pop() else { return Ok(None) };
        match (self.engine, self.probe(&mut connection, statement).await) {
            (_, Ok(())) => Ok(Some(connection)),
            (Engine::Postgres, Err(_)) => Ok(None),
            // The file is locked, which a new connection would not change.
            (Engine::Sqlite, Err(error)) => Err(error),
        }
    }

    async fn begin_on_new(&self, statement: &'static str) -> Result<Connection> {
        let mut connection = Connection::connect_with(&self.options).await?;
        if self.engine == Engine::Sqlite {
            raw_sql(SQLITE_SETTINGS).execute(&mut connection).await?;
        }
        raw_sql(statement).execute(&mut connection).await?;
        Ok(connection)
    }

    /// If this connection fails, the idle ones are dropped too, since whatever ended it has most likely ended them.
    async fn probe(&self, connection: &mut Connection, statement: &'static str) -> Result<()> {
        let limit = if self.engine == Engine::Postgres { PROBE_TIMEOUT } else { TIMEOUT };
        let answer = timeout(limit, raw_sql(statement).execute(connection)).await.map_err(|_| Error::TimedOut);
        answer.and_then(|answer| Ok(answer.map(drop)?)).inspect_err(|_| self.idle.lock().clear())
    }
}

impl Transaction {
    pub async fn commit(mut self) -> Result<()> {
        within_timeout(raw_sql("COMMIT").execute(&mut *self)).await?;
        self.0.take().into_iter().for_each(Loan::give_back);
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let (Some(mut loan), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                if loan.pool.probe(&mut loan.connection, "ROLLBACK").await.is_ok() {
                    loan.give_back();
                }
            });
        }
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0.as_ref().expect("it is taken only at the end").connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0.as_mut().expect("it is taken only at the end").connection
    }
}

impl Loan {
    fn give_back(self) {
        self.pool.idle.lock().push((self.connection, Instant::now()));
    }
}

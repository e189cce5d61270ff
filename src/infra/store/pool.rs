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
/// After a failover the old server may go on answering, with old data. Only a new connection finds the new one.
const MAX_POSTGRES_AGE: Duration = Duration::from_secs(15);
pub const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub struct Pool {
    engine: Engine,
    options: AnyConnectOptions,
    turns: Arc<FairQueue>,
    /// The last to be returned is lent first, so that the others grow idle enough to be closed.
    idle: Mutex<Vec<(Open, Instant)>>,
}

/// Dropping it rolls it back.
pub struct Transaction(Option<Loan>);

struct Open {
    connection: Connection,
    since: Instant,
}

struct Loan {
    open: Open,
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
        let pool = Arc::clone(self);
        // In a task of its own, since a caller that left midway would cost the connection, and could do so at will.
        let beginning = tokio::spawn(async move {
            let open = match pool.begin_on_idle(statement).await? {
                Some(open) => open,
                None => within_timeout(pool.begin_on_new(statement)).await?,
            };
            Ok(Transaction(Some(Loan { open, pool, _turn })))
        });
        beginning.await.unwrap_or(Err(sqlx::Error::WorkerCrashed.into()))
    }

    pub async fn close_idle(&self) {
        self.close_unused_for(IDLE_TIMEOUT).await;
    }

    pub async fn close_unused_for(&self, time: Duration) {
        let unused: Vec<_> = self.idle.lock().extract_if(.., |(_, since)| since.elapsed() >= time).collect();
        for (open, _) in unused {
            open.close().await;
        }
    }

    /// `None` if there is no idle connection that answers.
    async fn begin_on_idle(&self, statement: &'static str) -> Result<Option<Open>> {
        let Some((mut open, _)) = self.idle.lock().pop() else { return Ok(None) };
        if self.engine == Engine::Postgres && open.since.elapsed() > MAX_POSTGRES_AGE {
            open.close().await;
            return Ok(None);
        }
        match (self.engine, self.probe(&mut open.connection, statement).await) {
            (_, Ok(())) => Ok(Some(open)),
            (Engine::Postgres, Err(_)) => Ok(None),
            // The file is locked, which a new connection would not change.
            (Engine::Sqlite, Err(error)) => Err(error),
        }
    }

    async fn begin_on_new(&self, statement: &'static str) -> Result<Open> {
        let mut connection = Connection::connect_with(&self.options).await?;
        if self.engine == Engine::Sqlite {
            raw_sql(SQLITE_SETTINGS).execute(&mut connection).await?;
        }
        raw_sql(statement).execute(&mut connection).await?;
        Ok(Open { connection, since: Instant::now() })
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
                if loan.pool.probe(&mut loan.open.connection, "ROLLBACK").await.is_ok() {
                    loan.give_back();
                }
            });
        }
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0.as_ref().expect("it is taken only at the end").open.connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0.as_mut().expect("it is taken only at the end").open.connection
    }
}

impl Open {
    async fn close(self) {
        let _ = timeout(PROBE_TIMEOUT, self.connection.close()).await;
    }
}

impl Loan {
    fn give_back(self) {
        self.pool.idle.lock().push((self.open, Instant::now()));
    }
}

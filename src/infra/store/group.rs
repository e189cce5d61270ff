//! Small durable writes on SQLite. It has one writer and syncs once per commit, so the writes that wait together share
//! a commit. PostgreSQL groups its commits by itself.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Connection, Result, Store, within_timeout};
use crate::base::fair::{LaneId, Lanes};

/// A group takes no more writes after this, so that large ones cannot make everyone's commit slow.
const GROUP_TIME: Duration = Duration::from_millis(8);

/// Writes, and returns what to do once that is committed. The list has the tenants that this transaction has already
/// found to exist, since asking for each write would cost a fifth of the throughput.
pub type QueuedWrite =
    Box<dyn for<'a> FnOnce(&'a mut Connection, &'a mut Vec<LaneId>) -> BoxFuture<'a, Result<OnCommit>> + Send>;
pub type OnCommit = Box<dyn FnOnce() + Send>;

/// It is bounded by the requests and jobs in flight, each of which waits for its write.
#[derive(Default)]
pub struct WriteQueue {
    waiting: Mutex<Lanes<QueuedWrite>>,
    arrived: Notify,
}

impl WriteQueue {
    pub fn push(&self, lane: LaneId, write: QueuedWrite) {
        self.waiting.lock().push(lane, write, |_| false);
        self.arrived.notify_one();
    }

    pub async fn commit_forever(&self, store: &Store) {
        loop {
            self.arrived.notified().await;
            while !self.waiting.lock().is_empty() {
                if let Err(error) = self.commit_group(store).await {
                    tracing::warn!(%error, "cannot write to the store");
                }
            }
        }
    }

    async fn commit_group(&self, store: &Store) -> Result<()> {
        // If no transaction can begin, all the writes that are waiting have failed.
        let mut db = store.begin().await.inspect_err(|_| drop(std::mem::take(&mut *self.waiting.lock())))?;
        let (began, mut on_commit, mut existing) = (Instant::now(), Vec::new(), Vec::new());
        while began.elapsed() < GROUP_TIME || on_commit.is_empty() {
            let Some((lane, write)) = self.waiting.lock().start(|_| true) else { break };
            let started = Instant::now();
            let written = within_timeout(write(&mut db, &mut existing)).await;
            self.waiting.lock().finish(lane, started.elapsed());
            on_commit.push(written?);
        }
        db.commit().await?;
        on_commit.into_iter().for_each(|reply| reply());
        Ok(())
    }
}

//! Small durable writes from any thread. SQLite has one writer and syncs once per commit, so there
//! the writes that wait together share a commit. PostgreSQL groups its commits by itself.

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::{Connection, Engine, Result, Store, within_timeout};

const MAX_GROUP: usize = 256;

/// Writes, and returns what to do once that is committed.
pub(super) type Write = Box<dyn for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, Result<OnCommit>> + Send>;
type OnCommit = Box<dyn FnOnce() + Send>;

impl Store {
    /// Runs `work` in a transaction, and returns after its commit.
    pub async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let (reply, committed) = oneshot::channel();
        let write: Write = Box::new(move |db| {
            Box::pin(async move {
                // A caller that gave up has reported a failure, which has to stay true.
                let output = if reply.is_closed() { None } else { Some(work(db).await?) };
                Ok(Box::new(move || drop(output.map(|output| reply.send(output)))) as OnCommit)
            })
        });
        match self.engine {
            Engine::Sqlite => drop(self.writes.send(write)),
            Engine::Postgres => drop(self.runtime.spawn(self.clone().commit(vec![write]))),
        }
        let failed = |_| sqlx::Error::Io(std::io::Error::other("the write was not committed"));
        within_timeout(async { committed.await.map_err(failed) }).await
    }

    /// The queue is bounded by the requests and jobs in flight, each of which waits for its write.
    pub(super) async fn commit_in_groups(self, mut writes: mpsc::UnboundedReceiver<Write>) {
        let mut group = Vec::new();
        while writes.recv_many(&mut group, MAX_GROUP).await > 0 {
            self.clone().commit(std::mem::take(&mut group)).await;
        }
    }

    async fn commit(self, group: Vec<Write>) {
        let committing = async {
            let mut db = self.begin().await?;
            let mut on_commit = Vec::with_capacity(group.len());
            for write in group {
                on_commit.push(write(&mut db).await?);
            }
            db.commit().await?;
            Result::Ok(on_commit)
        };
        match within_timeout(committing).await {
            Ok(on_commit) => on_commit.into_iter().for_each(|reply| reply()),
            Err(error) => tracing::warn!(%error, "cannot write to the store"),
        }
    }
}

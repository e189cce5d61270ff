//! Small durable writes from any thread. SQLite has one writer and syncs once per commit, so there
//! the writes that wait together share a commit. PostgreSQL groups its commits by itself.

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::{Connection, Result, Store, within_timeout};

const MAX_GROUP: usize = 256;

/// Writes, and returns what to do once that is committed.
pub(super) type QueuedWrite = Box<dyn for<'a> FnOnce(&'a mut Connection) -> BoxFuture<'a, Result<OnCommit>> + Send>;
pub(super) type OnCommit = Box<dyn FnOnce() + Send>;

/// The queue is bounded by the requests and jobs in flight, each of which waits for its write.
pub(super) async fn commit_in_groups(store: Store, mut writes: mpsc::UnboundedReceiver<QueuedWrite>) {
    let mut group = Vec::new();
    while writes.recv_many(&mut group, MAX_GROUP).await > 0 {
        commit(store.clone(), std::mem::take(&mut group)).await;
    }
}

pub(super) async fn commit(store: Store, group: Vec<QueuedWrite>) {
    let committing = async {
        let mut db = store.begin().await?;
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

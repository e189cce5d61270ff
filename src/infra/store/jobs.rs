//! The queue of background jobs. Locks are taken on a job's row first, then on its backlog's.

use sqlx::{AssertSqlSafe, Result, query, query_as, query_scalar};

use super::Connection;
use super::calls::{self, Insertion, call_columns, call_from};
use crate::base::clock::{self, Millis};
use crate::model::call::stored::StoredCall;

/// The difference between two replicas' clocks that is not worth correcting.
pub const CLOCK_SKEW: Millis = 2000;
/// A lease takes no more jobs once their requests come to this. SQLite writes each row anew, and other writes wait.
const LEASE_BYTES: usize = 2 << 20;

/// An organisation with jobs that have not ended: its id, how many, and when the first is due.
pub type Backlog = (String, i64, Option<Millis>);

/// `None` if the organisation already has `limit` jobs.
pub async fn enqueue(db: &mut Connection, job: &StoredCall, limit: i64) -> Result<Option<Insertion>> {
    let insertion = calls::insert(db, job).await?;
    if matches!(insertion, Insertion::Done) && !grow_backlog(db, &job.org_id, limit).await? {
        calls::release(db, &job.id).await?;
        return Ok(None);
    }
    Ok(Some(insertion))
}

pub async fn backlogs(db: &mut Connection) -> Result<Vec<Backlog>> {
    let select = "SELECT org_id, jobs,
                         (SELECT due_at FROM calls WHERE calls.org_id = backlogs.org_id AND due_at IS NOT NULL
                          AND kind = 'job' AND state IN ('queued', 'running') ORDER BY due_at LIMIT 1)
                  FROM backlogs WHERE jobs > 0";
    query_as(select).fetch_all(db).await
}

/// What one organisation may lease.
pub struct Wanted {
    pub count: i64,
    pub grace: Millis,
    /// Whether to take over jobs whose lease has run out. Those have lost their process, and so may have been sent.
    pub orphans: bool,
}

/// Takes due jobs, each for its timeout and the grace. A row of a kind or state that only a newer release knows is
/// left to it.
pub async fn lease(db: &mut Connection, org_id: &str, now: Millis, wanted: Wanted) -> Result<Vec<StoredCall>> {
    let skip_locked = if db.backend_name() == "PostgreSQL" { "FOR UPDATE SKIP LOCKED" } else { "" };
    let update = format!(
        "WITH due AS MATERIALIZED (
             SELECT id, due_at, COALESCE(octet_length(sealed_request), 0) AS bytes FROM calls
             WHERE org_id = $1 AND due_at <= $2 AND kind = 'job' AND state IN ('queued', $5)
             ORDER BY due_at LIMIT $3 {skip_locked}),
         sized AS (SELECT id, SUM(bytes) OVER (ORDER BY due_at, id) - bytes AS bytes_before FROM due)
         UPDATE calls SET sent = CASE WHEN state = 'running' THEN 1 ELSE sent END, state = 'running',
                          in_doubt = CASE WHEN state = 'running' THEN 1 ELSE in_doubt END,
                          lease = lease + 1, due_at = $2 + timeout_ms + $4
         WHERE id IN (SELECT id FROM sized WHERE bytes_before < {LEASE_BYTES}) RETURNING {}, sealed_request",
        call_columns!()
    );
    let update = query(AssertSqlSafe(update)).bind(org_id).bind(now).bind(wanted.count).bind(wanted.grace);
    let update = update.bind(if wanted.orphans { "running" } else { "queued" });
    Ok(update.try_map(call_from).fetch_all(db).await?.into_iter().flatten().collect())
}

/// Moves the jobs that lost their process to the head of their queue, however long that is.
pub async fn promote_orphans(db: &mut Connection) -> Result<()> {
    let update = "UPDATE calls SET due_at = (SELECT MIN(due_at) FROM calls AS queue
                                             WHERE queue.org_id = calls.org_id AND due_at IS NOT NULL) - 1
                  WHERE state = 'running' AND due_at IS NOT NULL AND due_at <= $1";
    query(update).bind(clock::now()).execute(db).await.map(drop)
}

/// Whether a job was scheduled by a clock that was further on than `$1`, with `$2` as the grace of a lease.
macro_rules! is_from_the_future {
    () => {
        "due_at > $1 AND kind = 'job' AND (state = 'queued' AND (lease = 0 OR changed_at > $1)
                                        OR state = 'running' AND due_at > $1 + timeout_ms + $2)"
    };
}

/// Each organisation with jobs, and whether its first one would wait too long because the clock went back.
pub async fn first_jobs_from_the_future(db: &mut Connection, grace: Millis) -> Result<Vec<(String, bool)>> {
    let select = concat!(
        "SELECT org_id, (SELECT CASE WHEN ",
        is_from_the_future!(),
        " THEN due_at END FROM calls WHERE calls.org_id = backlogs.org_id AND due_at IS NOT NULL ORDER BY due_at LIMIT 1)
         FROM backlogs WHERE jobs > 0"
    );
    let rows: Vec<(String, Option<Millis>)> =
        query_as(select).bind(clock::now() + CLOCK_SKEW).bind(grace).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(org_id, due_at)| (org_id, due_at.is_some())).collect())
}

/// Some of an organisation's jobs that would wait too long because the clock went back.
pub async fn from_the_future(db: &mut Connection, org_id: &str, grace: Millis) -> Result<Vec<String>> {
    let select = concat!("SELECT id FROM calls WHERE org_id = $3 AND ", is_from_the_future!(), " LIMIT 50");
    query_scalar(select).bind(clock::now() + CLOCK_SKEW).bind(grace).bind(org_id).fetch_all(db).await
}

/// Starts the pause or the lease of one of those jobs again from now.
pub async fn reschedule(db: &mut Connection, id: &str, grace: Millis) -> Result<()> {
    let update = concat!(
        "UPDATE calls SET changed_at = $4, due_at = $4 + CASE WHEN state = 'running' THEN timeout_ms + $2
                                                             WHEN lease = 0 THEN 0 ELSE due_at - changed_at END
         WHERE id = $3 AND ",
        is_from_the_future!()
    );
    let now = clock::now();
    query(update).bind(now + CLOCK_SKEW).bind(grace).bind(id).bind(now).execute(db).await.map(drop)
}

pub async fn settle(db: &mut Connection, job: &StoredCall) -> Result<()> {
    if calls::settle(db, job).await? && job.due_at.is_none() {
        shrink_backlog(db, &job.org_id).await?;
    }
    Ok(())
}

/// Ends a job that is waiting. Its `cancelled` flag stands for its result.
pub async fn end_if_queued(db: &mut Connection, org_id: &str, id: &str, expires_at: Millis) -> Result<()> {
    let update = "UPDATE calls SET state = 'done', due_at = NULL, changed_at = $2, expires_at = $3 WHERE id = $1 AND state = 'queued'";
    if query(update).bind(id).bind(clock::now()).bind(expires_at).execute(&mut *db).await?.rows_affected() > 0 {
        shrink_backlog(db, org_id).await?;
    }
    Ok(())
}

/// Deletes a call of any kind, and keeps its organisation's backlog right.
pub async fn delete(db: &mut Connection, id: &str) -> Result<()> {
    let delete = query_as::<_, (String, Option<Millis>)>("DELETE FROM calls WHERE id = $1 RETURNING org_id, due_at");
    match delete.bind(id).fetch_all(&mut *db).await?.pop() {
        Some((org_id, Some(_))) => shrink_backlog(db, &org_id).await,
        _ => Ok(()),
    }
}

/// Queues a dead job with a fresh schedule. False if the organisation already has `limit` jobs.
pub async fn revive(db: &mut Connection, job: &StoredCall, limit: i64) -> Result<bool> {
    let lock = query("UPDATE calls SET state = state WHERE id = $1 AND state = 'dead' AND lease = $2");
    // Someone else revived it first.
    if lock.bind(&job.id).bind(job.lease).execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(true);
    }
    if !grow_backlog(db, &job.org_id, limit).await? {
        return Ok(false);
    }
    let update = "UPDATE calls SET state = 'queued', changed_at = $2, due_at = $2, expires_at = NULL, retries = 0,
                                   cancelled = 0, sealed_result = NULL, timeout_ms = $3 WHERE id = $1";
    query(update).bind(&job.id).bind(clock::now()).bind(job.timeout_ms).execute(db).await.map(|_| true)
}

/// Newest first, from before the given time and id, and without their requests.
pub async fn dead(db: &mut Connection, org_id: &str, before: (Millis, &str), limit: i64) -> Result<Vec<StoredCall>> {
    let select = query(concat!(
        "SELECT ",
        call_columns!(),
        ", '' AS sealed_request FROM calls
         WHERE state = 'dead' AND kind = 'job' AND org_id = $1 AND (changed_at, id) < ($2, $3) AND expires_at > $4
         ORDER BY changed_at DESC, id DESC LIMIT $5"
    ));
    let select = select.bind(org_id).bind(before.0).bind(before.1).bind(clock::now()).bind(limit);
    Ok(select.try_map(call_from).fetch_all(db).await?.into_iter().flatten().collect())
}

async fn grow_backlog(db: &mut Connection, org_id: &str, limit: i64) -> Result<bool> {
    let upsert = "INSERT INTO backlogs (org_id, jobs) VALUES ($1, 1)
                  ON CONFLICT (org_id) DO UPDATE SET jobs = backlogs.jobs + 1 WHERE backlogs.jobs < $2";
    Ok(query(upsert).bind(org_id).bind(limit).execute(db).await?.rows_affected() > 0)
}

async fn shrink_backlog(db: &mut Connection, org_id: &str) -> Result<()> {
    query("UPDATE backlogs SET jobs = jobs - 1 WHERE org_id = $1").bind(org_id).execute(db).await.map(drop)
}

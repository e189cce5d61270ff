//! The calls that count against tenants' rate limits: sliding windows that hold over restarts and replicas.

use sqlx::{Result, query, query_scalar};

use super::Connection;
use crate::base::clock::{self, Millis};

/// One limit, for one session or end user if it counts by those.
#[derive(Clone)]
pub struct Bucket {
    pub id: String,
    pub calls: i64,
    pub window: Millis,
}

pub enum Count {
    Counted,
    /// Of the buckets that are full, this one has room last, after so long.
    Full(usize, Millis),
    /// The organisation has as many rows as it may.
    NoRoom,
}

/// Counts the attempt in all of its buckets, or in none.
pub async fn count(
    db: &mut Connection,
    org_id: &str,
    buckets: &[Bucket],
    attempt: i64,
    max_rows: i64,
) -> Result<Count> {
    let mut rows = add_to_total(db, org_id, 0).await?;
    let now = now(db).await?;
    if let Some((index, wait)) = longest_wait_at(db, buckets, now).await? {
        return Ok(Count::Full(index, wait));
    }
    let wanted = buckets.len() as i64;
    if rows + wanted > max_rows {
        rows -= expire_some(db, org_id).await?;
    }
    if rows + wanted > max_rows {
        return Ok(Count::NoRoom);
    }
    for bucket in buckets {
        let insert = "INSERT INTO counted_calls (org_id, bucket, place, attempt, expires_at)
                      SELECT $1, $2, COALESCE(MAX(place), 0) + 1, $3, $4 FROM counted_calls WHERE bucket = $2";
        query(insert).bind(org_id).bind(&bucket.id).bind(attempt).bind(now + bucket.window).execute(&mut *db).await?;
    }
    add_to_total(db, org_id, wanted).await.map(|_| Count::Counted)
}

/// Of the buckets that are full, the one that has room last, and how long that takes.
pub async fn longest_wait(db: &mut Connection, buckets: &[Bucket]) -> Result<Option<(usize, Millis)>> {
    let now = now(db).await?;
    longest_wait_at(db, buckets, now).await
}

/// For an attempt that sent nothing. It does no harm if the attempt was never counted.
pub async fn take_back(db: &mut Connection, org_id: &str, buckets: &[Bucket], attempt: i64) -> Result<()> {
    add_to_total(db, org_id, 0).await?;
    let mut deleted = 0;
    for bucket in buckets {
        let delete = query_scalar("DELETE FROM counted_calls WHERE bucket = $1 AND attempt = $2 RETURNING place");
        let place: Option<i64> = delete.bind(&bucket.id).bind(attempt).fetch_all(&mut *db).await?.pop();
        let Some(place) = place else { continue };
        // Only the calls that were counted while this attempt ran come after it.
        let close_gap = query("UPDATE counted_calls SET place = place - 1 WHERE bucket = $1 AND place > $2");
        close_gap.bind(&bucket.id).bind(place).execute(&mut *db).await?;
        deleted += 1;
    }
    add_to_total(db, org_id, -deleted).await.map(drop)
}

pub async fn orgs_with_expired(db: &mut Connection) -> Result<Vec<String>> {
    let select = "SELECT org_id FROM counted_totals WHERE calls > 0 AND EXISTS (
                      SELECT 1 FROM counted_calls WHERE counted_calls.org_id = counted_totals.org_id AND expires_at <= $1)";
    query_scalar(select).bind(now(db).await?).fetch_all(db).await
}

/// Gives how many it deleted. One statement for all could hold up every other write.
pub async fn expire_some(db: &mut Connection, org_id: &str) -> Result<i64> {
    add_to_total(db, org_id, 0).await?;
    let delete = "DELETE FROM counted_calls WHERE (bucket, attempt) IN (
                      SELECT bucket, attempt FROM counted_calls WHERE org_id = $1 AND expires_at <= $2 LIMIT 500)";
    let deleted = query(delete).bind(org_id).bind(now(db).await?).execute(&mut *db).await?.rows_affected() as i64;
    add_to_total(db, org_id, -deleted).await.map(|_| deleted)
}

async fn longest_wait_at(db: &mut Connection, buckets: &[Bucket], now: Millis) -> Result<Option<(usize, Millis)>> {
    let mut waits = Vec::new();
    for (index, bucket) in buckets.iter().enumerate() {
        let select = "SELECT expires_at FROM counted_calls WHERE bucket = $1 AND expires_at > $3
                      AND place = (SELECT MAX(place) FROM counted_calls WHERE bucket = $1) + 1 - $2";
        let select = query_scalar::<_, Millis>(select).bind(&bucket.id).bind(bucket.calls).bind(now);
        waits.extend(select.fetch_all(&mut *db).await?.pop().map(|expires_at| (index, expires_at - now)));
    }
    Ok(waits.into_iter().max_by_key(|(_, wait)| *wait))
}

/// Gives the new total, and holds its row until the transaction ends.
async fn add_to_total(db: &mut Connection, org_id: &str, change: i64) -> Result<i64> {
    let upsert = "INSERT INTO counted_totals (org_id, calls) VALUES ($1, $2)
                  ON CONFLICT (org_id) DO UPDATE SET calls = counted_totals.calls + $2 RETURNING calls";
    Ok(query_scalar(upsert).bind(org_id).bind(change).fetch_all(db).await?.pop().unwrap_or_default())
}

/// Replicas go by PostgreSQL's clock, so that one whose own clock is ahead cannot empty a window early.
async fn now(db: &mut Connection) -> Result<Millis> {
    match db.backend_name() {
        "PostgreSQL" => {
            query_scalar("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint").fetch_one(db).await
        }
        _ => Ok(clock::now()),
    }
}

//! Deletes the bulk of an organisation's rows in small writes. One cascade would hold up every other write meanwhile.

use sqlx::{query, query_scalar};

use super::{Result, Store, jobs};

/// Each takes the organisation's id.
const BATCHES: [&str; 5] = [
    "DELETE FROM agent_tools WHERE org_id = $1 AND agent_id IN (
         SELECT agent_id FROM agent_tools WHERE org_id = $1 ORDER BY agent_id LIMIT 1000)",
    "DELETE FROM call_log WHERE tool_id IN (
         SELECT id FROM tools WHERE org_id = $1 AND EXISTS (SELECT 1 FROM call_log WHERE tool_id = tools.id) LIMIT 10)",
    "DELETE FROM call_outcomes WHERE tool_id IN (
         SELECT id FROM tools WHERE org_id = $1 AND EXISTS (SELECT 1 FROM call_outcomes WHERE tool_id = tools.id) LIMIT 10)",
    "DELETE FROM tool_stats WHERE tool_id IN (
         SELECT id FROM tools WHERE org_id = $1 AND EXISTS (SELECT 1 FROM tool_stats WHERE tool_id = tools.id) LIMIT 10)",
    "DELETE FROM counted_calls WHERE (bucket, attempt) IN (
         SELECT bucket, attempt FROM counted_calls WHERE org_id = $1 LIMIT 1000)",
];

/// `store` is that organisation's handle.
pub async fn org_rows(store: &Store, org_id: &str) -> Result<()> {
    delete_calls(store, org_id).await?;
    for batch in BATCHES {
        while execute(store, batch, org_id.to_owned()).await? > 0 {}
    }
    Ok(())
}

/// No index lists all of one organisation's calls, so reads that hold no lock look for them.
async fn delete_calls(store: &Store, org_id: &str) -> Result<()> {
    let mut after = String::new();
    loop {
        let select = query_scalar("SELECT id FROM calls WHERE id > $1 AND org_id = $2 ORDER BY id LIMIT 200");
        let select = select.bind(after).bind(org_id.to_owned());
        let ids: Vec<String> = store.query(move |db| Box::pin(select.fetch_all(db))).await?;
        let Some(last) = ids.last().cloned() else { return Ok(()) };
        // A write for each, since a row can hold a megabyte.
        for ids in ids.chunks(20) {
            let delete = |id: String| store.write(move |db| Box::pin(async move { jobs::delete(db, &id).await }));
            futures_util::future::try_join_all(ids.iter().cloned().map(delete)).await?;
        }
        after = last;
    }
}

async fn execute(store: &Store, statement: &'static str, value: String) -> Result<u64> {
    let done = store.write(move |db| Box::pin(query(statement).bind(value).execute(db))).await?;
    Ok(done.rows_affected())
}

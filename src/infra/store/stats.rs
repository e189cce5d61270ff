//! The hourly tallies of each tool's calls, and of each organisation's.

use std::collections::HashMap;

use sqlx::{Result, Row, query, query_as, query_scalar};

use super::{Connection, rows};
use crate::base::clock::Millis;
use crate::base::json;
use crate::model::tally::Tally;

/// Adds to one hour of an organisation and of its tools. A tool that is gone counts only for the organisation.
pub async fn add(db: &mut Connection, org_id: &str, hour: Millis, by_tool: &[(String, Tally)]) -> Result<()> {
    let lock = "INSERT INTO org_stats (org_id, hour, tally) VALUES ($1, $2, $3)
                ON CONFLICT (org_id, hour) DO UPDATE SET hour = $2 RETURNING tally";
    let lock = query_scalar(lock).bind(org_id).bind(hour).bind(json::to_string(&Tally::default()));
    let stored: Option<String> = lock.fetch_all(&mut *db).await?.pop();
    if let Some(mut total) = stored.as_deref().and_then(readable) {
        by_tool.iter().for_each(|(_, tally)| total.add(tally));
        let update = query("UPDATE org_stats SET tally = $3 WHERE org_id = $1 AND hour = $2");
        update.bind(org_id).bind(hour).bind(json::to_string(&total)).execute(&mut *db).await?;
    }
    for chunk in by_tool.chunks(rows::CHUNK) {
        add_to_tools(db, hour, chunk).await?;
    }
    Ok(())
}

async fn add_to_tools(db: &mut Connection, hour: Millis, by_tool: &[(String, Tally)]) -> Result<()> {
    let select = "SELECT id, tally FROM tools LEFT JOIN tool_stats ON tool_id = id AND hour = $1
                  WHERE id IN (VALUES {rows})";
    let select = rows::query(select, 1, by_tool.len(), 1).bind(hour);
    let select = by_tool.iter().fold(select, |select, (tool_id, _)| select.bind(tool_id));
    let stored = select.try_map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).fetch_all(&mut *db).await?;
    let stored: HashMap<String, Option<String>> = stored.into_iter().collect();
    let summed = by_tool.iter().filter_map(|(tool_id, new)| {
        let mut sum = stored.get(tool_id)?.as_deref().map_or_else(|| Some(Tally::default()), readable)?;
        sum.add(new);
        Some((tool_id, json::to_string(&sum)))
    });
    let summed: Vec<_> = summed.collect();
    if summed.is_empty() {
        return Ok(());
    }
    let upsert = "INSERT INTO tool_stats (tool_id, hour, tally) VALUES {rows}
                  ON CONFLICT (tool_id, hour) DO UPDATE SET tally = excluded.tally";
    let upsert = rows::query(upsert, 0, summed.len(), 3);
    let upsert = summed.into_iter().fold(upsert, |upsert, (tool_id, sum)| upsert.bind(tool_id).bind(hour).bind(sum));
    upsert.execute(db).await.map(drop)
}

/// Oldest first. Without a tool, those of the whole organisation.
pub async fn since(
    db: &mut Connection,
    org_id: &str,
    tool_id: Option<&str>,
    first_hour: Millis,
) -> Result<Vec<(Millis, Tally)>> {
    let select = match tool_id {
        Some(_) => "SELECT hour, tally FROM tool_stats WHERE tool_id = $1 AND hour >= $2 ORDER BY hour",
        None => "SELECT hour, tally FROM org_stats WHERE org_id = $1 AND hour >= $2 ORDER BY hour",
    };
    let select = query_as(select).bind(tool_id.unwrap_or(org_id)).bind(first_hour);
    let rows: Vec<(Millis, String)> = select.fetch_all(db).await?;
    Ok(rows.into_iter().filter_map(|(hour, tally)| Some((hour, readable(&tally)?))).collect())
}

/// False once there are none left.
pub async fn expire_some(db: &mut Connection, first_hour: Millis) -> Result<bool> {
    let mut deleted = 0;
    for delete in [
        "DELETE FROM tool_stats WHERE (tool_id, hour) IN (SELECT tool_id, hour FROM tool_stats WHERE hour < $1 LIMIT 500)",
        "DELETE FROM org_stats WHERE (org_id, hour) IN (SELECT org_id, hour FROM org_stats WHERE hour < $1 LIMIT 500)",
    ] {
        deleted += query(delete).bind(first_hour).execute(&mut *db).await?.rows_affected();
    }
    Ok(deleted > 0)
}

/// A tally that a newer release wrote in another form is neither shown nor rewritten.
fn readable(stored: &str) -> Option<Tally> {
    serde_json::from_str(stored).ok()
}

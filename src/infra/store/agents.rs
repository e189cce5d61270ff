//! Which tools each agent has.

use sqlx::{Result, query, query_as, query_scalar};

use super::{Connection, rows};

/// An organisation's id, an agent's, and its tools' ids in order, joined by commas.
pub type AgentRow = (String, String, String);

pub async fn set_tools(db: &mut Connection, org_id: &str, agent_id: &str, tool_ids: &[String]) -> Result<()> {
    let delete = query("DELETE FROM agent_tools WHERE org_id = $1 AND agent_id = $2");
    delete.bind(org_id).bind(agent_id).execute(&mut *db).await?;
    let sql = "INSERT INTO agent_tools (org_id, agent_id, tool_id, position) VALUES {rows}";
    let positioned: Vec<_> = tool_ids.iter().zip(0_i64..).collect();
    for chunk in positioned.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 4), |insert, (tool_id, position)| {
            insert.bind(org_id).bind(agent_id).bind(*tool_id).bind(position)
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn tools(db: &mut Connection, org_id: &str, agent_id: &str) -> Result<Vec<String>> {
    let select = query_scalar("SELECT tool_id FROM agent_tools WHERE org_id = $1 AND agent_id = $2 ORDER BY position");
    select.bind(org_id).bind(agent_id).fetch_all(db).await
}

/// A page of every organisation's agents, from after this organisation and agent.
pub async fn page(db: &mut Connection, after: (&str, &str)) -> Result<Vec<AgentRow>> {
    let select = "SELECT org_id, agent_id, string_agg(tool_id, ',' ORDER BY position) FROM agent_tools
                  WHERE (org_id, agent_id) > ($1, $2)
                  GROUP BY org_id, agent_id ORDER BY org_id, agent_id LIMIT 1000";
    query_as(select).bind(after.0).bind(after.1).fetch_all(db).await
}

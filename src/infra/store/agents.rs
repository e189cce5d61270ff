//! Which tools each agent has.

use sqlx::{FromRow, Result, query_as};

use super::{Connection, rows};

/// An organisation's id, an agent's, and its tools' ids in order, joined by commas.
pub type AgentRow = (String, String, String);

/// Each agent's id comes with the ids of its tools, in order.
pub async fn set_tools(db: &mut Connection, org_id: &str, agents: &[(&str, &[String])]) -> Result<()> {
    let agent_ids: Vec<_> = agents.iter().map(|(agent_id, _)| agent_id).collect();
    let sql = "DELETE FROM agent_tools WHERE org_id = $1 AND agent_id IN (VALUES {rows})";
    for chunk in agent_ids.chunks(rows::CHUNK) {
        rows::over_ids(sql, org_id, chunk).execute(&mut *db).await?;
    }
    let mut positioned = Vec::new();
    for (agent_id, tool_ids) in agents {
        positioned.extend(tool_ids.iter().zip(0_i64..).map(|(tool_id, position)| (*agent_id, tool_id, position)));
    }
    let sql = "INSERT INTO agent_tools (org_id, agent_id, tool_id, position) VALUES {rows}";
    for chunk in positioned.chunks(rows::CHUNK) {
        let insert = chunk.iter().fold(rows::query(sql, 0, chunk.len(), 4), |insert, (agent_id, tool_id, position)| {
            insert.bind(org_id).bind(*agent_id).bind(*tool_id).bind(position)
        });
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

/// Those of at most [`rows::CHUNK`] that have a tool.
pub async fn with_ids(db: &mut Connection, org_id: &str, ids: &[&str]) -> Result<Vec<AgentRow>> {
    let select = "SELECT org_id, agent_id, string_agg(tool_id, ',' ORDER BY position) FROM agent_tools
                  WHERE org_id = $1 AND agent_id IN (VALUES {rows}) GROUP BY org_id, agent_id";
    rows::over_ids(select, org_id, ids).try_map(|row| AgentRow::from_row(&row)).fetch_all(db).await
}

/// A page of every organisation's agents, from after this organisation and agent.
pub async fn page(db: &mut Connection, after: (&str, &str)) -> Result<Vec<AgentRow>> {
    let select = "SELECT org_id, agent_id, string_agg(tool_id, ',' ORDER BY position) FROM agent_tools
                  WHERE (org_id, agent_id) > ($1, $2)
                  GROUP BY org_id, agent_id ORDER BY org_id, agent_id LIMIT 1000";
    query_as(select).bind(after.0).bind(after.1).fetch_all(db).await
}

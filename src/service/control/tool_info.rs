//! A tool as the API shows it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::cursor;
use super::per_tool::PerTool;
use crate::base::clock::{Millis, rfc3339};
use crate::model::refusal::Refusal;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{ToolRecord, UnreadableTool};
use crate::service::catalog::{Org, SharedId, ToolEntry};

/// A runtime lists an agent's tools for every conversation, so that list must not grow with the number of agents.
const AGENTS_IN_AN_AGENTS_LIST: usize = 100;

pub struct ToolQuery {
    /// Words that a tool's name or description must all hold, in any letter case.
    pub words: String,
    /// Its name or id.
    pub integration: Option<String>,
    pub only_failing: bool,
    /// A cursor and a limit. Without them, the list is one page.
    pub page: Option<(Option<String>, u32)>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolList {
    #[schema(value_type = Vec<ToolInfo>)]
    data: PerTool<ToolInfo>,
    /// Pass it as `cursor` for the next page; null on the last.
    next_cursor: Option<String>,
    /// Present only if this replica cannot read some tools, as when a newer release saved them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    unreadable: Vec<UnreadableTool>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolInfo {
    pub id: String,
    #[serde(flatten)]
    pub definition: FlatDefinition,
    /// The agents that have this tool. In one agent's list, that agent and at most 99 others.
    #[schema(value_type = Vec<String>)]
    pub agent_ids: Vec<SharedId>,
    /// Present only if `agent_ids` leaves some out: how many.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub agent_ids_omitted: Option<usize>,
    /// Rises by one with every save.
    pub version: i64,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(format = DateTime)]
    pub updated_at: String,
    /// Failed calls in the current failure window.
    pub recent_failures: u64,
    #[schema(format = DateTime)]
    pub last_failed_at: Option<String>,
    /// What the model was told of the last failure, without quoted values.
    pub last_error: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolWithSecret {
    #[serde(flatten)]
    pub tool: ToolInfo,
    /// The signing secret, shown only here. Null for a kind other than `webhook`.
    pub secret: Option<String>,
}

impl ToolList {
    pub(super) fn of_org(org: &Arc<Org>, query: &ToolQuery, failure_window: Millis) -> Result<Self, Refusal> {
        let (tools, words) = (org.tools(), query.words.to_lowercase());
        let matches = |name: &str, description: &str| {
            let description = description.to_lowercase();
            words.split_whitespace().all(|word| name.contains(word) || description.contains(word))
        };
        let mut records: Vec<_> = readable(&tools).collect();
        records.retain(|tool| matches(&tool.definition.name, &tool.definition.description));
        records.retain(|tool| !query.only_failing || tool.failures.recent(failure_window) > 0);
        if let Some(named) = &query.integration {
            let integration = org.integration(named).ok_or_else(|| Refusal::not_found("integration"))?;
            records.retain(|tool| tool.definition.integration_id() == Some(integration.id()));
        }
        let (cursor, limit) =
            query.page.as_ref().map_or((None, usize::MAX), |(at, limit)| (at.as_deref(), *limit as usize));
        let next_cursor = cursor::keep_page(&mut records, cursor, limit, |tool| (tool.created_at, &tool.id))?;
        let (org, records) = (Arc::clone(org), records.into_iter().cloned().collect());
        let data = PerTool::new(records, move |tool| ToolInfo::new(&org, tool, failure_window));
        Ok(Self { data, next_cursor, unreadable: unreadable(&tools).filter(|tool| matches(&tool.name, "")).collect() })
    }

    pub(super) fn of_agent(org: &Arc<Org>, agent_id: &str, failure_window: Millis) -> Self {
        let (tools, org, agent_id) = (org.agent_tools(agent_id), Arc::clone(org), SharedId::from(agent_id));
        let info = move |tool: &ToolRecord| {
            let mut info = ToolInfo::with_agents(&org, tool, AGENTS_IN_AN_AGENTS_LIST, failure_window);
            // The ids are in order, so this keeps them so.
            if let Some(last) = info.agent_ids.last_mut().filter(|last| **last < agent_id) {
                *last = agent_id.clone();
            }
            info
        };
        let data = PerTool::new(readable(&tools).cloned().collect(), info);
        Self { data, next_cursor: None, unreadable: unreadable(&tools).collect() }
    }
}

fn readable(tools: &[ToolEntry]) -> impl Iterator<Item = &Arc<ToolRecord>> {
    tools.iter().filter_map(|tool| Some(&tool.readable().ok()?.record))
}

fn unreadable(tools: &[ToolEntry]) -> impl Iterator<Item = UnreadableTool> {
    tools.iter().filter_map(|tool| match tool {
        ToolEntry::Readable(_) => None,
        ToolEntry::Unreadable(tool) => Some(UnreadableTool::clone(tool)),
    })
}

impl ToolInfo {
    pub fn new(org: &Org, tool: &ToolRecord, failure_window: Millis) -> Self {
        Self::with_agents(org, tool, usize::MAX, failure_window)
    }

    fn with_agents(org: &Org, tool: &ToolRecord, most_agents: usize, failure_window: Millis) -> Self {
        let (agent_ids, agents) = org.agents_with(&tool.id, most_agents);
        let mut definition = FlatDefinition::from(tool.definition.clone());
        if let Some(integration) = definition.integration.as_deref().and_then(|id| org.integration(id)) {
            definition.integration = Some(integration.name().to_owned());
        }
        Self {
            id: tool.id.clone(),
            definition,
            agent_ids_omitted: (agents > agent_ids.len()).then(|| agents - agent_ids.len()),
            agent_ids,
            version: tool.version,
            created_at: rfc3339(tool.created_at),
            updated_at: rfc3339(tool.updated_at),
            recent_failures: tool.failures.recent(failure_window),
            last_failed_at: tool.failures.last_at.map(rfc3339),
            last_error: tool.failures.last_error.clone(),
        }
    }
}

//! One organisation's tools and agents, and its share of the gateway.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::RwLock;

use super::tool::{Tool, ToolEntry};
use crate::base::budget::Budget;
use crate::infra::config::Config;
use crate::model::account::{OrgRecord, OrgSerial};
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::ID_PREFIX;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

pub struct Org {
    pub id: String,
    pub serial: OrgSerial,
    pub app_sockets: Arc<Budget>,
    pub in_flight: Arc<Budget>,
    pub jobs_running: Arc<Budget>,
    pub(super) record: RwLock<OrgRecord>,
    pub(super) library: RwLock<Library>,
}

#[derive(Default)]
pub(super) struct Library {
    by_id: HashMap<String, ToolEntry>,
    by_name: HashMap<CompactString, ToolEntry>,
    tools_of_agent: HashMap<String, Vec<String>>,
    agents_of_tool: HashMap<String, BTreeSet<String>>,
}

impl Org {
    pub(super) fn new(record: OrgRecord, config: &Config) -> Self {
        Self {
            id: record.id.clone(),
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            app_sockets: Budget::new(config.app.org_sockets),
            in_flight: Budget::new(config.limits.org_in_flight),
            jobs_running: Budget::new(config.background.org_concurrency),
            record: RwLock::new(record),
            library: RwLock::default(),
        }
    }

    pub fn record(&self) -> OrgRecord {
        self.record.read().clone()
    }

    pub fn is_suspended(&self) -> bool {
        self.record.read().suspended
    }

    pub fn check_not_suspended(&self) -> Result<(), Refusal> {
        if self.is_suspended() {
            return Err(Refusal::new(Code::AccountSuspended, format!("The organisation {} is suspended.", self.id)));
        }
        Ok(())
    }

    pub fn tool(&self, id: &str) -> Option<ToolEntry> {
        self.library.read().by_id.get(id).cloned()
    }

    /// The tool that a call names, if the agent, when there is one, has it.
    pub fn callable(&self, name_or_id: &str, agent_id: Option<&str>) -> Option<ToolEntry> {
        let library = self.library.read();
        let is_id = name_or_id.starts_with(ID_PREFIX);
        let tool = if is_id { library.by_id.get(name_or_id) } else { library.by_name.get(name_or_id) }?;
        let has_it = |agent| library.tools_of_agent.get(agent).is_some_and(|ids| ids.iter().any(|id| id == tool.id()));
        agent_id.is_none_or(has_it).then(|| tool.clone())
    }

    /// Newest first.
    pub fn tools(&self) -> Vec<ToolEntry> {
        let mut tools: Vec<_> = self.library.read().by_id.values().cloned().collect();
        let created_at = |tool: &ToolEntry| tool.record().map(|record| record.created_at);
        tools.sort_by(|a, b| (created_at(b), b.id()).cmp(&(created_at(a), a.id())));
        tools
    }

    pub fn agent_tools(&self, agent_id: &str) -> Vec<ToolEntry> {
        let library = self.library.read();
        library
            .tools_of_agent
            .get(agent_id)
            .into_iter()
            .flatten()
            .filter_map(|id| library.by_id.get(id))
            .cloned()
            .collect()
    }

    /// What a model is offered: those of the agent's tools that this replica can read.
    pub fn offered_tools(&self, agent_id: &str) -> Vec<Arc<Tool>> {
        self.agent_tools(agent_id).iter().filter_map(|tool| tool.readable().ok().cloned()).collect()
    }

    pub fn agents_with(&self, tool_id: &str) -> Vec<String> {
        self.library.read().agents_of_tool.get(tool_id).into_iter().flatten().cloned().collect()
    }
}

impl Library {
    pub fn put_tool(&mut self, tool: ToolEntry) {
        self.unlist(tool.id());
        self.by_name.insert(tool.name().into(), tool.clone());
        self.by_id.insert(tool.id().to_owned(), tool);
    }

    pub fn remove_tool(&mut self, id: &str) {
        self.unlist(id);
        for agent_id in self.agents_of_tool.remove(id).into_iter().flatten() {
            let mut rest = self.tools_of_agent.get(&agent_id).cloned().unwrap_or_default();
            rest.retain(|other| other != id);
            self.set_agent(&agent_id, rest);
        }
    }

    pub fn set_agent(&mut self, agent_id: &str, tool_ids: Vec<String>) {
        for tool_id in self.tools_of_agent.remove(agent_id).into_iter().flatten() {
            if let Some(agents) = self.agents_of_tool.get_mut(&tool_id) {
                agents.remove(agent_id);
            }
        }
        for tool_id in &tool_ids {
            self.agents_of_tool.entry(tool_id.clone()).or_default().insert(agent_id.to_owned());
        }
        if !tool_ids.is_empty() {
            self.tools_of_agent.insert(agent_id.to_owned(), tool_ids);
        }
    }

    fn unlist(&mut self, id: &str) {
        let Some(old) = self.by_id.remove(id) else { return };
        // Within one batch of changes, another tool may already have taken the name.
        let name = old.name();
        if self.by_name.get(name).is_some_and(|named| named.id() == id) {
            self.by_name.remove(name);
        }
    }
}

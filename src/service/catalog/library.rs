//! One organisation's integrations, tools and agents, indexed both ways.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use compact_str::CompactString;
use foldhash::HashMap;

use super::integration::Integration;
use super::tool::{Tool, ToolEntry};
use crate::dispatch::webhook::Withheld;
use crate::model::tool::ID_PREFIX;

/// Each id is held once, however many agents have the tool or tools the agent has.
pub type SharedId = Arc<str>;

#[derive(Default)]
pub struct Library {
    by_id: HashMap<String, ToolEntry>,
    by_name: HashMap<CompactString, ToolEntry>,
    tools_of_agent: HashMap<SharedId, Vec<SharedId>>,
    agents_of_tool: HashMap<SharedId, BTreeSet<SharedId>>,
    /// By their ids.
    pub integrations: HashMap<String, Arc<Integration>>,
    pub withheld: Withheld,
    pub stamp: Stamp,
}

/// Differs after every edit of a library, other than to a tool's failure count.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp(u64);

/// A library as it was at one moment. Each part is in the order of its names.
pub struct Snapshot {
    pub stamp: Stamp,
    pub integrations: BTreeMap<String, Arc<Integration>>,
    pub tools: BTreeMap<String, ToolEntry>,
    /// With the ids of their tools.
    pub agents: BTreeMap<SharedId, Vec<SharedId>>,
}

impl Library {
    pub fn tool(&self, id: &str) -> Option<&ToolEntry> {
        self.by_id.get(id)
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolEntry> {
        self.by_id.values()
    }

    pub fn callable(&self, name_or_id: &str, agent_id: Option<&str>) -> Option<&ToolEntry> {
        let tool =
            if name_or_id.starts_with(ID_PREFIX) { self.tool(name_or_id) } else { self.by_name.get(name_or_id) }?;
        agent_id.is_none_or(|agent| self.tool_ids(agent).iter().any(|id| **id == *tool.id())).then_some(tool)
    }

    pub fn tool_ids(&self, agent_id: &str) -> &[SharedId] {
        self.tools_of_agent.get(agent_id).map_or(&[], Vec::as_slice)
    }

    pub fn agents_with(&self, tool_id: &str) -> Option<&BTreeSet<SharedId>> {
        self.agents_of_tool.get(tool_id)
    }

    pub fn agents(&self) -> impl Iterator<Item = (&SharedId, &Vec<SharedId>)> {
        self.tools_of_agent.iter()
    }

    pub fn snapshot(&self) -> Snapshot {
        let integrations = self.integrations.values();
        Snapshot {
            stamp: self.stamp,
            integrations: integrations.map(|integration| (integration.name().into(), integration.clone())).collect(),
            tools: self.tools().map(|tool| (tool.name().into(), tool.clone())).collect(),
            agents: self.agents().map(|(id, tool_ids)| (id.clone(), tool_ids.clone())).collect(),
        }
    }

    pub fn agent_count(&self) -> usize {
        self.tools_of_agent.len()
    }

    pub fn tools_of<'a>(&'a self, integration_id: &'a str) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools().filter_map(move |tool| match tool {
            ToolEntry::Readable(tool) if tool.record.definition.integration_id() == Some(integration_id) => Some(tool),
            ToolEntry::Readable(_) | ToolEntry::Unreadable(_) => None,
        })
    }

    /// All its tools move to this version at once.
    pub fn put_integration(&mut self, integration: Arc<Integration>) {
        let tools: Vec<_> = self.tools_of(integration.id()).cloned().collect();
        self.integrations.insert(integration.id().to_owned(), integration);
        tools.into_iter().for_each(|tool| drop(self.put_tool(ToolEntry::Readable(tool))));
        self.stamp = Stamp::unique();
    }

    pub fn remove_integration(&mut self, id: &str) {
        self.integrations.remove(id);
        self.stamp = Stamp::unique();
    }

    /// Gives the entry that it replaces.
    pub fn put_tool(&mut self, mut tool: ToolEntry) -> Option<ToolEntry> {
        if let ToolEntry::Readable(tool) = &mut tool
            && let Some(integration) = tool.record.definition.integration_id().and_then(|id| self.integrations.get(id))
            && !tool.integration.as_ref().is_some_and(|known| Arc::ptr_eq(known, integration))
        {
            *tool = Arc::new(tool.joined_to(integration));
        }
        let old = self.unlist(tool.id());
        let version = |tool: &ToolEntry| tool.record().map(|record| record.version);
        if old.as_ref().map(version) != Some(version(&tool)) {
            self.stamp = Stamp::unique();
        }
        result_variables(&tool).for_each(|name| self.withheld.add(name));
        self.by_name.insert(tool.name().into(), tool.clone());
        self.by_id.insert(tool.id().to_owned(), tool);
        old
    }

    pub fn remove_tool(&mut self, id: &str) -> Option<ToolEntry> {
        self.stamp = Stamp::unique();
        let old = self.unlist(id);
        let Some((id, agents)) = self.agents_of_tool.remove_entry(id) else { return old };
        for agent_id in agents {
            let Some(tool_ids) = self.tools_of_agent.get_mut(&agent_id) else { continue };
            tool_ids.retain(|other| !Arc::ptr_eq(other, &id));
            if tool_ids.is_empty() {
                self.tools_of_agent.remove(&agent_id);
            }
        }
        old
    }

    pub fn set_agent<'a>(&mut self, agent_id: &str, tool_ids: impl Iterator<Item = &'a str>) {
        self.stamp = Stamp::unique();
        for tool_id in self.tools_of_agent.remove(agent_id).into_iter().flatten() {
            if let Some(agents) = self.agents_of_tool.get_mut(&tool_id) {
                agents.remove(agent_id);
            }
        }
        let agent_id = SharedId::from(agent_id);
        let add = |tool_id: &str| {
            let known = self.agents_of_tool.get_key_value(tool_id);
            let tool_id = known.map_or_else(|| tool_id.into(), |(id, _)| Arc::clone(id));
            self.agents_of_tool.entry(Arc::clone(&tool_id)).or_default().insert(Arc::clone(&agent_id));
            tool_id
        };
        let mut tool_ids: Vec<_> = tool_ids.map(add).collect();
        tool_ids.shrink_to_fit();
        if !tool_ids.is_empty() {
            self.tools_of_agent.insert(agent_id, tool_ids);
        }
    }

    fn unlist(&mut self, id: &str) -> Option<ToolEntry> {
        let old = self.by_id.remove(id)?;
        result_variables(&old).for_each(|name| self.withheld.remove(name));
        // Within one batch of changes, another tool may already have taken the name.
        let name = old.name();
        if self.by_name.get(name).is_some_and(|named| named.id() == id) {
            self.by_name.remove(name);
        }
        Some(old)
    }
}

impl Snapshot {
    pub fn integration_with_id(&self, id: &str) -> Option<&Arc<Integration>> {
        self.integrations.values().find(|integration| integration.id() == id)
    }
}

impl Stamp {
    /// It is unique in the process, so that a library which was loaded anew differs too.
    fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

fn result_variables(tool: &ToolEntry) -> impl Iterator<Item = &String> {
    tool.record()
        .and_then(|record| record.definition.result_variables.as_deref())
        .into_iter()
        .flat_map(|paths| paths.keys())
}

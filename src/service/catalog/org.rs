//! One incarnation of an organisation: its record, its library, and its share of the gateway.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};

use super::integration::Integration;
use super::library::{Library, SharedId, Snapshot, Stamp};
use super::tool::{Tool, ToolEntry};
use crate::dispatch::credentials::grants::OrgGrants;
use crate::dispatch::webhook::Withheld;
use crate::infra::tenant::Tenant;
use crate::model::account::OrgRecord;
use crate::model::integration;
use crate::model::refusal::{Code, Refusal};

const UNSAVED_TESTS_AT_ONCE: usize = 4;

/// Dereferences to its tenant.
pub struct Org {
    pub tenant: Arc<Tenant>,
    /// Held through a patch, so that this replica's patches do not make each other start again.
    pub patching: tokio::sync::Mutex<()>,
    /// A place for each unsaved tool that is being tested, since what it compiles to cannot be evicted to make room.
    pub unsaved_tests: Semaphore,
    record: RwLock<OrgRecord>,
    standing: watch::Sender<Standing>,
    pub(super) library: RwLock<Library>,
    /// Set when an integration first needs them.
    pub(super) grants: OnceLock<Arc<OrgGrants>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Active,
    Suspended,
    Deleted,
}

impl Org {
    pub(super) fn new(record: OrgRecord, tenant: Arc<Tenant>) -> Self {
        tenant.host_lists.store(record.egress.clone());
        let standing = watch::Sender::new(Standing::of(&record));
        Self {
            tenant,
            patching: Default::default(),
            unsaved_tests: Semaphore::new(UNSAVED_TESTS_AT_ONCE),
            record: RwLock::new(record),
            standing,
            library: RwLock::default(),
            grants: OnceLock::new(),
        }
    }

    pub(super) fn update(&self, record: OrgRecord) {
        let standing = Standing::of(&record);
        self.host_lists.store(record.egress.clone());
        *self.record.write() = record;
        self.standing.send_if_modified(|known| std::mem::replace(known, standing) != standing);
    }

    pub(super) fn mark_deleted(&self) {
        self.standing.send_replace(Standing::Deleted);
    }

    pub fn record(&self) -> OrgRecord {
        self.record.read().clone()
    }

    pub fn is_suspended(&self) -> bool {
        self.record.read().suspended
    }

    pub fn is_deleted(&self) -> bool {
        *self.standing.borrow() == Standing::Deleted
    }

    pub fn check_not_suspended(&self) -> Result<(), Refusal> {
        if self.is_suspended() {
            return Err(Refusal::new(Code::AccountSuspended, format!("The organisation {} is suspended.", self.id)));
        }
        Ok(())
    }

    pub async fn suspended_or_deleted(&self) {
        let _ = self.standing.subscribe().wait_for(|standing| *standing != Standing::Active).await;
    }

    pub fn tool(&self, id: &str) -> Option<ToolEntry> {
        self.library.read().tool(id).cloned()
    }

    /// Names and ids are in lower case and without spaces, so `" Get_Order "` can mean only one tool.
    pub fn tool_named(&self, name_or_id: &str) -> Option<ToolEntry> {
        self.callable(&name_or_id.trim().to_ascii_lowercase(), None)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.library.read().snapshot()
    }

    pub fn stamp(&self) -> Stamp {
        self.library.read().stamp
    }

    /// The tool that a call names, if the agent, when there is one, has it.
    pub fn callable(&self, name_or_id: &str, agent_id: Option<&str>) -> Option<ToolEntry> {
        self.library.read().callable(name_or_id, agent_id).cloned()
    }

    /// Newest first.
    pub fn tools(&self) -> Vec<ToolEntry> {
        let mut tools: Vec<_> = self.library.read().tools().cloned().collect();
        let created_at = |tool: &ToolEntry| tool.record().map(|record| record.created_at);
        tools.sort_by(|a, b| (created_at(b), b.id()).cmp(&(created_at(a), a.id())));
        tools
    }

    pub fn integration(&self, name_or_id: &str) -> Option<Arc<Integration>> {
        let (library, wanted) = (self.library.read(), integration::as_meant(name_or_id));
        let by_name = || library.integrations.values().find(|integration| integration.name() == wanted);
        library.integrations.get(&wanted).or_else(by_name).cloned()
    }

    pub fn integrations(&self) -> Vec<Arc<Integration>> {
        self.library.read().integrations.values().cloned().collect()
    }

    pub fn tools_of(&self, integration_id: &str) -> Vec<Arc<Tool>> {
        self.library.read().tools_of(integration_id).cloned().collect()
    }

    pub fn withheld(&self) -> Withheld {
        self.library.read().withheld.clone()
    }

    /// Forgets the cached grants that no call has needed since this was last called.
    pub fn sweep_grants(&self) {
        self.grants.get().into_iter().for_each(|grants| grants.cache.sweep());
    }

    pub fn agent_tools(&self, agent_id: &str) -> Vec<ToolEntry> {
        let library = self.library.read();
        library.tool_ids(agent_id).iter().filter_map(|id| library.tool(id)).cloned().collect()
    }

    /// The first `limit` agents whose ids come after `after`, each with the ids of its tools.
    pub fn agents(&self, after: &str, limit: usize) -> Vec<(SharedId, Vec<SharedId>)> {
        let library = self.library.read();
        let mut agents: Vec<_> = library.agents().filter(|(id, _)| ***id > *after).collect();
        agents.sort_unstable_by_key(|(id, _)| *id);
        agents.into_iter().take(limit).map(|(id, tool_ids)| (id.clone(), tool_ids.clone())).collect()
    }

    /// What a model is offered: those of the agent's tools that this replica can read.
    pub fn offered_tools(&self, agent_id: &str) -> Vec<Arc<Tool>> {
        self.agent_tools(agent_id).iter().filter_map(|tool| tool.readable().ok().cloned()).collect()
    }

    /// The first `limit` agents that have the tool, in the order of their ids, and how many have it.
    pub fn agents_with(&self, tool_id: &str, limit: usize) -> (Vec<SharedId>, usize) {
        let library = self.library.read();
        let Some(agents) = library.agents_with(tool_id) else { return (Vec::new(), 0) };
        (agents.iter().take(limit).cloned().collect(), agents.len())
    }

    /// How many agents have a tool. `None` if this agent is among them, and so needs no new place.
    pub fn agents_before(&self, agent_id: &str) -> Option<usize> {
        let library = self.library.read();
        library.tool_ids(agent_id).is_empty().then(|| library.agent_count())
    }
}

impl Deref for Org {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

impl Standing {
    fn of(record: &OrgRecord) -> Self {
        if record.suspended { Self::Suspended } else { Self::Active }
    }
}

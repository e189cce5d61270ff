//! The catalog's contents, and how an update changes them.

use std::collections::HashSet;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::RwLock;

use super::integration::Integration;
use super::keys::Keys;
use super::library::Library;
use super::org::Org;
use super::tool::{Tool, ToolEntry};
use super::updates::{Edit, Load, Update};
use crate::infra::store::integrations::IntegrationRow;
use crate::infra::store::tools::ToolRow;
use crate::infra::tenant::Capacity;
use crate::model::account::OrgRecord;
use crate::model::integration::UnreadableIntegration;

pub struct Memory {
    pub orgs: RwLock<HashMap<CompactString, Arc<Org>>>,
    pub keys: RwLock<Keys>,
    pub capacity: Capacity,
}

impl Memory {
    pub fn new(capacity: Capacity) -> Self {
        Self { orgs: RwLock::default(), keys: RwLock::default(), capacity }
    }

    pub fn org(&self, id: &str) -> Option<Arc<Org>> {
        self.orgs.read().get(id).cloned()
    }

    pub fn apply(&self, updates: Vec<Update>) {
        for update in updates {
            match update {
                Update::Org(record) => drop(self.put_org(record)),
                Update::OrgGone(id) => self.remove_org(&id),
                Update::Key(key) => self.keys.write().insert(key),
                Update::KeyGone(id) => self.keys.write().remove(&id),
                Update::Library { org_id, edits } => self.edit_library(&org_id, edits),
                Update::Grant { org_id, id } => self
                    .org(&org_id)
                    .iter()
                    .filter_map(|org| org.grants.get())
                    .for_each(|grants| grants.cache.forget(&id)),
                Update::Everything { orgs, keys, mut libraries } => {
                    let ids: HashSet<_> = orgs.iter().map(|org| org.id.as_str()).collect();
                    let gone: Vec<_> =
                        self.orgs.read().keys().filter(|id| !ids.contains(id.as_str())).cloned().collect();
                    gone.iter().for_each(|id| self.remove_org(id));
                    for record in orgs {
                        let org = self.put_org(record);
                        replace_library(&org, libraries.remove(&org.id).unwrap_or_default());
                    }
                    *self.keys.write() = keys;
                }
            }
        }
    }

    fn put_org(&self, record: OrgRecord) -> Arc<Org> {
        match self.org(&record.id) {
            Some(org) if org.created_at == record.created_at => {
                org.update(record);
                return org;
            }
            // The id was deleted and given out again: nothing of the old owner may remain.
            Some(old) => self.remove_org(&old.id),
            None => {}
        }
        let tenant = Arc::new(self.capacity.tenant(&record.id, record.created_at));
        let org = Arc::new(Org::new(record, tenant));
        self.orgs.write().insert(org.id.as_str().into(), Arc::clone(&org));
        org
    }

    fn remove_org(&self, id: &str) {
        self.keys.write().retain(|key| key.org_id.as_deref() != Some(id));
        let Some(org) = self.orgs.write().remove(id) else { return };
        org.mark_deleted();
        // Otherwise the library would be freed by the organisation's last call, on a worker.
        replace_library(&org, Library::default());
    }

    fn edit_library(&self, org_id: &str, edits: Vec<Edit>) {
        let Some(org) = self.org(org_id) else { return };
        // Their compiled schemas are freed after the lock is released, since calls wait for that lock.
        let mut replaced = Vec::new();
        let mut library = org.library.write();
        for edit in edits {
            match edit {
                Edit::Tool(tool) => replaced.extend(library.put_tool(tool)),
                Edit::ToolGone(id) => replaced.extend(library.remove_tool(&id)),
                Edit::Integration(integration) => library.put_integration(integration),
                Edit::IntegrationGone(id) => library.remove_integration(&id),
                Edit::Agent { id, tool_ids } => library.set_agent(&id, tool_ids.split_terminator(',')),
            }
        }
    }
}

impl Load for Memory {
    fn tool(&self, row: ToolRow) -> ToolEntry {
        match row {
            Ok(record) => {
                let earlier = self.org(&record.org_id).and_then(|org| org.tool(&record.id)?.readable().ok().cloned());
                ToolEntry::Readable(Arc::new(Tool::new(record, earlier.as_deref())))
            }
            Err(tool) => {
                tracing::warn!(
                    tool = tool.id,
                    org = tool.org_id,
                    reason = tool.reason,
                    "cannot read a tool; its calls are refused"
                );
                ToolEntry::Unreadable(Arc::new(tool))
            }
        }
    }

    fn integration(&self, row: IntegrationRow) -> Arc<Integration> {
        if let Err(UnreadableIntegration { id, org_id, reason, .. }) = &row {
            tracing::warn!(integration = id, org = org_id, reason, "cannot read an integration; its calls are refused");
        }
        let read = Integration::from(row);
        let earlier = self.org(read.org_id()).and_then(|org| org.integration(read.id()));
        earlier.filter(|earlier| earlier.is_same_version(&read)).unwrap_or_else(|| Arc::new(read))
    }
}

/// The old one is freed after the lock is released, since calls wait for that lock.
fn replace_library(org: &Org, library: Library) {
    let old = std::mem::replace(&mut *org.library.write(), library);
    drop(old);
    // Any number of changes to grants may have been missed.
    org.grants.get().into_iter().for_each(|grants| grants.cache.forget_all());
}

//! The catalog's contents, and how an update changes them.

use std::collections::HashSet;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::RwLock;

use super::keys::Keys;
use super::org::{Library, Org};
use super::updates::Update;
use crate::infra::config::Config;
use crate::model::account::OrgRecord;

pub struct Memory {
    pub orgs: RwLock<HashMap<CompactString, Arc<Org>>>,
    pub keys: RwLock<Keys>,
    config: Config,
}

impl Memory {
    pub fn new(config: Config) -> Self {
        Self { orgs: RwLock::default(), keys: RwLock::default(), config }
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
                Update::Tool(tool) => self.edit(tool.org_id(), |library| library.put_tool(tool.clone())),
                Update::ToolGone { org_id, id } => self.edit(&org_id, |library| library.remove_tool(&id)),
                Update::Agent { org_id, id, tool_ids } => {
                    self.edit(&org_id, |library| library.set_agent(&id, tool_ids))
                }
                Update::Everything { orgs, keys, mut libraries } => {
                    let ids: HashSet<String> = orgs.iter().map(|org| org.id.clone()).collect();
                    self.orgs.write().retain(|id, _| ids.contains(id.as_str()));
                    for record in orgs {
                        let org = self.put_org(record);
                        *org.library.write() = libraries.remove(&org.id).unwrap_or_default();
                    }
                    *self.keys.write() = keys;
                }
            }
        }
    }

    fn put_org(&self, record: OrgRecord) -> Arc<Org> {
        match self.org(&record.id) {
            Some(org) if org.record.read().created_at == record.created_at => {
                *org.record.write() = record;
                return org;
            }
            // The id was deleted and given out again: nothing of the old owner may remain.
            Some(old) => self.remove_org(&old.id),
            None => {}
        }
        let org = Arc::new(Org::new(record, &self.config));
        self.orgs.write().insert(org.id.as_str().into(), Arc::clone(&org));
        org
    }

    fn remove_org(&self, id: &str) {
        self.keys.write().retain(|key| key.org_id.as_deref() != Some(id));
        self.orgs.write().remove(id);
    }

    fn edit(&self, org_id: &str, edit: impl FnOnce(&mut Library)) {
        if let Some(org) = self.org(org_id) {
            edit(&mut org.library.write());
        }
    }
}

//! Keeps memory equal to the store. A replica's own writes and other replicas' take the same road:
//! each revision lists what it touched, and that is read back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::MutexGuard;

use super::org::Library;
use super::{Catalog, Keys, Org, Tool};
use crate::infra::store::changes::{self, Change, Entity};
use crate::infra::store::{self, Connection, Transaction, accounts, tools};
use crate::model::account::{KeyRecord, OrgRecord};

/// Well inside the two seconds in which a write must hold everywhere.
const POLL_EVERY: Duration = Duration::from_millis(250);

/// A transaction that excludes every other catalog write, on any replica. Dropped, it changes nothing.
pub struct Write<'a> {
    pub db: Transaction,
    pub revision: i64,
    catalog: &'a Catalog,
    in_memory: MutexGuard<'a, Option<i64>>,
}

enum Update {
    Org(OrgRecord),
    OrgGone(String),
    Key(KeyRecord),
    KeyGone(String),
    Tool(Arc<Tool>),
    ToolGone { org_id: String, id: String },
    Agent { org_id: String, id: String, tool_ids: Vec<String> },
    Everything { orgs: Vec<OrgRecord>, keys: Keys, libraries: HashMap<String, Library> },
}

impl Catalog {
    pub async fn write(&self) -> store::Result<Write<'_>> {
        let locking = async {
            let in_memory = self.revision.lock().await;
            let mut db = self.store.begin().await?;
            let revision = changes::next_revision(&mut db).await?;
            Ok(Write { db, revision, catalog: self, in_memory })
        };
        store::within_timeout(locking).await
    }

    pub async fn sync(&self) -> store::Result<()> {
        let mut in_memory = self.revision.lock().await;
        let mut db = self.store.read().await?;
        let current = store::within_timeout(changes::current_revision(&mut db)).await?;
        let updates = self.read_updates(&mut db, *in_memory, current).await?;
        self.apply(updates);
        *in_memory = Some(current);
        Ok(())
    }

    pub async fn sync_forever(&self) {
        let mut was_down = false;
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let synced = self.sync().await;
            match &synced {
                Err(error) if !was_down => tracing::warn!(%error, "the store is down; calls go on from memory"),
                Ok(()) if was_down => tracing::info!("the store is back"),
                _ => {}
            }
            was_down = synced.is_err();
        }
    }

    async fn read_updates(&self, db: &mut Connection, known: Option<i64>, current: i64) -> store::Result<Vec<Update>> {
        let changes = match known {
            Some(known) if known == current => Some(Vec::new()),
            Some(known) => store::within_timeout(changes::between(db, known, current)).await?,
            None => None,
        };
        let Some(changes) = changes else { return Ok(vec![self.read_everything(db).await?]) };
        let (mut updates, mut seen) = (Vec::new(), HashSet::new());
        for change in changes {
            // An organisation that was deleted and made again empties what was read before it.
            if change.entity == Entity::Org {
                seen.clear();
            }
            if seen.insert(change.clone()) {
                updates.push(store::within_timeout(self.read_update(db, change)).await?);
            }
        }
        Ok(updates)
    }

    async fn read_update(&self, db: &mut Connection, change: Change) -> store::Result<Update> {
        let Change { entity, org_id, id } = change;
        Ok(match entity {
            Entity::Org => accounts::org(db, &id).await?.map_or(Update::OrgGone(id), Update::Org),
            Entity::Key => accounts::key(db, &id).await?.map_or(Update::KeyGone(id), Update::Key),
            Entity::Agent => Update::Agent { tool_ids: tools::agent_tools(db, &org_id, &id).await?, org_id, id },
            Entity::Tool => match tools::tool(db, &org_id, &id).await? {
                Some(record) => Update::Tool(self.make_ready(record)),
                None => Update::ToolGone { org_id, id },
            },
        })
    }

    async fn read_everything(&self, db: &mut Connection) -> store::Result<Update> {
        let orgs = store::within_timeout(accounts::all_orgs(db)).await?;
        let mut keys = Keys::default();
        store::within_timeout(accounts::all_keys(db)).await?.into_iter().for_each(|key| keys.insert(key));
        let mut libraries: HashMap<String, Library> = HashMap::new();
        let mut page = store::within_timeout(tools::page(db, "")).await?;
        while let Some(last_id) = page.last().map(|record| record.id.clone()) {
            for record in page {
                libraries.entry(record.org_id.clone()).or_default().put_tool(self.make_ready(record));
            }
            page = store::within_timeout(tools::page(db, &last_id)).await?;
        }
        let agent_tools = store::within_timeout(tools::all_agent_tools(db)).await?;
        for rows in agent_tools.chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1)) {
            let (org_id, agent_id, _) = &rows[0];
            let tool_ids = rows.iter().map(|(_, _, tool_id)| tool_id.clone()).collect();
            libraries.entry(org_id.clone()).or_default().set_agent(agent_id, tool_ids);
        }
        Ok(Update::Everything { orgs, keys, libraries })
    }

    fn make_ready(&self, record: crate::model::tool::ToolRecord) -> Arc<Tool> {
        let known = self.org(&record.org_id).and_then(|org| org.tool(&record.id));
        Arc::new(Tool::new(record, known.as_deref(), self))
    }

    fn apply(&self, updates: Vec<Update>) {
        for update in updates {
            match update {
                Update::Org(record) => drop(self.put_org(record)),
                Update::OrgGone(id) => self.remove_org(&id),
                Update::Key(key) => self.keys.write().insert(key),
                Update::KeyGone(id) => self.keys.write().remove(&id),
                Update::Tool(tool) => self.edit(&tool.record.org_id.clone(), |library| library.put_tool(tool)),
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
        *self.synced_at.lock() = Instant::now();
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

impl Write<'_> {
    pub async fn touch(&mut self, entity: Entity, org_id: &str, id: &str) -> store::Result<()> {
        changes::record(&mut self.db, self.revision, entity, org_id, id).await
    }

    /// Reads the changes back before committing, so that no failure can leave a write unapplied.
    pub async fn commit(mut self) -> store::Result<()> {
        let updates = self.catalog.read_updates(&mut self.db, *self.in_memory, self.revision).await?;
        self.db.commit().await?;
        self.catalog.apply(updates);
        *self.in_memory = Some(self.revision);
        Ok(())
    }
}

//! Organisations, keys, tools and agents, held in memory and kept equal to the store, so that finding them needs no query.

mod keys;
mod memory;
mod org;
mod tool;
mod updates;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use self::memory::Memory;
pub use self::org::Org;
pub use self::tool::{Tool, ToolEntry};
use crate::dispatch::prepared::PreparedTool;
use crate::infra::config::Config;
use crate::infra::store::changes::{self, Entity};
use crate::infra::store::tools::ToolRow;
use crate::infra::store::{self, Store, Transaction};
use crate::model::account::{KeyHash, KeyRecord};
use crate::model::refusal::{Cause, Refusal};
use crate::model::seal::Keyring;
use crate::model::tool::ToolRecord;

/// Well inside the two seconds in which a write must hold everywhere.
const POLL_EVERY: Duration = Duration::from_millis(250);

pub struct Catalog {
    store: Store,
    keyring: Arc<Keyring>,
    result_max_bytes: usize,
    memory: Memory,
    /// The revision in memory. It is locked from reading a change to applying it, which keeps changes in order.
    revision: tokio::sync::Mutex<Option<i64>>,
    synced_at: Mutex<Instant>,
}

/// A transaction that excludes every other catalog write, on any replica. If it is dropped, it changes nothing.
pub struct CatalogWrite<'a> {
    pub db: Transaction,
    pub revision: i64,
    catalog: &'a Catalog,
    in_memory: MutexGuard<'a, Option<i64>>,
}

impl Catalog {
    pub async fn load(store: Store, keyring: Arc<Keyring>, config: &Config) -> store::Result<Self> {
        let catalog = Self {
            store,
            keyring,
            result_max_bytes: config.limits.result_max_bytes,
            memory: Memory::new(config.clone()),
            revision: tokio::sync::Mutex::default(),
            synced_at: Mutex::new(Instant::now()),
        };
        catalog.sync().await?;
        Ok(catalog)
    }

    pub fn org(&self, id: &str) -> Option<Arc<Org>> {
        self.memory.org(id)
    }

    pub fn orgs(&self) -> Vec<Arc<Org>> {
        self.memory.orgs.read().values().cloned().collect()
    }

    pub fn keys(&self) -> Vec<Arc<KeyRecord>> {
        self.memory.keys.read().by_hash.values().cloned().collect()
    }

    pub fn key(&self, hash: &KeyHash) -> Option<Arc<KeyRecord>> {
        self.memory.keys.read().by_hash.get(hash).cloned()
    }

    /// How long ago memory was last known to agree with the store.
    pub fn age(&self) -> Duration {
        self.synced_at.lock().elapsed()
    }

    /// Whether nothing has ever been written to the store.
    pub async fn is_new(&self) -> bool {
        *self.revision.lock().await == Some(0)
    }

    pub async fn write(&self) -> store::Result<CatalogWrite<'_>> {
        let locking = async {
            let in_memory = self.revision.lock().await;
            let mut db = self.store.begin().await?;
            let revision = changes::next_revision(&mut db).await?;
            Ok(CatalogWrite { db, revision, catalog: self, in_memory })
        };
        store::within_timeout(locking).await
    }

    pub async fn sync_forever(self: Arc<Self>) {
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

    async fn sync(&self) -> store::Result<()> {
        let mut in_memory = self.revision.lock().await;
        let mut db = self.store.read().await?;
        let current = store::within_timeout(changes::current_revision(&mut db)).await?;
        self.memory.apply(updates::read(&mut db, *in_memory, current, &|row| self.load_tool(row)).await?);
        (*in_memory, *self.synced_at.lock()) = (Some(current), Instant::now());
        Ok(())
    }

    fn load_tool(&self, row: ToolRow) -> ToolEntry {
        match row {
            Ok(record) => {
                let prepared = self.already_prepared(&record).map_or_else(|| self.prepare(&record), Ok);
                ToolEntry::Readable(Arc::new(Tool { record, prepared }))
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

    fn prepare(&self, record: &ToolRecord) -> Result<Arc<PreparedTool>, Refusal> {
        PreparedTool::new(record, &self.keyring, self.result_max_bytes).map(Arc::new).map_err(|refusal| {
            match refusal.code.cause() {
                // It passed these checks when it was saved, so the release that saved it allows more than this one.
                Cause::Request => {
                    Refusal::tool_unreadable(&record.definition.name, refusal.message.trim_end_matches('.'))
                }
                _ => refusal,
            }
        })
    }

    /// A tool of which only the failure count has changed keeps its breaker and its token.
    fn already_prepared(&self, record: &ToolRecord) -> Option<Arc<PreparedTool>> {
        let ToolEntry::Readable(known) = self.org(&record.org_id)?.tool(&record.id)? else { return None };
        let is_unchanged = (known.record.version, known.record.updated_at) == (record.version, record.updated_at);
        known.prepared.as_ref().ok().filter(|_| is_unchanged).cloned()
    }
}

impl CatalogWrite<'_> {
    /// Tells every replica, this one included, to read that entity again.
    pub async fn touch(&mut self, entity: Entity, org_id: &str, id: &str) -> store::Result<()> {
        changes::record(&mut self.db, self.revision, entity, org_id, id).await
    }

    /// Reads the changes back before committing, so that no failure can leave a committed write unapplied.
    pub async fn commit(self) -> store::Result<()> {
        let Self { mut db, revision, catalog, mut in_memory } = self;
        let updates = updates::read(&mut db, *in_memory, revision, &|row| catalog.load_tool(row)).await?;
        db.commit().await?;
        catalog.memory.apply(updates);
        (*in_memory, *catalog.synced_at.lock()) = (Some(revision), Instant::now());
        Ok(())
    }
}

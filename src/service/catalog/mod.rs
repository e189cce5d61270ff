//! Organisations, keys, integrations, tools and agents, held in memory and kept equal to the store, so that finding them
//! needs no query.

mod compiler;
mod integration;
mod keys;
mod library;
mod memory;
mod org;
mod tool;
mod updates;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use self::compiler::Compiler;
pub use self::integration::Integration;
pub use self::library::{SharedId, Snapshot, Stamp};
use self::memory::Memory;
pub use self::org::Org;
pub use self::tool::{Compiled, Tool, ToolEntry};
use self::updates::Update;
use crate::base::fair::{FairQueue, LaneId};
use crate::infra::limits::no_memory;
use crate::infra::store::changes::{self, Entity, Revision};
use crate::infra::store::{self, Connection, Store, Transaction};
use crate::infra::tenant::Capacity;
use crate::model::account::{KeyHash, KeyRecord};
use crate::model::refusal::Refusal;
use crate::model::seal::Keyring;

/// Well inside the two seconds in which a write must hold everywhere.
const POLL_EVERY: Duration = Duration::from_millis(250);

pub struct Catalog {
    pub compiler: Arc<Compiler>,
    store: Store,
    memory: Arc<Memory>,
    /// The revision in memory. It is locked only while updates are applied, so the sync never waits for a write.
    revision: Mutex<Option<Revision>>,
    synced_at: Mutex<Instant>,
    /// Writers wait here, not at the store's lock, where each would hold a connection and none could be preferred.
    writers: Arc<FairQueue>,
    /// For the writes of admins and of the gateway itself.
    own_lane: LaneId,
}

/// A transaction that excludes every other catalog write, on any replica. While it lasts, memory equals the store.
pub struct CatalogWrite {
    pub db: Transaction,
    pub revision: i64,
    is_abandoned: bool,
}

impl Catalog {
    pub async fn load(
        store: &Store,
        keyring: Arc<Keyring>,
        capacity: Capacity,
        result_max_bytes: usize,
    ) -> store::Result<Self> {
        let memory = Arc::new(Memory::new(capacity));
        let catalog = Self {
            compiler: Arc::new(Compiler {
                memory: Arc::clone(&memory),
                store: store.clone(),
                keyring,
                result_max_bytes,
            }),
            store: store.in_own_lane(),
            memory,
            revision: Mutex::default(),
            synced_at: Mutex::new(Instant::now()),
            writers: FairQueue::new(1, 0),
            own_lane: LaneId::unique(),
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

    pub fn key_with_id(&self, id: &str) -> Option<Arc<KeyRecord>> {
        self.memory.keys.read().with_id(id).cloned()
    }

    /// How long ago memory was last known to agree with the store.
    pub fn age(&self) -> Duration {
        self.synced_at.lock().elapsed()
    }

    /// Whether nothing has ever been written to the store.
    pub fn is_new(&self) -> bool {
        self.revision.lock().as_ref().is_some_and(|revision| revision.number == 0)
    }

    /// A write of an admin's, or of the gateway's own. It is committed if `work` succeeds.
    pub async fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut CatalogWrite) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.write_in(self.own_lane, work).await
    }

    /// A tenant's write. It is refused if the organisation was deleted or suspended while its request was on its way.
    pub async fn write_for<T>(
        &self,
        org: &Org,
        work: impl AsyncFnOnce(&mut CatalogWrite) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let checked = async |write: &mut CatalogWrite| {
            if org.is_deleted() {
                return Err(Refusal::not_found("organisation"));
            }
            org.check_not_suspended()?;
            // Once it has written, its answer can no longer be refused for lack of memory.
            org.memory.take(1).map_err(no_memory)?;
            work(write).await
        };
        self.write_in(org.serial, checked).await
    }

    /// Finds even one that another replica made a moment ago, as a script that sets up its tools next expects.
    pub async fn integration(&self, org: &Org, name_or_id: &str) -> Result<Option<Arc<Integration>>, Refusal> {
        if let Some(known) = org.integration(name_or_id) {
            return Ok(Some(known));
        }
        self.catch_up(org).await.map(|()| org.integration(name_or_id))
    }

    /// Brings memory up to date with every write that any replica has committed, as each write does first.
    pub async fn catch_up(&self, org: &Org) -> Result<(), Refusal> {
        let nothing = async |write: &mut CatalogWrite| {
            write.abandon();
            Ok(())
        };
        self.write_for(org, nothing).await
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

    async fn write_in<T>(
        &self,
        lane: LaneId,
        work: impl AsyncFnOnce(&mut CatalogWrite) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let _turn =
            tokio::time::timeout(store::TIMEOUT, self.writers.turn(lane)).await.map_err(|_| store::Error::Busy)?;
        let writing = async {
            let mut db = self.store.begin().await?;
            let (before, revision) = changes::next_revision(&mut db).await?;
            let known = self.revision.lock().clone();
            self.apply(known.as_ref(), &before, self.read(&mut db, known.as_ref(), &before).await?);

            let mut write = CatalogWrite { db, revision: revision.number, is_abandoned: false };
            let output = work(&mut write).await?;
            if write.is_abandoned {
                return Ok(output);
            }
            // The changes are read back before the commit, so that no failure can leave a committed write unapplied.
            let updates = self.read(&mut write.db, Some(&before), &revision).await?;
            write.db.commit().await?;
            self.apply(Some(&before), &revision, updates);
            Ok(output)
        };
        tokio::time::timeout(store::TIMEOUT, writing).await.map_err(|_| store::Error::TimedOut)?
    }

    async fn sync(&self) -> store::Result<()> {
        // This is taken first, so that a write of this replica's cannot make the store seem to have gone back.
        let known = self.revision.lock().clone();
        let mut db = self.store.snapshot_for_sync().await?;
        let current = store::within_timeout(changes::current_revision(&mut db)).await?;
        self.apply(known.as_ref(), &current, self.read(&mut db, known.as_ref(), &current).await?);
        db.commit().await
    }

    async fn read(&self, db: &mut Connection, known: Option<&Revision>, to: &Revision) -> store::Result<Vec<Update>> {
        updates::read(db, known, to, &*self.memory).await
    }

    /// The sync and a write can read the same changes. Whichever comes second, with nothing newer, is left out.
    fn apply(&self, from: Option<&Revision>, to: &Revision, updates: Vec<Update>) {
        let mut in_memory = self.revision.lock();
        if in_memory.as_ref() == from || in_memory.as_ref().is_some_and(|known| known.number < to.number) {
            self.memory.apply(updates);
            *in_memory = Some(to.clone());
        }
        *self.synced_at.lock() = Instant::now();
    }
}

impl CatalogWrite {
    /// Tells every replica, this one included, to read that entity again.
    pub async fn touch(&mut self, entity: Entity, org_id: &str, id: &str) -> Result<(), Refusal> {
        self.touch_all(entity, org_id, &[id]).await
    }

    pub async fn touch_all(&mut self, entity: Entity, org_id: &str, ids: &[&str]) -> Result<(), Refusal> {
        Ok(changes::record(&mut self.db, self.revision, entity, org_id, ids).await?)
    }

    /// Commits nothing, even if the work succeeds.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }
}

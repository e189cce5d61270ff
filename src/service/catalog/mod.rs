//! Organisations, keys, tools and agents in memory, so that a call needs no database.

mod org;
mod sync;
mod tool;

use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use org::{Org, OrgSerial};
pub use sync::Write;
pub use tool::{Ready, Target, Tool};

use crate::infra::config::Config;
use crate::infra::egress::Origins;
use crate::infra::store::Store;
use crate::model::account::{KeyHash, KeyRecord};
use crate::model::seal::Keyring;

pub struct Catalog {
    store: Store,
    keyring: Arc<Keyring>,
    config: Config,
    origins: Origins,
    orgs: RwLock<HashMap<CompactString, Arc<Org>>>,
    keys: RwLock<Keys>,
    /// The revision in memory. Held from reading a change to applying it, which keeps them in order.
    revision: tokio::sync::Mutex<Option<i64>>,
    synced_at: Mutex<Instant>,
}

#[derive(Default)]
struct Keys {
    by_hash: HashMap<KeyHash, Arc<KeyRecord>>,
    hash_by_id: HashMap<String, KeyHash>,
}

impl Catalog {
    pub async fn load(store: Store, keyring: Arc<Keyring>, config: Config) -> crate::infra::store::Result<Self> {
        let catalog = Self {
            store,
            keyring,
            config,
            origins: Origins::default(),
            orgs: RwLock::default(),
            keys: RwLock::default(),
            revision: tokio::sync::Mutex::default(),
            synced_at: Mutex::new(Instant::now()),
        };
        catalog.sync().await?;
        Ok(catalog)
    }

    pub fn org(&self, id: &str) -> Option<Arc<Org>> {
        self.orgs.read().get(id).cloned()
    }

    pub fn orgs(&self) -> Vec<Arc<Org>> {
        self.orgs.read().values().cloned().collect()
    }

    pub fn keys(&self) -> Vec<Arc<KeyRecord>> {
        self.keys.read().by_hash.values().cloned().collect()
    }

    pub fn key(&self, hash: &KeyHash) -> Option<Arc<KeyRecord>> {
        self.keys.read().by_hash.get(hash).cloned()
    }

    /// How long ago memory was last known to agree with the store.
    pub fn age(&self) -> std::time::Duration {
        self.synced_at.lock().elapsed()
    }
}

impl Keys {
    fn insert(&mut self, key: KeyRecord) {
        self.hash_by_id.insert(key.id.clone(), key.hash);
        self.by_hash.insert(key.hash, Arc::new(key));
    }

    fn remove(&mut self, id: &str) {
        if let Some(hash) = self.hash_by_id.remove(id) {
            self.by_hash.remove(&hash);
        }
    }

    fn retain(&mut self, keep: impl Fn(&KeyRecord) -> bool) {
        self.by_hash.retain(|_, key| keep(key));
        self.hash_by_id.retain(|_, hash| self.by_hash.contains_key(hash));
    }
}

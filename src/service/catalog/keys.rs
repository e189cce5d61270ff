//! The stored API keys, by their hashes.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::account::{KeyHash, KeyRecord};

#[derive(Default)]
pub struct Keys {
    pub by_hash: HashMap<KeyHash, Arc<KeyRecord>>,
    hash_by_id: HashMap<String, KeyHash>,
}

impl Keys {
    pub fn insert(&mut self, key: KeyRecord) {
        self.hash_by_id.insert(key.id.clone(), key.hash);
        self.by_hash.insert(key.hash, Arc::new(key));
    }

    pub fn with_id(&self, id: &str) -> Option<&Arc<KeyRecord>> {
        self.by_hash.get(self.hash_by_id.get(id)?)
    }

    pub fn remove(&mut self, id: &str) {
        if let Some(hash) = self.hash_by_id.remove(id) {
            self.by_hash.remove(&hash);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&KeyRecord) -> bool) {
        self.by_hash.retain(|_, key| keep(key));
        self.hash_by_id.retain(|_, hash| self.by_hash.contains_key(hash));
    }
}

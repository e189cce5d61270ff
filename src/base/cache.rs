//! Values of any type that are worth keeping for a while, within a budget of bytes. Those least used make room.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use super::budget::{Budget, Share};

/// An entry's own size, with its share of the table.
const ENTRY_BYTES: usize = 256;

pub struct Cache {
    entries: Mutex<LruCache<Box<str>, Entry>>,
    budget: Arc<Budget>,
}

struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    lifetime: Lifetime,
    since: Instant,
    _memory: Share,
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    Fixed(Duration),
    /// It starts again with each use.
    Idle(Duration),
}

impl Cache {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { entries: Mutex::new(LruCache::new_unbounded()), budget }
    }

    pub fn get<T: Any + Send + Sync>(&self, key: &str) -> Option<Arc<T>> {
        used(&mut self.entries.lock(), key)
    }

    /// `bytes` is what the value holds. If no room can be made for it, it is not kept.
    pub fn put<T: Any + Send + Sync>(&self, key: &str, value: &Arc<T>, bytes: usize, lifetime: Lifetime) {
        self.insert(&mut self.entries.lock(), key, Arc::clone(value) as _, bytes, lifetime);
    }

    /// Callers who come together get the same value.
    pub fn get_or_default<T: Any + Default + Send + Sync>(
        &self,
        key: &str,
        bytes: usize,
        lifetime: Lifetime,
    ) -> Arc<T> {
        let mut entries = self.entries.lock();
        used(&mut entries, key).unwrap_or_else(|| {
            let value = Arc::<T>::default();
            self.insert(&mut entries, key, Arc::clone(&value) as _, bytes, lifetime);
            value
        })
    }

    pub fn drop_expired(&self) {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.retain(|_, entry| entry.is_live(now));
        // A table keeps its largest size, which the budget no longer covers.
        if entries.is_empty() {
            *entries = LruCache::new_unbounded();
        }
    }

    fn insert(
        &self,
        entries: &mut LruCache<Box<str>, Entry>,
        key: &str,
        value: Arc<dyn Any + Send + Sync>,
        bytes: usize,
        lifetime: Lifetime,
    ) {
        entries.remove(key);
        let bytes = ENTRY_BYTES + key.len() + bytes;
        // A value that could never fit must not push the others out.
        while bytes <= self.budget.limit() {
            match self.budget.take(bytes) {
                Ok(_memory) => {
                    entries.insert(key.into(), Entry { value, lifetime, since: Instant::now(), _memory });
                    return;
                }
                Err(_) if entries.remove_lru().is_some() => {}
                Err(_) => return,
            }
        }
    }
}

fn used<T: Any + Send + Sync>(entries: &mut LruCache<Box<str>, Entry>, key: &str) -> Option<Arc<T>> {
    let now = Instant::now();
    let entry = entries.get_mut(key).filter(|entry| entry.is_live(now))?;
    if let Lifetime::Idle(_) = entry.lifetime {
        entry.since = now;
    }
    Arc::clone(&entry.value).downcast().ok()
}

impl Entry {
    fn is_live(&self, now: Instant) -> bool {
        let (Lifetime::Fixed(length) | Lifetime::Idle(length)) = self.lifetime;
        now < self.since + length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Lifetime = Lifetime::Fixed(Duration::from_secs(3600));

    #[test]
    fn the_least_used_make_room_and_the_expired_give_theirs_back() {
        let budget = Budget::new(3000);
        let cache = Cache::new(Arc::clone(&budget));
        let held = |keys: [&str; 4]| keys.map(|key| cache.get::<u8>(key).is_some());
        cache.put("a", &Arc::new(1_u8), 1000, LONG);
        cache.put("b", &Arc::new(2_u8), 1000, LONG);
        assert_eq!(cache.get::<u8>("a").as_deref(), Some(&1));
        cache.put("c", &Arc::new(3_u8), 1000, LONG);
        cache.put("too large", &Arc::new(4_u8), 3000, LONG);
        assert_eq!(held(["a", "b", "c", "too large"]), [true, false, true, false]);

        for key in ["a", "c"] {
            cache.put(key, &Arc::new(1_u8), 1000, Lifetime::Fixed(Duration::ZERO));
        }
        assert!(cache.get::<u8>("a").is_none());
        cache.drop_expired();
        assert_eq!(budget.used(), 0);
    }
}

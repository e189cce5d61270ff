//! The origins that offer HTTP/2 and then answer `HTTP_1_1_REQUIRED`, as IIS does for client certificates.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Origin;

const REMEMBERED: Duration = Duration::from_secs(3600);
/// An origin that is pushed out costs its next new connection one more try.
const MAX_ORIGINS: usize = 4096;

#[derive(Default)]
pub struct Http1Only(Mutex<IndexMap<Arc<Origin>, Instant>>);

impl Http1Only {
    pub fn insert(&self, origin: &Arc<Origin>) {
        let mut origins = self.0.lock();
        if origins.len() == MAX_ORIGINS {
            origins.swap_remove_index(rand::random_range(..MAX_ORIGINS));
        }
        origins.insert(Arc::clone(origin), Instant::now());
    }

    pub fn contains(&self, origin: &Origin) -> bool {
        self.0.lock().get(origin).is_some_and(|since| since.elapsed() < REMEMBERED)
    }
}

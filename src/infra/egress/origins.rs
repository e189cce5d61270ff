//! Lets the tools of one origin share its [`Origin`], which then stays in the processor's cache.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::Origin;

#[derive(Default)]
pub struct Origins(Mutex<HashSet<Arc<Origin>>>);

impl Origins {
    pub fn share(&self, origin: Arc<Origin>) -> Arc<Origin> {
        let mut known = self.0.lock();
        if let Some(equal) = known.get(&origin) {
            return Arc::clone(equal);
        }
        // Only when the table is full, and leaving it half empty, so that the cost per origin is constant.
        if known.len() == known.capacity() {
            known.retain(|origin| Arc::strong_count(origin) > 1);
            let in_use = known.len();
            known.reserve(in_use);
        }
        known.insert(Arc::clone(&origin));
        origin
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infra::egress::ToolUrl;

    #[test]
    fn only_equal_origins_are_shared_and_unused_ones_are_forgotten() {
        let origins = Origins::default();
        let share = |url: &str| origins.share(ToolUrl::parse(url).unwrap().origin);
        let held = share("https://shop.example/a");
        for other in ["http://shop.example:443/a", "https://shop.example:444/a", "https://a.shop.example/a"] {
            assert_ne!(share(other), held);
        }
        (1..10_000).for_each(|port| drop(share(&format!("https://gone.example:{port}/"))));
        assert!(origins.0.lock().len() < 10);
        assert!(Arc::ptr_eq(&share("https://SHOP.example:443/b"), &held));
    }
}

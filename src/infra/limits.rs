//! Request and call rates, per replica.

use std::hash::Hash;
use std::num::NonZeroU32;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::model::refusal::Refusal;

pub struct Rate<K: Hash + Eq + Clone> {
    setting: &'static str,
    /// `None` when the setting is zero.
    limit: Option<(NonZeroU32, DefaultKeyedRateLimiter<K>)>,
}

impl<K: Hash + Eq + Clone> Rate<K> {
    pub fn new(setting: &'static str, value: u32, quota: fn(NonZeroU32) -> Quota) -> Self {
        Self { setting, limit: NonZeroU32::new(value).map(|value| (value, RateLimiter::keyed(quota(value)))) }
    }

    pub fn check(&self, key: &K) -> Result<(), Refusal> {
        let Some((value, limiter)) = &self.limit else { return Ok(()) };
        let refuse = |wait| Refusal::rate_limited(self.setting, value, wait);
        limiter.check_key(key).map_err(|until| refuse(until.wait_time_from(limiter.clock().now())))
    }

    /// governor frees a key only when asked to.
    pub fn forget_idle(&self) {
        if let Some((_, limiter)) = &self.limit {
            limiter.retain_recent();
        }
    }
}

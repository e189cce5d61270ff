//! The limits that refuse a request when they are reached. Each refusal names its setting, and is counted under it.

use std::fmt::Display;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::telemetry::metrics::METRICS;
use crate::base::budget::Full;
use crate::base::named::named_enum;
use crate::model::refusal::{Code, Refusal};

named_enum! {
    pub enum Limit {
        InFlight = "in_flight",
        OrgInFlight = "org_in_flight",
        OrgSockets = "org_sockets",
        OrgBacklog = "org_backlog",
        OrgCountedCalls = "org_counted_calls",
        BufferedBytes = "buffered_bytes",
        OrgBufferedBytes = "org_buffered_bytes",
        RuntimeWritesPerSecond = "runtime_writes_per_second",
        TestsPerMinute = "tests_per_minute",
        ApiRequestsPerMinute = "api_requests_per_minute",
        CallsPerSecond = "calls_per_second",
        WarmsPerMinute = "warms_per_minute",
    }
}

/// A rate that each replica counts by itself.
pub struct Rate<K: Hash + Eq + Clone> {
    limit: Limit,
    /// `None` when the setting is zero.
    limiter: Option<(NonZeroU32, DefaultKeyedRateLimiter<K>)>,
}

impl Limit {
    /// `value` is the setting's.
    pub fn reached(self, value: impl Display) -> Refusal {
        METRICS.rate_limited.with_label_values(&[self.name()]).inc();
        // What all organisations share is the gateway's overload, not one caller's excess.
        let code =
            if matches!(self, Self::InFlight | Self::BufferedBytes) { Code::Overloaded } else { Code::RateLimited };
        let wait = Duration::from_secs(if matches!(self, Self::OrgBacklog | Self::OrgCountedCalls) { 5 } else { 1 });
        let message = format!("The limit {} = {value} is reached; try again shortly.", self.name());
        Refusal { retry_after: Some(wait), ..Refusal::new(code, message) }
    }

    /// For a limit that knows how long the caller has to wait.
    pub fn reached_for(self, value: impl Display, wait: Duration) -> Refusal {
        Refusal { retry_after: Some(wait), ..self.reached(value) }
    }
}

/// The refusal for memory that an organisation, or the gateway, has no room for.
pub fn no_memory(full: Full) -> Refusal {
    match full {
        Full::Part(limit) => Limit::OrgBufferedBytes.reached(limit),
        Full::Whole(limit) => Limit::BufferedBytes.reached(limit),
    }
}

impl<K: Hash + Eq + Clone> Rate<K> {
    pub fn new(limit: Limit, value: u32, quota: impl Fn(NonZeroU32) -> Quota) -> Self {
        Self { limit, limiter: NonZeroU32::new(value).map(|value| (value, RateLimiter::keyed(quota(value)))) }
    }

    pub fn check(&self, key: &K) -> Result<(), Refusal> {
        let Some((value, limiter)) = &self.limiter else { return Ok(()) };
        let refuse = |wait| self.limit.reached_for(value, wait);
        limiter.check_key(key).map_err(|until| refuse(until.wait_time_from(limiter.clock().now())))
    }

    /// governor frees a key only when asked to.
    pub fn forget_idle(&self) {
        if let Some((_, limiter)) = &self.limiter {
            limiter.retain_recent();
        }
    }
}

//! The pauses that spare a token endpoint.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::failure::Failure;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const REPLACEMENT_INTERVAL: Duration = Duration::from_secs(30);

/// The time after a failed request in which calls get that same failure.
pub struct BackOff {
    pub failure: Failure,
    pub pause: Duration,
    pub failed_at: Instant,
}

/// Limits how often a token is replaced after a 401: once in `REPLACEMENT_INTERVAL`, with a burst of two.
#[derive(Default)]
pub struct Replacements {
    /// When the whole burst will be available again.
    burst_restored_at: Option<Instant>,
}

impl BackOff {
    pub fn new(failure: Failure, pause_secs: u64) -> Self {
        Self { failure, pause: Duration::from_secs(pause_secs), failed_at: Instant::now() }
    }

    /// Even without a pause, the calls that waited for the failed request share its failure. Someone who is mending the
    /// token endpoint wants a test to try at once, so a test waits only for `Retry-After`.
    pub fn ends_at(&self, for_a_test: bool) -> Instant {
        let own = if for_a_test { Duration::ZERO } else { self.pause };
        self.failed_at + own.max(self.failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
    }

    /// A job waits for the pause to end, and a live call is not resent into it.
    pub fn failure(&self) -> Failure {
        let left = self.ends_at(false) - Instant::now();
        let connection_failed = self.failure.connection_failed && left.is_zero();
        Failure { retry_after: Some(left), connection_failed, ..self.failure.clone() }
    }
}

impl Replacements {
    /// False if none is to be had now.
    pub fn take_one(&mut self) -> bool {
        let now = Instant::now();
        let restored_at = self.burst_restored_at.map_or(now, |restored_at| restored_at.max(now));
        let is_available = restored_at <= now + REPLACEMENT_INTERVAL;
        if is_available {
            self.burst_restored_at = Some(restored_at + REPLACEMENT_INTERVAL);
        }
        is_available
    }
}

/// How long before its end a token is renewed.
pub fn renewal_margin(lifetime: Duration) -> Duration {
    (lifetime / 10).min(Duration::from_secs(60))
}

/// A token is renewed early, so a renewal that hangs must leave the call time to use the old one.
pub fn renewal_deadline(now: Instant, deadline: Instant) -> Instant {
    now + (deadline - now) / 4
}

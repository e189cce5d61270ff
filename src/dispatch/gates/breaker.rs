//! The circuit breaker. It spares a person the wait for an endpoint that is known to be down.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use crate::base::clock;
use crate::infra::config;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;

#[derive(Default)]
pub struct Breaker {
    failures_in_a_row: AtomicU32,
    next_probe_at: AtomicI64,
}

impl Breaker {
    /// While open, lets one call through every `open_secs`, as a probe. Says whether this call is one.
    pub fn admit(&self, settings: &config::Breaker) -> Result<bool, Failure> {
        let is_open = settings.failures > 0 && self.failures_in_a_row.load(Relaxed) >= settings.failures;
        let take_probe = |due| (clock::millis(clock::uptime()) >= due).then(|| next_probe(settings));
        if is_open && self.next_probe_at.fetch_update(Relaxed, Relaxed, take_probe).is_err() {
            return Err(Failure::not_sent(Outcome::CircuitOpen, "The tool's endpoint is down"));
        }
        Ok(is_open)
    }

    /// For a probe that a later gate has stopped, so that the next call can be one.
    pub fn release_probe(&self) {
        self.next_probe_at.store(0, Relaxed);
    }

    /// A timeout says nothing about the endpoint if the caller allowed less than the tool's own limit.
    pub fn observe(&self, settings: &config::Breaker, report: &Report, had_full_timeout: bool) {
        match report.outcome() {
            _ if report.failure.as_ref().is_some_and(|failure| !failure.concerns_the_tool()) => {}
            Outcome::Timeout if !had_full_timeout => {}
            Outcome::Timeout | Outcome::Unreachable | Outcome::TlsError => {
                self.next_probe_at.store(next_probe(settings), Relaxed);
                if self.failures_in_a_row.fetch_add(1, Relaxed).saturating_add(1) == settings.failures {
                    METRICS.breakers_opened.inc();
                }
            }
            // Read first, so that the workers do not fight over a healthy tool's cache line.
            _ if report.status.is_some() && self.failures_in_a_row.load(Relaxed) > 0 => {
                self.failures_in_a_row.store(0, Relaxed)
            }
            _ => {}
        }
    }
}

fn next_probe(settings: &config::Breaker) -> clock::Millis {
    clock::millis(clock::uptime() + settings.open_secs.get())
}

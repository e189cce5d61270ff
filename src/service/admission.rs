//! The limits that a call passes before anything is done for it.

use std::sync::Arc;

use governor::Quota;
use tokio::time::Instant;

use super::catalog::Org;
use crate::base::budget::{Budget, Share};
use crate::infra::config;
use crate::infra::limits::{Limit, Rate, reserve_memory};
use crate::model::refusal::Refusal;

pub struct Limiter {
    pub in_flight: Arc<Budget>,
    pub memory: Arc<Budget>,
    /// Counts calls by organisation.
    pub call_rate: Rate<String>,
    result_max_bytes: usize,
}

/// A call's place among those in flight, and its memory. Both are given back when this is dropped.
pub struct Admission {
    pub at: Instant,
    /// Covers the request, and an answer of up to `result_max_bytes`.
    pub memory: Share,
    _slots: Option<[Share; 2]>,
}

impl Limiter {
    pub fn new(limits: &config::Limits) -> Self {
        Self {
            in_flight: Budget::new(limits.in_flight),
            memory: Budget::new(limits.buffered_bytes),
            call_rate: Rate::new(Limit::CallsPerSecond, limits.calls_per_second, Quota::per_second),
            result_max_bytes: limits.result_max_bytes,
        }
    }

    pub fn admit_call(&self, org: &Org, request_bytes: usize) -> Result<Admission, Refusal> {
        self.call_rate.check(&org.id)?;
        self.admit(org, request_bytes)
    }

    /// Without the call rate, for tests, which have a rate of their own.
    pub fn admit(&self, org: &Org, request_bytes: usize) -> Result<Admission, Refusal> {
        let slot = self.in_flight.take(1).ok_or_else(|| Limit::InFlight.reached(self.in_flight.limit()))?;
        let org_slot = org.in_flight.take(1).ok_or_else(|| Limit::OrgInFlight.reached(org.in_flight.limit()))?;
        Ok(Admission { _slots: Some([slot, org_slot]), ..self.admit_job(request_bytes)? })
    }

    /// Takes only memory. Jobs have places of their own, so that they take no live call's.
    pub fn admit_job(&self, request_bytes: usize) -> Result<Admission, Refusal> {
        // The answer's room is reserved now, because once the request is sent the call can no longer be refused.
        let mut memory = self.memory.empty_share();
        reserve_memory(&mut memory, request_bytes + self.result_max_bytes)?;
        Ok(Admission { at: Instant::now(), memory, _slots: None })
    }
}

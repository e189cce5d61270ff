//! The limits that a call passes before anything is done for it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::budget::Share;
use crate::dispatch::webhook::Exchange;
use crate::model::call::Invocation;
use crate::model::refusal::Refusal;
use crate::service::catalog::Org;
use crate::service::gateway::{Gateway, Worker};

/// A call's place among those in flight, held until it ends.
pub struct Admission {
    pub at: Instant,
    /// Covers the request, and an answer of up to `result_max_bytes`.
    pub memory: Share,
    _slots: Option<[Share; 2]>,
}

impl Gateway {
    pub fn admit(&self, org: &Org, request_bytes: usize) -> Result<Admission, Refusal> {
        let Some(slot) = self.in_flight.take(1) else {
            return Err(Refusal::overloaded("in_flight", self.in_flight.limit()));
        };
        let Some(org_slot) = org.in_flight.take(1) else {
            return Err(Refusal::rate_limited("org_in_flight", org.in_flight.limit(), Duration::from_secs(1)));
        };
        Ok(Admission { _slots: Some([slot, org_slot]), ..self.admit_job(request_bytes)? })
    }

    /// Jobs have limits of their own, so that they take no live call's place.
    pub fn admit_job(&self, request_bytes: usize) -> Result<Admission, Refusal> {
        // Reserved now, because once the request is sent the call can no longer be refused.
        let mut memory = self.memory.empty_share();
        memory.reserve(request_bytes + self.config.limits.result_max_bytes)?;
        Ok(Admission { at: Instant::now(), memory, _slots: None })
    }
}

impl Admission {
    pub fn exchange<'a>(
        &'a mut self,
        worker: &'a Worker,
        invocation: &'a Invocation,
        timeout: Duration,
        in_doubt: &'a AtomicBool,
    ) -> Exchange<'a> {
        let limits = &worker.gateway.config.limits;
        Exchange {
            client: &worker.client,
            invocation,
            in_doubt,
            deadline: self.at + timeout,
            response_max_bytes: limits.response_max_bytes,
            memory: &mut self.memory,
            reserved: limits.result_max_bytes,
        }
    }
}

impl Share {
    /// Grows a share of the gateway's memory.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        if self.grow(bytes) { Ok(()) } else { Err(Refusal::overloaded("buffered_bytes", self.limit())) }
    }
}

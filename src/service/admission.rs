//! The limits that a runtime's request passes before anything is done for it.

use std::num::NonZeroU32;

use governor::Quota;
use tokio::time::Instant;

use crate::base::budget::{Full, Share};
use crate::infra::config::Config;
use crate::infra::limits::{Limit, Rate, no_memory};
use crate::infra::tenant::Tenant;
use crate::model::account::OrgSerial;
use crate::model::refusal::Refusal;

pub struct Limiter {
    call_rate: Rate<(OrgSerial, Action)>,
    write_rate: Rate<(OrgSerial, Action)>,
    socket_rate: Rate<OrgSerial>,
    result_max_bytes: usize,
}

/// Each is counted by itself, so that an organisation which has used up its calls can still cancel them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    Call,
    Cancel,
    Retry,
    /// Issuing or spending an `ask_first` token.
    Confirm,
}

/// A call's place among those in flight, and its memory. Both are given back when this is dropped.
pub struct Admission {
    /// When its deadline began.
    pub at: Instant,
    /// Covers the request, and an answer of up to `result_max_bytes`.
    pub memory: Share,
    _slot: Option<Share>,
}

impl Limiter {
    pub fn new(Config { limits, app, .. }: &Config) -> Self {
        // All of an organisation's apps connect again at once when a replica restarts.
        let all_sockets = u32::try_from(app.org_sockets).ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN);
        let socket_quota = |rate: NonZeroU32| Quota::per_second(rate).allow_burst(rate.max(all_sockets));
        Self {
            call_rate: Rate::new(Limit::CallsPerSecond, limits.calls_per_second, Quota::per_second),
            write_rate: Rate::new(Limit::RuntimeWritesPerSecond, limits.runtime_writes_per_second, Quota::per_second),
            socket_rate: Rate::new(Limit::RuntimeWritesPerSecond, limits.runtime_writes_per_second, socket_quota),
            result_max_bytes: limits.result_max_bytes,
        }
    }

    pub fn check_rate(&self, org: &Tenant, action: Action) -> Result<(), Refusal> {
        self.call_rate.check(&(org.serial, action))?;
        if action == Action::Call { Ok(()) } else { self.write_rate.check(&(org.serial, action)) }
    }

    pub fn admit(&self, org: &Tenant, request_bytes: usize, at: Instant) -> Result<Admission, Refusal> {
        let slot = org.in_flight.take(1).map_err(|full| match full {
            Full::Part(limit) => Limit::OrgInFlight.reached(limit),
            Full::Whole(limit) => Limit::InFlight.reached(limit),
        })?;
        Ok(Admission { _slot: Some(slot), ..self.admit_job(org, request_bytes, at)? })
    }

    /// Takes only memory. Jobs have places of their own, so that they take no live call's.
    pub fn admit_job(&self, org: &Tenant, request_bytes: usize, at: Instant) -> Result<Admission, Refusal> {
        // The answer's room is reserved now, because once the request is sent the call can no longer be refused.
        let memory = org.memory.take(request_bytes + self.result_max_bytes).map_err(no_memory)?;
        Ok(Admission { at, memory, _slot: None })
    }

    pub fn admit_socket(&self, org: &Tenant) -> Result<Share, Refusal> {
        let slot = org.app_sockets.take(1).map_err(|_| Limit::OrgSockets.reached(org.app_sockets.limit()))?;
        self.socket_rate.check(&org.serial).map(|()| slot)
    }

    pub fn forget_idle(&self) {
        self.call_rate.forget_idle();
        self.write_rate.forget_idle();
        self.socket_rate.forget_idle();
    }
}

//! What this replica knows about whether a job whose lease has run out has really lost its process.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::clock::{self, Millis};
use crate::model::account::OrgSerial;

#[derive(Default)]
pub struct Holdings(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the lease ends, of each job that is running here or whose result is not saved yet.
    lease_ends: HashMap<(OrgSerial, String), Millis>,
    /// In [`clock::uptime`]. It is `Duration::MAX` from a failure of the store until its next success.
    quiet_until: Duration,
}

impl Holdings {
    pub fn hold(&self, org: OrgSerial, id: &str, lease_end: Millis) {
        self.0.lock().lease_ends.insert((org, id.to_owned()), lease_end);
    }

    pub fn release(&self, org: OrgSerial, id: &str) {
        self.0.lock().lease_ends.remove(&(org, id.to_owned()));
    }

    pub fn store_failed(&self) {
        self.0.lock().quiet_until = Duration::MAX;
    }

    /// Other replicas could not save their results during the outage either, so they get `grace` to do that now.
    pub fn store_worked(&self, grace: Duration) {
        let quiet_until = &mut self.0.lock().quiet_until;
        *quiet_until = (*quiet_until).min(clock::uptime() + grace);
    }

    /// False while one of the organisation's expired leases is this replica's own, or may be a living replica's.
    pub fn may_take_over(&self, org: OrgSerial, now: Millis) -> bool {
        let state = self.0.lock();
        let holds_an_expired_one = state.lease_ends.iter().any(|((owner, _), end)| *owner == org && *end <= now);
        clock::uptime() >= state.quiet_until && !holds_an_expired_one
    }
}

//! The pools of threads that lend each other connections, so that a quiet tool needs only one.
//!
//! A connection's bytes are always moved by the thread that opened it, and it always returns to that thread's pool.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::Egress;
use super::connection::Connection;
use super::pool::{Destination, Pool};
use crate::infra::config;

/// A call on a borrowed connection wakes two threads. So a thread that borrows this often for one destination between
/// two sweeps opens connections of its own.
const MAX_LOANS: u32 = 100;

/// One thread's view of all the pools.
pub struct Pools {
    all: Arc<[Arc<Mutex<Pool>>]>,
    /// The place of this thread's pool among them.
    pub(super) own: usize,
    loans: Mutex<HashMap<Destination, u32>>,
}

impl Pools {
    /// One for each of `threads`.
    pub fn shared_by(threads: usize, limits: &config::Pool) -> impl Iterator<Item = Self> + use<> {
        let all: Arc<[_]> = (0..threads).map(|_| Arc::new(Mutex::new(Pool::new(limits.clone())))).collect();
        (0..threads).map(move |own| Self { all: Arc::clone(&all), own, loans: Mutex::default() })
    }

    /// For a thread whose other work must not delay the workers' calls.
    pub fn apart(limits: &config::Pool) -> Self {
        Self::shared_by(1, limits).next().expect("one was asked for")
    }

    pub(super) fn take(&self, destination: &Destination, egress: &Egress, org: Option<&str>) -> Option<Connection> {
        let own = self.own().take(destination, egress, org);
        own.or_else(|| self.borrow(destination, egress, org))
    }

    pub(super) fn own(&self) -> MutexGuard<'_, Pool> {
        self.all[self.own].lock()
    }

    pub(super) fn home_of(&self, connection: &Connection) -> MutexGuard<'_, Pool> {
        self.all[connection.home].lock()
    }

    /// Locks one at a time.
    pub(super) fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Pool>> {
        self.all.iter().map(|pool| pool.lock())
    }

    pub(super) fn sweep(&self, egress: &Egress) {
        self.own().sweep(egress);
        *self.loans.lock() = HashMap::default();
    }

    fn borrow(&self, destination: &Destination, egress: &Egress, org: Option<&str>) -> Option<Connection> {
        let mut loans = self.loans.lock();
        if loans.get(destination) == Some(&MAX_LOANS) {
            return None;
        }
        let mut others = self.all[self.own + 1..].iter().chain(&self.all[..self.own]);
        let connection = others.find_map(|pool| pool.lock().take(destination, egress, org))?;
        *loans.entry(destination.clone()).or_default() += 1;
        Some(connection)
    }
}

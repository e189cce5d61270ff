//! One worker's open connections.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::connection::Connection;
use super::{Egress, Origin};
use crate::infra::config;

/// An HTTP/1.1 connection is here only while idle; an HTTP/2 one stays while its streams run.
pub(super) struct Pool {
    limits: config::Pool,
    by_destination: HashMap<Destination, Vec<Connection>>,
    len: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub origin: Arc<Origin>,
    /// The client certificate's serial, so that no tool uses a connection that another one signed in on.
    pub identity: Option<std::num::NonZero<u64>>,
}

impl Pool {
    pub fn new(limits: config::Pool) -> Self {
        Self { limits, by_destination: HashMap::default(), len: 0 }
    }

    /// The most recently used connection that has room and that `org` would be permitted to dial, by the same route.
    pub fn take(&mut self, destination: &Destination, egress: &Egress, org: Option<&str>) -> Option<Connection> {
        let (policy, tls, now) = (egress.policy.load(), egress.tls.load(), Instant::now());
        let connections = self.by_destination.get_mut(destination)?;
        let index = connections.iter().rposition(|connection| {
            connection.has_room()
                && connection.is_usable(now)
                && connection.opened >= tls.trusted_since
                && policy.permit(&destination.origin, connection.permit.address().ip(), org) == Ok(connection.permit)
        })?;
        connections[index].last_used = now;
        connections[index].share().or_else(|| {
            self.len -= 1;
            Some(connections.remove(index))
        })
    }

    /// Closes the connection instead when the pool is full, or for a one-off when it is half full.
    pub fn put(&mut self, destination: &Destination, connection: Connection, is_one_off: bool) {
        let most = if is_one_off { self.limits.max_idle / 2 } else { self.limits.max_idle };
        let connections = self.by_destination.entry(destination.clone()).or_default();
        if self.len < most && connections.len() < self.limits.max_idle_per_origin {
            connections.push(connection);
            self.len += 1;
        }
    }

    pub fn evict(&mut self, destination: &Destination, unwanted: impl Fn(&Connection) -> bool) {
        if let Some(connections) = self.by_destination.get_mut(destination) {
            self.len -= connections.extract_if(.., |connection| unwanted(connection)).count();
        }
    }

    /// Drops what is closed, stale, or no longer trusted, or permitted to no organisation.
    pub fn sweep(&mut self, egress: &Egress) {
        let (policy, tls) = (egress.policy.load(), egress.tls.load());
        let (idle_timeout, max_age) = (self.limits.idle_timeout_secs.get(), self.limits.max_age_secs.get());
        self.by_destination.retain(|destination, connections| {
            connections.retain(|connection| {
                connection.is_usable(Instant::now())
                    && connection.last_used.elapsed() < idle_timeout
                    && connection.opened.elapsed() < max_age
                    && connection.opened >= tls.trusted_since
                    && policy.permits_anyone(&destination.origin, connection.permit.address().ip())
            });
            !connections.is_empty()
        });
        self.len = self.by_destination.values().map(Vec::len).sum();
    }
}

//! One thread's open connections.

use std::sync::Arc;
use std::time::{Duration, Instant};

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
pub struct Destination {
    pub(super) origin: Arc<Origin>,
    /// The client certificate's serial, so that no tool uses a connection that another one signed in on.
    pub(super) identity: Option<std::num::NonZero<u64>>,
}

/// A connection's claim to a place in the pool.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// It has carried a call to a tool's own endpoint. In a full pool it replaces one of the organisation that holds most.
    Call,
    /// It was warmed, fetched a token, or leads where a model chose. It replaces no other.
    Spare,
}

impl Pool {
    pub fn new(limits: config::Pool) -> Self {
        Self { limits, by_destination: HashMap::default(), len: 0 }
    }

    /// The most recently used connection that has room and that `org` may use.
    pub fn take(&mut self, destination: &Destination, egress: &Egress, org: Option<&str>) -> Option<Connection> {
        let (connections, now) = (self.by_destination.get_mut(destination)?, Instant::now());
        let index = connections.iter().rposition(|connection| {
            connection.has_room() && connection.is_usable(now) && is_allowed(connection, destination, egress, org)
        })?;
        connections[index].last_used = now;
        connections[index].share().or_else(|| {
            self.len -= 1;
            Some(connections.remove(index))
        })
    }

    /// Whether `org` may use a connection that has yet to reach half of either limit on its life.
    pub fn has_lasting(&self, destination: &Destination, egress: &Egress, org: Option<&str>) -> bool {
        let (idle_timeout, max_age) = self.lifetimes();
        self.by_destination.get(destination).into_iter().flatten().any(|connection| {
            connection.is_within(idle_timeout / 2, max_age / 2) && is_allowed(connection, destination, egress, org)
        })
    }

    /// Closes the connection instead if there is no place for it.
    pub fn put(&mut self, destination: Destination, mut connection: Connection, priority: Priority) {
        let has_place = self.by_destination.get(&destination).map_or(0, Vec::len) < self.limits.max_idle_per_origin
            && match priority {
                Priority::Call => self.len < self.limits.max_idle || self.make_room_for(connection.opener()),
                Priority::Spare => self.has_spare_room_for(connection.opener()),
            };
        if has_place {
            connection.is_spare = priority == Priority::Spare;
            self.by_destination.entry(destination).or_default().push(connection);
            self.len += 1;
        }
    }

    /// True while a place is free and the spare connections of `org` take less than a quarter of them all.
    pub fn has_spare_room_for(&self, org: &str) -> bool {
        let quarter = self.limits.max_idle.div_ceil(4);
        let held = || self.connections().filter(|(_, one)| one.is_spare && one.opener() == org).count();
        self.len < self.limits.max_idle && (self.len < quarter || held() < quarter)
    }

    pub fn evict(&mut self, destination: &Destination, unwanted: impl Fn(&Connection) -> bool) {
        if let Some(connections) = self.by_destination.get_mut(destination) {
            self.len -= connections.extract_if(.., |connection| unwanted(connection)).count();
        }
    }

    /// Drops what is closed, stale, or no longer trusted, or permitted to no organisation.
    pub fn sweep(&mut self, egress: &Egress) {
        let (policy, tls, (idle_timeout, max_age)) = (egress.policy.load(), egress.tls.load(), self.lifetimes());
        self.by_destination.retain(|destination, connections| {
            connections.retain(|connection| {
                connection.is_within(idle_timeout, max_age)
                    && connection.opened >= tls.trusted_since
                    && policy.permits_anyone(&destination.origin, connection.permit.address().ip())
            });
            !connections.is_empty()
        });
        self.len = self.by_destination.values().map(Vec::len).sum();
    }

    /// Closes the longest idle connection of the organisation that holds most, counting the new one of `org`. A tie goes
    /// against `org`, so this is false if that has none and no other has two.
    fn make_room_for(&mut self, org: &str) -> bool {
        let mut held = HashMap::from_iter([(org, 1_usize)]);
        self.connections().for_each(|(_, connection)| *held.entry(connection.opener()).or_default() += 1);
        let (largest, _) =
            held.into_iter().max_by_key(|(holder, count)| (*count, *holder == org)).expect("it has `org`");
        let theirs = self.connections().filter(|(_, connection)| connection.opener() == largest);
        let Some((destination, oldest)) = theirs.min_by_key(|(_, connection)| connection.last_used) else {
            return false;
        };
        let (destination, oldest) = (destination.clone(), oldest.id());
        self.evict(&destination, |connection| connection.id() == oldest);
        true
    }

    fn connections(&self) -> impl Iterator<Item = (&Destination, &Connection)> {
        self.by_destination.iter().flat_map(|(destination, all)| all.iter().map(move |one| (destination, one)))
    }

    fn lifetimes(&self) -> (Duration, Duration) {
        (self.limits.idle_timeout_secs.get(), self.limits.max_age_secs.get())
    }
}

/// Whether `org` would be permitted to dial it now, by the same route.
fn is_allowed(connection: &Connection, destination: &Destination, egress: &Egress, org: Option<&str>) -> bool {
    let address = connection.permit.address().ip();
    connection.opened >= egress.tls.load().trusted_since
        && egress.policy.load().permit(&destination.origin, address, org) == Ok(connection.permit)
}

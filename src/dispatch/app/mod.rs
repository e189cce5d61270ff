//! App tools: the person's own app answers a call over its session's WebSocket.

pub mod frames;
mod link;
pub mod relay;
mod socket;
pub mod token;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use link::{AppCall, Link};
pub use relay::Relay;
pub use socket::serve;

use crate::model::id::RuntimeId;
use crate::model::outcome::{Outcome, Reach, Report};
use crate::service::catalog::{Org, OrgSerial};

/// The sockets open on this replica: at most one for each session.
#[derive(Default)]
pub struct Sockets(Mutex<HashMap<(OrgSerial, RuntimeId), Arc<Link>>>);

impl Sockets {
    pub fn link(&self, org: &Org, session_id: &RuntimeId) -> Option<Arc<Link>> {
        self.0.lock().get(&(org.serial, session_id.clone())).cloned()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn attach(&self, org: &Org, session_id: &RuntimeId, link: &Arc<Link>) {
        if let Some(older) = self.0.lock().insert((org.serial, session_id.clone()), Arc::clone(link)) {
            older.close(frames::Closing::replaced());
        }
    }

    fn detach(&self, org: &Org, session_id: &RuntimeId, link: &Arc<Link>) {
        let (mut links, key) = (self.0.lock(), (org.serial, session_id.clone()));
        if links.get(&key).is_some_and(|current| Arc::ptr_eq(current, link)) {
            links.remove(&key);
        }
    }
}

pub fn not_connected() -> Report {
    Report::not_sent(Outcome::AppUnavailable, "The person's app is not connected, so this tool cannot be used now")
}

fn disconnected() -> Report {
    Report::failed(Outcome::AppUnavailable, Reach::MaybeDelivered, "The person's app disconnected before it answered")
}

fn late(in_doubt: bool) -> Report {
    Report::failed(Outcome::Timeout, Reach::unanswered(in_doubt), "The person's app did not answer in time")
}

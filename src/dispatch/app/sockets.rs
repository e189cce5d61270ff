//! The app sockets that are open on this replica: at most one for each session.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::connection::AppConnection;
use super::frames::Closing;
use crate::model::account::OrgSerial;
use crate::model::id::RuntimeId;

#[derive(Default)]
pub struct Sockets(Mutex<HashMap<(OrgSerial, RuntimeId), Arc<AppConnection>>>);

impl Sockets {
    pub fn get(&self, org: OrgSerial, session_id: &RuntimeId) -> Option<Arc<AppConnection>> {
        self.0.lock().get(&(org, session_id.clone())).cloned()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn attach(&self, org: OrgSerial, session_id: &RuntimeId, connection: &Arc<AppConnection>) {
        if let Some(older) = self.0.lock().insert((org, session_id.clone()), Arc::clone(connection)) {
            older.close(Closing::replaced());
        }
    }

    pub fn detach(&self, org: OrgSerial, session_id: &RuntimeId, connection: &Arc<AppConnection>) {
        let (mut connections, key) = (self.0.lock(), (org, session_id.clone()));
        if connections.get(&key).is_some_and(|current| Arc::ptr_eq(current, connection)) {
            connections.remove(&key);
        }
    }
}

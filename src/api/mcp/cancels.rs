//! The calls that `notifications/cancelled` can reach, on any worker of this replica.
//!
//! That notification names a request by an id which each client counts up by itself. So every client that initialises is
//! given a random `Mcp-Session-Id`, and can cancel only what was sent under it. Nothing else is kept of a session.

use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::SetOnce;

use crate::dispatch::mcp::SESSION_ID;
use crate::model::account::OrgSerial;
use crate::model::id;

#[derive(Default)]
pub struct Cancels(Mutex<HashMap<RequestKey, Arc<SetOnce<()>>>>);

/// It holds a hash, because the client chooses the length of both ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestKey(OrgSerial, [u8; 32]);

struct Listed<'a> {
    cancels: &'a Cancels,
    key: RequestKey,
    cancelled: Arc<SetOnce<()>>,
}

pub fn issue_session_id(headers: &mut HeaderMap) {
    headers.insert(SESSION_ID, id::unique_header(id::generate("mcp_")));
}

impl RequestKey {
    /// `None` for a client without a session id, which cannot be told from any other.
    pub fn of(org: OrgSerial, headers: &HeaderMap, request_id: &str) -> Option<Self> {
        let session = headers.get(SESSION_ID).filter(|session| !session.is_empty())?;
        Some(Self(
            org,
            Sha256::new().chain_update(session).chain_update("\n").chain_update(request_id).finalize().into(),
        ))
    }
}

impl Cancels {
    pub fn cancel(&self, key: RequestKey) {
        if let Some(cancelled) = self.0.lock().get(&key) {
            let _ = cancelled.set(());
        }
    }

    /// A cancel drops `serving`, just as a client that hangs up does.
    pub async fn unless_cancelled<T>(&self, key: Option<RequestKey>, serving: impl Future<Output = T>) -> Option<T> {
        let Some(key) = key else { return Some(serving.await) };
        let listed = Listed { cancels: self, key, cancelled: Arc::default() };
        self.0.lock().insert(key, Arc::clone(&listed.cancelled));
        tokio::select! {
            biased;
            output = serving => Some(output),
            _ = listed.cancelled.wait() => None,
        }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let mut listed = self.cancels.0.lock();
        // A client may have used the id again for a later request.
        if listed.get(&self.key).is_some_and(|latest| Arc::ptr_eq(latest, &self.cancelled)) {
            listed.remove(&self.key);
        }
    }
}

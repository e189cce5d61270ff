//! Tells the other replicas that this one has a session's socket.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::Relay;
use super::message::Message;
use crate::base::clock;
use crate::infra::store::app_sockets::{self, SocketLease};
use crate::infra::store::{self, Store, relay};
use crate::infra::tenant::Tenant;
use crate::model::id::RuntimeId;

const RENEW_EVERY: Duration = Duration::from_secs(300);
/// An app can connect while the store is down, and its lease is written once the store is back.
const FIRST_TRY: Duration = Duration::from_secs(1);
const RETRY_MS: std::ops::Range<u64> = 1000..3000;

pub struct LeaseKeeper<'a> {
    relay: &'a Relay,
    store: Store,
    session_id: &'a RuntimeId,
    lease: SocketLease,
    /// How the last try went: whether this socket was the newest.
    held: Option<bool>,
}

impl<'a> LeaseKeeper<'a> {
    pub async fn take(relay: &'a Relay, org: &Arc<Tenant>, session_id: &'a RuntimeId) -> Self {
        let lease = SocketLease {
            org_id: org.id.clone(),
            session_id: session_id.to_string(),
            replica: relay.replica.clone(),
            turn: clock::now_micros(),
        };
        let mut this = Self { relay, store: relay.store.of(org), session_id, lease, held: None };
        this.held = timeout(FIRST_TRY, this.write(true)).await.ok().and_then(Result::ok);
        this
    }

    /// Renews the lease, and resolves once another replica has a newer socket.
    pub async fn lost(&mut self, contested: &Notify) {
        while self.held != Some(false) {
            let retry = Duration::from_millis(rand::random_range(RETRY_MS));
            let _ = timeout(self.held.map_or(retry, |_| RENEW_EVERY), contested.notified()).await;
            self.held = self.write(false).await.ok();
        }
    }

    /// If this fails, the row expires, and until then its calls are told that the app is gone.
    pub async fn release(self) {
        let lease = self.lease;
        let _ = self.store.write(move |db| Box::pin(async move { app_sockets::release(db, &lease).await })).await;
    }

    /// A socket that `just_opened` is the newest, whatever the replicas' clocks say.
    async fn write(&mut self, just_opened: bool) -> store::Result<bool> {
        let mut lease = self.lease.clone();
        let notice = Message::Contested { org_id: lease.org_id.clone(), session_id: self.session_id.clone() };
        let notice = notice.seal(&self.relay.keyring);
        let writing = self.store.write(move |db| {
            Box::pin(async move {
                let earlier = app_sockets::lock(db, &lease.org_id, &lease.session_id).await?;
                if let Some((_, turn)) = earlier.as_ref().filter(|_| just_opened) {
                    lease.turn = lease.turn.max(turn + 1);
                }
                let held = app_sockets::hold(db, &lease, clock::now() + clock::millis(RENEW_EVERY * 3)).await?;
                if let Some((replica, _)) = earlier.filter(|(replica, _)| held && *replica != lease.replica) {
                    relay::post(db, &replica, &notice).await?;
                }
                app_sockets::beat(db, &lease.replica).await?;
                Ok((held, lease))
            })
        });
        let held;
        (held, self.lease) = writing.await?;
        Ok(held)
    }
}

//! Tells the other replicas that this one has a session's socket.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::Message;
use crate::base::clock;
use crate::infra::store::app_sockets::{self, Holding};
use crate::infra::store::{self, relay};
use crate::model::id::RuntimeId;
use crate::service::gateway::Gateway;

const RENEW_EVERY: Duration = Duration::from_secs(300);
/// An app can connect while the store is down, and is announced once that is back.
const FIRST_TRY: Duration = Duration::from_secs(1);
const RETRY_MS: std::ops::Range<u64> = 1000..3000;

pub struct Announcement<'a> {
    gateway: &'a Gateway,
    session_id: &'a RuntimeId,
    holding: Holding,
    /// How the last try went: whether this socket was the newest.
    held: Option<bool>,
}

impl<'a> Announcement<'a> {
    /// `None` where there is no relay.
    pub async fn make(gateway: &'a Gateway, org_id: &str, session_id: &'a RuntimeId) -> Option<Self> {
        let holding = Holding {
            org_id: org_id.to_owned(),
            session_id: session_id.to_string(),
            replica: gateway.relay.as_ref()?.replica.clone(),
            turn: clock::now_micros(),
        };
        let mut this = Self { gateway, session_id, holding, held: None };
        this.held = timeout(FIRST_TRY, this.announce(true)).await.ok().and_then(Result::ok);
        Some(this)
    }

    /// Keeps the announcement up, and resolves once another replica has a newer socket.
    pub async fn lost(&mut self, contested: &Notify) {
        while self.held != Some(false) {
            let retry = Duration::from_millis(rand::random_range(RETRY_MS));
            let _ = timeout(self.held.map_or(retry, |_| RENEW_EVERY), contested.notified()).await;
            self.held = self.announce(false).await.ok();
        }
    }

    /// If this fails, the row expires, and until then its calls are told that the app is gone.
    pub async fn withdraw(self) {
        let holding = self.holding;
        let _ =
            self.gateway.store.write(move |db| Box::pin(async move { app_sockets::release(db, &holding).await })).await;
    }

    /// A socket that `just_opened` is the newest, whatever the replicas' clocks say.
    async fn announce(&mut self, just_opened: bool) -> store::Result<bool> {
        let mut holding = self.holding.clone();
        let notice = Message::Contested { org_id: holding.org_id.clone(), session_id: self.session_id.clone() };
        let notice = notice.seal(&self.gateway.keyring);
        let announcing = self.gateway.store.write(move |db| {
            Box::pin(async move {
                let earlier = app_sockets::lock(db, &holding.org_id, &holding.session_id).await?;
                if let Some((_, turn)) = earlier.as_ref().filter(|_| just_opened) {
                    holding.turn = holding.turn.max(turn + 1);
                }
                let held = app_sockets::hold(db, &holding, clock::now() + clock::millis(RENEW_EVERY * 3)).await?;
                if let Some((replica, _)) = earlier.filter(|(replica, _)| held && *replica != holding.replica) {
                    relay::post(db, &replica, &notice).await?;
                }
                app_sockets::beat(db, &holding.replica).await?;
                Ok((held, holding))
            })
        });
        let held;
        (held, self.holding) = announcing.await?;
        Ok(held)
    }
}

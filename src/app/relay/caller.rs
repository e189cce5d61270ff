//! The side of the replica that got the call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Message, Relay, RelayedCall, post};
use crate::app::{self, AppCall};
use crate::clock;
use crate::gateway::Gateway;
use crate::metrics::METRICS;
use crate::outcome::Report;
use crate::store::{app_sockets, relay};
use crate::tool::{Definition, no_parameters};

/// A replica that leaves a letter unread for this long is taken for dead.
const PICKUP: Duration = Duration::from_millis(1500);

/// Takes the call back, or cancels it, when nobody waits for it any more.
struct Awaiting<'a> {
    relay: &'a Relay,
    gateway: &'a Arc<Gateway>,
    holder: String,
    id: String,
}

impl Relay {
    pub async fn call(&self, gateway: &Arc<Gateway>, org_id: &str, tool: &Definition, call: AppCall<'_>) -> Report {
        let relayed = timeout_at(call.deadline, self.relay(gateway, org_id, tool, &call)).await;
        relayed
            .map_or_else(|_| app::late(call.in_doubt.load(Relaxed)), |report| report.unwrap_or_else(app::not_connected))
    }

    /// `None` if the app provably did not get the call.
    async fn relay(
        &self,
        gateway: &Arc<Gateway>,
        org_id: &str,
        tool: &Definition,
        call: &AppCall<'_>,
    ) -> Option<Report> {
        let (org, session) = (org_id.to_owned(), call.invocation.session_id.clone()?);
        let finding =
            gateway.store.query(move |db| Box::pin(async move { app_sockets::holder(db, &org, &session).await }));
        let holder = finding.await.ok()?.filter(|holder| *holder != self.replica)?;

        let relayed = RelayedCall {
            from: self.replica.clone(),
            org_id: org_id.to_owned(),
            invocation: call.invocation.clone(),
            tool: Definition { parameters: no_parameters(), ..tool.clone() },
            timeout_ms: clock::millis(call.deadline - Instant::now()),
        };
        let letter = Message::Call(Box::new(relayed)).seal(&gateway.keyring);
        let (reply, mut replied) = oneshot::channel();
        self.awaited.lock().insert(letter.id.clone(), reply);
        let awaiting = Awaiting { relay: self, gateway, holder: holder.clone(), id: letter.id.clone() };
        call.in_doubt.store(true, Relaxed);
        METRICS.app_calls_relayed.inc();
        post(gateway, holder, letter).await;

        tokio::select! {
            report = &mut replied => return report.ok(),
            () = sleep(PICKUP) => {}
        }
        if withdraw(gateway, awaiting.id.clone()).await {
            self.awaited.lock().remove(&awaiting.id);
        }
        replied.await.ok()
    }
}

async fn withdraw(gateway: &Gateway, id: String) -> bool {
    gateway.store.write(move |db| Box::pin(async move { relay::withdraw(db, &id).await })).await.unwrap_or(false)
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        if self.relay.awaited.lock().remove(&self.id).is_none() {
            return;
        }
        let (gateway, holder, call) = (Arc::clone(self.gateway), self.holder.clone(), self.id.clone());
        tokio::spawn(async move {
            if !withdraw(&gateway, call.clone()).await {
                post(&gateway, holder, Message::Cancel { call }.seal(&gateway.keyring)).await;
            }
        });
    }
}

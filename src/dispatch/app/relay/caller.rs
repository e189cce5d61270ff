//! The side of the replica that got the call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::{Message, Relay, RelayedCall, post};
use crate::base::clock;
use crate::dispatch::app::{self, AppCall};
use crate::infra::store::app_sockets;
use crate::infra::store::relay::{self, Letter};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::outcome::Report;
use crate::model::tool::{Definition, no_parameters};
use crate::service::gateway::Gateway;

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
        let (reply, replied) = oneshot::channel();
        call.in_doubt.store(true, Relaxed);
        METRICS.app_calls_relayed.inc();
        tokio::spawn(follow(Arc::clone(gateway), holder, letter, reply));
        replied.await.ok()
    }
}

/// A task of its own, so that a call that nobody waits for any more is still taken back or cancelled.
async fn follow(gateway: Arc<Gateway>, holder: String, letter: Letter, mut reply: oneshot::Sender<Report>) {
    let Some(relay) = &gateway.relay else { return };
    let (id, (result, resulted)) = (letter.id.clone(), oneshot::channel());
    relay.awaited.lock().insert(id.clone(), (holder.clone(), result));
    if post(&gateway, &holder, letter).await {
        tokio::select! {
        resulted = resulted => if let Ok(report) = resulted {
            return drop(reply.send(report));
        },
        () = reply.closed() => {}
        }
    }
    relay.awaited.lock().remove(&id);

    let cancel = Message::Cancel { call: id.clone() }.seal(&gateway.keyring);
    let withdrawn = gateway.store.write(move |db| Box::pin(async move { relay::withdraw(db, &id).await })).await;
    if !withdrawn.unwrap_or(false) {
        let _ = reply.send(app::disconnected());
        post(&gateway, &holder, cancel).await;
    }
}

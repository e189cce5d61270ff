//! Reads this replica's letters, and serves the calls among them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::{Message, Relay, RelayedCall, post};
use crate::base::clock;
use crate::dispatch::app::{self, AppCall};
use crate::dispatch::shape::Shaping;
use crate::infra::store::{self, app_sockets, relay};
use crate::model::outcome::Report;
use crate::service::gateway::Gateway;

/// In case a notification is lost.
const POLL_EVERY: Duration = Duration::from_millis(250);
const BEAT_EVERY: Duration = Duration::from_millis(500);

pub async fn read_forever(gateway: Arc<Gateway>) {
    let Some(relay) = &gateway.relay else { return };
    let reading = async {
        loop {
            let notified = timeout(POLL_EVERY, relay.arrived.notified()).await.is_ok();
            if notified || gateway.sockets.count() > 0 || !relay.awaited.lock().is_empty() {
                read(&gateway, relay).await;
            }
        }
    };
    let beating = async {
        loop {
            sleep(BEAT_EVERY).await;
            // The catalog's sync reports a store that is down.
            let _ = beat(&gateway, relay).await;
        }
    };
    tokio::join!(reading, beating, relay::listen_forever(&gateway.config.store.url, &relay.replica, &relay.arrived));
}

/// Shows that this replica lives, and stops waiting for those that do not.
async fn beat(gateway: &Gateway, relay: &Relay) -> store::Result<()> {
    if gateway.sockets.count() > 0 {
        let replica = relay.replica.clone();
        gateway.store.query(move |db| Box::pin(async move { app_sockets::beat(db, &replica).await })).await?;
    }
    // Only calls from before the look, since a later one may have gone to a replica that has just come.
    let calls: Vec<_> = relay.awaited.lock().iter().map(|(id, (holder, _))| (id.clone(), holder.clone())).collect();
    if !calls.is_empty() {
        let live = gateway.store.query(|db| Box::pin(app_sockets::live_replicas(db))).await?;
        for (id, _) in calls.iter().filter(|(_, holder)| !live.contains(holder)) {
            relay.awaited.lock().remove(id);
        }
    }
    Ok(())
}

async fn read(gateway: &Arc<Gateway>, relay: &Relay) {
    let replica = relay.replica.clone();
    // One statement, so it needs no transaction.
    let letters = gateway.store.query(move |db| Box::pin(async move { relay::take(db, &replica).await })).await;
    for letter in letters.unwrap_or_default() {
        match Message::open(&letter, &gateway.keyring) {
            Some(Message::Call(call)) => {
                let (cancel, cancelled) = oneshot::channel();
                relay.served.lock().insert(letter.id.clone(), cancel);
                tokio::spawn(serve(Arc::clone(gateway), letter.id, call, cancelled));
            }
            Some(Message::Result { call, report }) => {
                relay.awaited.lock().remove(&call).map(|(_, reply)| reply.send(*report));
            }
            Some(Message::Cancel { call }) => drop(relay.served.lock().remove(&call)),
            Some(Message::Contested { org_id, session_id }) => {
                if let Some(link) = gateway.catalog.org(&org_id).and_then(|org| gateway.sockets.link(&org, &session_id))
                {
                    link.contested.notify_one();
                }
            }
            None => tracing::warn!("cannot open another replica's message: its TOOL_SECRET_KEY is unknown here"),
        }
    }
}

async fn serve(gateway: Arc<Gateway>, id: String, call: Box<RelayedCall>, cancelled: oneshot::Receiver<()>) {
    // Makes a stopping process wait for the result to be posted. The caller's replica applied the limits.
    let _slot = gateway.in_flight.take(1);
    let deadline = Instant::now() + clock::duration(call.timeout_ms);
    let report = tokio::select! {
        biased;
        _ = cancelled => return,
        report = call_app(&gateway, &call, deadline) => Box::new(report.unwrap_or_else(app::not_connected)),
    };
    gateway.relay.as_ref().map(|relay| relay.served.lock().remove(&id));
    let result = Message::Result { call: id, report };
    while !post(&gateway, &call.from, result.seal(&gateway.keyring)).await && Instant::now() < deadline {
        sleep(POLL_EVERY).await;
    }
}

async fn call_app(gateway: &Gateway, call: &RelayedCall, deadline: Instant) -> Option<Report> {
    let link = gateway.sockets.link(&*gateway.catalog.org(&call.org_id)?, call.invocation.session_id.as_ref()?)?;
    let call = AppCall {
        invocation: &call.invocation,
        action_only: call.tool.action_only,
        shaping: &Shaping::new(&call.tool, gateway.config.limits.result_max_bytes),
        deadline,
        in_doubt: &Arc::default(),
    };
    Some(link.call(call).await)
}

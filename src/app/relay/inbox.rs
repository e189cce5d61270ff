//! Reads this replica's letters, and serves the calls among them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::{Message, Relay, RelayedCall, post};
use crate::app::{self, AppCall};
use crate::clock;
use crate::gateway::Gateway;
use crate::outcome::Report;
use crate::shape::Shaping;
use crate::store::relay;

/// In case a notification is lost.
const POLL_EVERY: Duration = Duration::from_millis(250);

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
    tokio::join!(reading, relay::listen_forever(&gateway.config.store.url, &relay.replica, &relay.arrived));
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
                relay.awaited.lock().remove(&call).map(|reply| reply.send(*report));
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
    let report = tokio::select! {
        biased;
        _ = cancelled => return,
        report = call_app(&gateway, &call) => Box::new(report.unwrap_or_else(app::not_connected)),
    };
    gateway.relay.as_ref().map(|relay| relay.served.lock().remove(&id));
    post(&gateway, call.from, Message::Result { call: id, report }.seal(&gateway.keyring)).await;
}

async fn call_app(gateway: &Gateway, call: &RelayedCall) -> Option<Report> {
    let link = gateway.sockets.link(&*gateway.catalog.org(&call.org_id)?, call.invocation.session_id.as_ref()?)?;
    let call = AppCall {
        invocation: &call.invocation,
        action_only: call.tool.action_only,
        shaping: &Shaping::new(&call.tool, gateway.config.limits.result_max_bytes),
        deadline: Instant::now() + clock::duration(call.timeout_ms),
        in_doubt: &Arc::default(),
    };
    Some(link.call(call).await)
}

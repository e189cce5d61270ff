//! Carries an app call to the replica that has its socket, and the result back, in sealed rows.
//! This is the side of the replica that got the call; [`Inbox`] is the other.

mod inbox;
mod lease;
mod message;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

pub use self::inbox::Inbox;
pub use self::lease::LeaseKeeper;
use self::message::{Message, RelayedCall};
use super::connection::{AppCall, disconnected, late, not_connected};
use crate::base::clock;
use crate::infra::store::relay::{self, Letter};
use crate::infra::store::{Store, app_sockets};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Tenant;
use crate::model::id;
use crate::model::report::Report;
use crate::model::schema::no_parameters;
use crate::model::seal::Keyring;
use crate::model::tool::{Definition, ToolRecord, stored};

pub struct Relay {
    store: Store,
    keyring: Arc<Keyring>,
    /// Names this process, and is its notification channel.
    replica: String,
    /// The calls that wait for a result, by the id of their letter, each with the replica that it went to.
    awaited: Mutex<HashMap<String, (String, oneshot::Sender<Report>)>>,
}

impl Relay {
    /// `None` where there can be no other replica, or nothing can be sealed for one.
    pub fn new(store: &Store, keyring: &Arc<Keyring>) -> Option<Arc<Self>> {
        let (store, keyring, replica) = (store.in_own_lane(), Arc::clone(keyring), id::generate("replica_"));
        (store.is_shared() && keyring.current.is_some())
            .then(|| Arc::new(Self { store, keyring, replica, awaited: Mutex::default() }))
    }

    pub(super) async fn call(self: &Arc<Self>, org: &Arc<Tenant>, tool: &ToolRecord, call: AppCall<'_>) -> Report {
        match timeout_at(call.deadline, self.forward(org, tool, &call)).await {
            Ok(Some(report)) => report,
            Ok(None) => not_connected().into(),
            Err(_) => late(call.in_doubt.load(Relaxed)).into(),
        }
    }

    /// `None` if the app provably did not get the call.
    async fn forward(self: &Arc<Self>, org: &Arc<Tenant>, tool: &ToolRecord, call: &AppCall<'_>) -> Option<Report> {
        let (store, org_id, session) = (self.store.of(org), org.id.clone(), call.invocation.session_id.clone()?);
        let finding = store.query(move |db| Box::pin(async move { app_sockets::holder(db, &org_id, &session).await }));
        let holder = finding.await.ok()?.filter(|holder| *holder != self.replica)?;

        let relayed = RelayedCall {
            from: self.replica.clone(),
            org_id: tool.org_id.clone(),
            org_created_at: Some(org.created_at),
            invocation: call.invocation.clone(),
            tool: stored::encode(&Definition { parameters: no_parameters(), ..tool.definition.clone() }),
            timeout_ms: clock::millis(call.deadline - Instant::now()),
        };
        let keyring = Arc::clone(&self.keyring);
        let letter =
            org.lane.sized(call.invocation.size(), move || Message::Call(Box::new(relayed)).seal(&keyring)).await;
        let (reply, replied) = oneshot::channel();
        call.in_doubt.store(true, Relaxed);
        METRICS.app_calls_relayed.inc();
        tokio::spawn(Arc::clone(self).await_result(store, holder, letter, reply));
        replied.await.ok()
    }

    /// Runs as a task of its own, so that a call which nobody waits for any more is still withdrawn or cancelled.
    async fn await_result(
        self: Arc<Self>,
        store: Store,
        holder: String,
        letter: Letter,
        mut reply: oneshot::Sender<Report>,
    ) {
        let (id, (result, resulted)) = (letter.id.clone(), oneshot::channel());
        self.awaited.lock().insert(id.clone(), (holder.clone(), result));
        if post(&store, &holder, letter).await {
            tokio::select! {
                resulted = resulted => if let Ok(report) = resulted {
                    return drop(reply.send(report));
                },
                () = reply.closed() => {}
            }
        }
        self.awaited.lock().remove(&id);

        let cancel = Message::Cancel { call: id.clone() }.seal(&self.keyring);
        let withdrawn = store.write(move |db| Box::pin(async move { relay::withdraw(db, &id).await })).await;
        if !withdrawn.unwrap_or(false) {
            let _ = reply.send(disconnected().into());
            post(&store, &holder, cancel).await;
        }
    }
}

/// False if the letter may not have been written.
async fn post(store: &Store, replica: &str, letter: Letter) -> bool {
    let replica = replica.to_owned();
    store.write(move |db| Box::pin(async move { relay::post(db, &replica, &letter).await })).await.is_ok()
}

//! Reads this replica's letters, and serves the calls among them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::Relay;
use super::message::{Message, RelayedCall};
use crate::base::budget::Budget;
use crate::base::clock;
use crate::dispatch::app::connection::{AppCall, AppConnection, not_connected};
use crate::dispatch::app::sockets::Sockets;
use crate::dispatch::shape::Shaping;
use crate::infra::store::{self, app_sockets, relay};
use crate::model::account::OrgSerial;
use crate::model::failure::Failure;
use crate::model::id::RuntimeId;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::tool::{Definition, ToolKind, flat};

/// In case a notification is lost.
const POLL_EVERY: Duration = Duration::from_millis(250);
const BEAT_EVERY: Duration = Duration::from_millis(500);

/// Gives the organisation that has an id now.
pub type FindOrg = Box<dyn Fn(&str) -> Option<OrgSerial> + Send + Sync>;

pub struct Inbox {
    pub relay: Arc<Relay>,
    pub sockets: Arc<Sockets>,
    pub find_org: FindOrg,
    pub in_flight: Arc<Budget>,
    pub result_max_bytes: usize,
    /// The calls being served for other replicas, by the id of their letter. Dropping a sender cancels its call.
    pub serving: Mutex<HashMap<String, oneshot::Sender<()>>>,
}

impl Inbox {
    pub async fn read_forever(self: Arc<Self>, store_url: String) {
        let arrived = Notify::new();
        let reading = async {
            loop {
                let notified = timeout(POLL_EVERY, arrived.notified()).await.is_ok();
                if notified || self.sockets.count() > 0 || !self.relay.awaited.lock().is_empty() {
                    self.read().await;
                }
            }
        };
        let beating = async {
            loop {
                sleep(BEAT_EVERY).await;
                // The catalog's sync reports a store that is down.
                let _ = self.beat().await;
            }
        };
        tokio::join!(reading, beating, relay::listen_forever(&store_url, &self.relay.replica, &arrived));
    }

    /// Shows that this replica lives, and stops waiting for those that do not.
    async fn beat(&self) -> store::Result<()> {
        let Relay { store, replica, awaited, .. } = &*self.relay;
        if self.sockets.count() > 0 {
            let replica = replica.clone();
            store.query(move |db| Box::pin(async move { app_sockets::beat(db, &replica).await })).await?;
        }
        // The calls are listed before the replicas, because a later call may go to a replica that has just started.
        let calls: Vec<_> = awaited.lock().iter().map(|(id, (holder, _))| (id.clone(), holder.clone())).collect();
        if !calls.is_empty() {
            let live = store.query(|db| Box::pin(app_sockets::live_replicas(db))).await?;
            for (id, _) in calls.iter().filter(|(_, holder)| !live.contains(holder)) {
                awaited.lock().remove(id);
            }
        }
        Ok(())
    }

    async fn read(self: &Arc<Self>) {
        let replica = self.relay.replica.clone();
        // This is one statement, so it needs no transaction.
        let letters = self.relay.store.query(move |db| Box::pin(async move { relay::take(db, &replica).await })).await;
        for letter in letters.unwrap_or_default() {
            match Message::open(&letter, &self.relay.keyring) {
                Some(Message::Call(call)) => {
                    let (cancel, cancelled) = oneshot::channel();
                    self.serving.lock().insert(letter.id.clone(), cancel);
                    tokio::spawn(Arc::clone(self).serve(letter.id, call, cancelled));
                }
                Some(Message::Result { call, report }) => {
                    self.relay.awaited.lock().remove(&call).map(|(_, reply)| reply.send(*report));
                }
                Some(Message::Cancel { call }) => drop(self.serving.lock().remove(&call)),
                Some(Message::Contested { org_id, session_id }) => {
                    if let Some(connection) = self.connection(&org_id, Some(&session_id)) {
                        connection.contested.notify_one();
                    }
                }
                None => tracing::warn!("cannot open another replica's message: its TOOL_SECRET_KEY is unknown here"),
            }
        }
    }

    async fn serve(self: Arc<Self>, id: String, call: Box<RelayedCall>, cancelled: oneshot::Receiver<()>) {
        // This makes a stopping process wait for the result to be posted. The caller's replica applied the limits.
        let _slot = self.in_flight.take(1);
        let deadline = Instant::now() + clock::duration(call.timeout_ms);
        let report = tokio::select! {
            biased;
            _ = cancelled => return,
            report = self.call_app(&call, deadline) => Box::new(report.unwrap_or_else(Report::from)),
        };
        self.serving.lock().remove(&id);
        let result = Message::Result { call: id, report };
        while !self.relay.post(&call.from, result.seal(&self.relay.keyring)).await && Instant::now() < deadline {
            sleep(POLL_EVERY).await;
        }
    }

    async fn call_app(&self, call: &RelayedCall, deadline: Instant) -> Result<Report, Failure> {
        let RelayedCall { org_id, invocation, tool, .. } = call;
        let Ok(tool @ Definition { kind: ToolKind::App { action_only }, .. }) = flat::from_stored(tool.text()) else {
            let clause = "The person's app is connected to a replica that is too old to read this tool";
            return Err(Failure::not_sent(Outcome::AppUnavailable, clause));
        };
        let connection = self.connection(org_id, invocation.session_id.as_ref()).ok_or_else(not_connected)?;
        let answer = connection.call(AppCall { invocation, action_only, deadline, in_doubt: &Arc::default() }).await;
        Ok(Shaping::new(&tool, self.result_max_bytes).report(answer).await)
    }

    fn connection(&self, org_id: &str, session_id: Option<&RuntimeId>) -> Option<Arc<AppConnection>> {
        self.sockets.get((self.find_org)(org_id)?, session_id?)
    }
}

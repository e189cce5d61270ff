//! Reads this replica's letters, and serves the calls among them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::message::{Message, RelayedCall};
use super::{Relay, post};
use crate::base::clock;
use crate::dispatch::app::connection::{AppCall, not_connected};
use crate::dispatch::app::sockets::Sockets;
use crate::dispatch::shape::Shaping;
use crate::infra::store::{self, app_sockets, relay};
use crate::infra::tenant::Tenant;
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::tool::{Definition, ToolKind, stored};

/// In case a notification is lost.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// Behind a pooler, where none can arrive.
const POLL_UNNOTIFIED_EVERY: Duration = Duration::from_millis(25);
const BEAT_EVERY: Duration = Duration::from_millis(500);

/// Gives the organisation that has an id now.
pub type FindOrg = Box<dyn Fn(&str) -> Option<Arc<Tenant>> + Send + Sync>;

pub struct Inbox {
    pub relay: Arc<Relay>,
    pub sockets: Arc<Sockets>,
    pub find_org: FindOrg,
    pub result_max_bytes: usize,
    /// The calls being served for other replicas, by the id of their letter. Dropping a sender cancels its call.
    pub serving: Mutex<HashMap<String, oneshot::Sender<()>>>,
}

impl Inbox {
    pub async fn read_forever(self: Arc<Self>) {
        let (arrived, listen_url) = (Notify::new(), self.relay.store.listen_url());
        let poll_every = if listen_url.is_some() { POLL_EVERY } else { POLL_UNNOTIFIED_EVERY };
        let reading = async {
            loop {
                let notified = timeout(poll_every, arrived.notified()).await.is_ok();
                if notified || self.sockets.count() > 0 || !self.relay.awaited.lock().is_empty() {
                    while self.read().await {}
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
        let listening = listen_url.map(|url| relay::listen_forever(url, &self.relay.replica, &arrived));
        tokio::join!(reading, beating, OptionFuture::from(listening));
    }

    /// Shows that this replica lives, and stops waiting for those that do not.
    async fn beat(&self) -> store::Result<()> {
        let Relay { store, replica, awaited, .. } = &*self.relay;
        if self.sockets.count() > 0 {
            let replica = replica.clone();
            store.write(move |db| Box::pin(async move { app_sockets::beat(db, &replica).await })).await?;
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

    /// True if more letters may be waiting.
    async fn read(self: &Arc<Self>) -> bool {
        let replica = self.relay.replica.clone();
        let letters = self.relay.store.write(move |db| Box::pin(async move { relay::take(db, &replica).await })).await;
        let letters = letters.unwrap_or_default();
        let is_full = letters.len() == relay::LETTERS_AT_ONCE;
        for letter in letters {
            // A letter can take milliseconds to open, and whose it is shows only then.
            tokio::task::yield_now().await;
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
                    if let Some(connection) =
                        (self.find_org)(&org_id).and_then(|org| self.sockets.get(org.serial, &session_id))
                    {
                        connection.contested.notify_one();
                    }
                }
                None => tracing::warn!("cannot open another replica's message: its TOOL_SECRET_KEY is unknown here"),
            }
        }
        is_full
    }

    async fn serve(self: Arc<Self>, id: String, call: Box<RelayedCall>, cancelled: oneshot::Receiver<()>) {
        let org = (self.find_org)(&call.org_id).filter(|org| call.org_created_at.is_none_or(|at| at == org.created_at));
        // The caller's replica applied the limits. The slot makes a stopping process wait for the result to be posted.
        let _held = org.as_ref().map(|org| (org.in_flight.overdraw(1), org.memory.overdraw(call.invocation.size())));
        let deadline = Instant::now() + clock::duration(call.timeout_ms);
        let report = tokio::select! {
            biased;
            _ = cancelled => return,
            report = self.call_app(org.as_deref(), &call, deadline) => Box::new(report.unwrap_or_else(Report::from)),
        };
        self.serving.lock().remove(&id);
        // One organisation's results must not hold up the heartbeat or the reading of letters.
        let store = &org.map_or_else(|| self.relay.store.clone(), |org| self.relay.store.in_lane_of(&org));
        let result = Message::Result { call: id, report };
        while !post(store, &call.from, result.seal(&self.relay.keyring)).await && Instant::now() < deadline {
            sleep(POLL_EVERY).await;
        }
    }

    async fn call_app(&self, org: Option<&Tenant>, call: &RelayedCall, deadline: Instant) -> Result<Report, Failure> {
        let RelayedCall { invocation, tool, .. } = call;
        let Ok(tool @ Definition { kind: ToolKind::App { action_only }, .. }) = stored::decode(tool.text()) else {
            let clause = "The person's app is connected to a replica that is too old to read this tool";
            return Err(Failure::not_sent(Outcome::AppUnavailable, clause));
        };
        let (org, session_id) = org.zip(invocation.session_id.as_ref()).ok_or_else(not_connected)?;
        let connection = self.sockets.get(org.serial, session_id).ok_or_else(not_connected)?;
        let (answer, _memory) =
            connection.call(AppCall { invocation, action_only, deadline, in_doubt: &Arc::default() }).await;
        Ok(Shaping::new(&tool, self.result_max_bytes).report(&org.lane, answer).await)
    }
}

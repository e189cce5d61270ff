//! The callers' side of one app's socket.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::frames::{Closing, ToApp};
use crate::base::budget::Share;
use crate::base::json;
use crate::dispatch::answer::Answer;
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};

/// An app with this many frames unread is too slow.
const MAX_QUEUED: usize = 4096;

pub struct AppConnection {
    outbox: mpsc::Sender<Outgoing>,
    /// By call id. `None` once the socket is closed.
    waiting: Mutex<Option<HashMap<String, Waiting>>>,
    /// The latest ping that has no pong yet. RFC 6455 lets earlier ones go unanswered, so they need not pile up.
    ping: Mutex<Option<Vec<u8>>>,
    pub(super) closing: SetOnce<Closing>,
    /// Another replica says that it has a newer socket for the session.
    pub(super) contested: Notify,
}

pub(super) enum Outgoing {
    Call(String),
    Cancel(String),
    Pong,
}

struct Waiting {
    /// Taken by the writer. A call that ends first is never written.
    frame: Option<String>,
    action_only: bool,
    in_doubt: Arc<AtomicBool>,
    reply: oneshot::Sender<AppAnswer>,
}

/// With the memory that it takes until it has been shaped.
pub type AppAnswer = (Answer, Option<Share>);

pub struct AppCall<'a> {
    pub invocation: &'a Invocation,
    pub action_only: bool,
    pub deadline: Instant,
    /// Set once the app may have the call.
    pub in_doubt: &'a Arc<AtomicBool>,
}

/// Tells the app when nobody waits for its answer any more.
struct Withdrawal<'a>(&'a AppConnection, &'a str);

impl AppConnection {
    pub(super) fn new() -> (Arc<Self>, mpsc::Receiver<Outgoing>) {
        let (outbox, queued) = mpsc::channel(MAX_QUEUED);
        (
            Arc::new(Self {
                outbox,
                waiting: Mutex::new(Some(HashMap::new())),
                ping: Mutex::default(),
                closing: SetOnce::new(),
                contested: Notify::new(),
            }),
            queued,
        )
    }

    pub async fn call(&self, call: AppCall<'_>) -> AppAnswer {
        let AppCall { invocation: Invocation { call_id, tool, arguments, .. }, action_only, .. } = call;
        let frame = Some(json::to_string(&ToApp::ToolCall { call_id, tool, arguments, action_only }));
        let (reply, replied) = oneshot::channel();
        let waiting = Waiting { frame, action_only, in_doubt: Arc::clone(call.in_doubt), reply };
        // A repeat gets this far only if it came through another replica than the first request did.
        let is_repeat = self.with_waiting(|calls| {
            let is_repeat = calls.contains_key(&**call_id);
            calls.entry(call_id.to_string()).or_insert(waiting);
            Some(is_repeat)
        });
        if is_repeat == Some(true) {
            return (Failure::still_running().into(), None);
        }
        let withdrawal = Withdrawal(self, call_id);
        self.queue(Outgoing::Call(call_id.to_string()));
        let replied = timeout_at(call.deadline, replied).await;
        drop(withdrawal);

        let in_doubt = call.in_doubt.load(Relaxed);
        let failure = match replied {
            Ok(Ok(answer)) => return answer,
            Ok(Err(_)) if !in_doubt => not_connected(),
            Ok(Err(_)) => disconnected(),
            Err(_) => late(in_doubt),
        };
        (failure.into(), None)
    }

    /// Ends every waiting call at once.
    pub(super) fn close(&self, why: Closing) {
        self.waiting.lock().take();
        let _ = self.closing.set(why);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.lock().as_ref().is_none_or(HashMap::is_empty)
    }

    pub(super) fn take_frame(&self, outgoing: &Outgoing) -> Option<String> {
        match outgoing {
            Outgoing::Pong => None,
            Outgoing::Cancel(call_id) => Some(json::to_string(&ToApp::ToolCancel { call_id })),
            Outgoing::Call(call_id) => self.with_waiting(|calls| {
                let call = calls.get_mut(call_id)?;
                call.in_doubt.store(true, Relaxed);
                call.frame.take()
            }),
        }
    }

    pub(super) fn answer_ping(&self, payload: Vec<u8>) {
        if self.ping.lock().replace(payload).is_none() {
            self.queue(Outgoing::Pong);
        }
    }

    pub(super) fn take_ping(&self) -> Vec<u8> {
        self.ping.lock().take().unwrap_or_default()
    }

    pub(super) fn written(&self, outgoing: &Outgoing) {
        if let Outgoing::Call(call_id) = outgoing {
            self.end(call_id, |call| call.action_only).map(|reply| reply.send((Answer::Json(None), None)).is_ok());
        }
    }

    /// Whether a call was waiting for it.
    pub(super) fn deliver(&self, call_id: &str, answer: Answer, memory: Share) -> bool {
        self.end(call_id, |call| !call.action_only).map(|reply| drop(reply.send((answer, Some(memory))))).is_some()
    }

    fn end(&self, call_id: &str, applies: fn(&Waiting) -> bool) -> Option<oneshot::Sender<AppAnswer>> {
        self.with_waiting(|calls| {
            calls.get(call_id).filter(|call| call.frame.is_none() && applies(call))?;
            calls.remove(call_id).map(|call| call.reply)
        })
    }

    fn with_waiting<T>(&self, work: impl FnOnce(&mut HashMap<String, Waiting>) -> Option<T>) -> Option<T> {
        work(self.waiting.lock().as_mut()?)
    }

    fn queue(&self, outgoing: Outgoing) {
        if self.outbox.try_send(outgoing).is_err() {
            self.close(Closing::too_slow());
        }
    }
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(connection, call_id) = *self;
        if connection.with_waiting(|calls| calls.remove(call_id)).is_some_and(|call| call.frame.is_none()) {
            connection.queue(Outgoing::Cancel(call_id.to_owned()));
        }
    }
}

pub fn not_connected() -> Failure {
    Failure::not_sent(Outcome::AppUnavailable, "The person's app is not connected, so this tool cannot be used now")
}

pub fn disconnected() -> Failure {
    Failure::new(Outcome::AppUnavailable, Reach::MaybeDelivered, "The person's app disconnected before it answered")
}

pub fn late(in_doubt: bool) -> Failure {
    Failure::new(Outcome::Timeout, Reach::unanswered(in_doubt), "The person's app did not answer in time")
}

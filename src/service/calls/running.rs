//! A call in progress, as those who wait for it or cancel it see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::SetOnce;

use crate::dispatch::abort::AbortSignal;
use crate::model::failure::Failure;
use crate::model::report::Report;
use crate::model::tool::Delivery;

pub struct Running {
    pub signal: AbortSignal,
    /// It has, or is about to have, a row in the store.
    pub durable: bool,
    /// Set to `None` if the call ends without a result that its repeats may share.
    result: SetOnce<Option<Arc<Report>>>,
    was_left: AtomicBool,
}

/// A request that wants the call's result. It is dropped when its caller hangs up.
pub struct Waiter {
    call: Arc<Running>,
    /// It is the request that brought the call, and no repeat.
    is_first: bool,
}

impl Running {
    /// Comes with its first waiter.
    pub fn new(delivery: Delivery, background: bool) -> (Arc<Self>, Waiter) {
        let durable = background || delivery == Delivery::AtMostOnce;
        let (signal, was_left) = (AbortSignal::new(delivery), AtomicBool::new(false));
        let running = Arc::new(Self { signal, durable, result: SetOnce::new(), was_left });
        (Arc::clone(&running), Waiter { call: running, is_first: true })
    }

    pub fn join(self: Arc<Self>) -> Waiter {
        self.signal.add_waiter();
        Waiter { call: self, is_first: false }
    }

    /// Until the call has ended, this says whether its own client has cancelled it or hung up.
    pub fn was_left(&self) -> bool {
        self.was_left.load(Relaxed) || self.signal.is_cancelled()
    }

    pub fn end(&self, report: Option<Arc<Report>>) {
        let _ = self.result.set(report);
    }
}

impl Waiter {
    pub async fn result(self, timeout: Option<Duration>) -> Option<Arc<Report>> {
        let ended = async { self.call.result.wait().await.clone() };
        let Some(timeout) = timeout else { return ended.await };
        tokio::time::timeout(timeout, ended).await.unwrap_or_else(|_| Some(Arc::new(Failure::still_running().into())))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.is_first {
            self.call.was_left.store(true, Relaxed);
        }
        self.call.signal.remove_waiter();
    }
}

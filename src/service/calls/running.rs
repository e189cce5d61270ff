//! A call in progress, as its waiters and cancellers see it.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Poll;

use futures_util::task::AtomicWaker;
use tokio::sync::SetOnce;

use crate::model::outcome::Report;

#[derive(Default)]
pub struct Running {
    /// Set once the endpoint or app may have the call.
    pub in_doubt: Arc<AtomicBool>,
    /// It has, or is about to have, a row in the store.
    pub durable: bool,
    /// `None` if it ended without a result for others, who then start afresh.
    ending: SetOnce<Option<Arc<Report>>>,
    waiters: AtomicUsize,
    cancelled: AtomicBool,
    sender: AtomicWaker,
}

/// A request that wants the call's result.
pub struct Waiter(Arc<Running>);

impl Running {
    pub fn new(durable: bool) -> Arc<Self> {
        Arc::new(Self { durable, ..Self::default() })
    }

    pub fn waiter(self: &Arc<Self>) -> Waiter {
        self.waiters.fetch_add(1, SeqCst);
        Waiter(Arc::clone(self))
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
        self.sender.wake();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(SeqCst)
    }

    pub fn end(&self, report: Option<Arc<Report>>) {
        let _ = self.ending.set(report);
    }

    /// Resolves when sending should stop. Once sent, only an idempotent call does.
    pub fn aborted(&self, idempotent: bool) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            self.sender.register(context.waker());
            let abort = if idempotent {
                self.is_cancelled() || self.waiters.load(SeqCst) == 0
            } else {
                self.is_cancelled() && !self.is_in_doubt()
            };
            if abort { Poll::Ready(()) } else { Poll::Pending }
        })
    }
}

impl Waiter {
    pub async fn ending(&self) -> Option<Arc<Report>> {
        self.0.ending.wait().await.clone()
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.0.waiters.fetch_sub(1, SeqCst) == 1 && !self.0.ending.initialized() {
            self.0.sender.wake();
        }
    }
}

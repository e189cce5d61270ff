//! When an attempt stops early.
//!
//! An idempotent attempt stops as soon as it is cancelled or nobody waits for it. Any other stops only if it is
//! cancelled before the tool may have it: from then on, its result is the only way to learn what the tool did. The
//! exception is a transport that can pass a cancel on.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, ready};

use futures_util::task::AtomicWaker;
use tokio::time::{Instant, timeout_at};

use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::tool::{Definition, Delivery};

/// Shared between an attempt and those who wait for it or may cancel it.
pub struct AbortSignal {
    idempotent: bool,
    in_doubt: Arc<AtomicBool>,
    cancelled: AtomicBool,
    /// Set if a cancel stops the attempt even after it was sent: the outcome that it then has.
    late_cancel: OnceLock<Outcome>,
    waiters: AtomicUsize,
    attempt: AtomicWaker,
}

impl AbortSignal {
    /// Whoever makes the signal counts as its first waiter.
    pub fn new(delivery: Delivery) -> Self {
        Self {
            idempotent: delivery == Delivery::Idempotent,
            in_doubt: Arc::default(),
            cancelled: AtomicBool::new(false),
            late_cancel: OnceLock::new(),
            waiters: AtomicUsize::new(1),
            attempt: AtomicWaker::new(),
        }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
        self.attempt.wake();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    /// Whether a cancel would stop the attempt now.
    pub fn can_abort(&self) -> bool {
        self.idempotent || self.late_cancel.get().is_some() || !self.in_doubt.load(SeqCst)
    }

    pub fn add_waiter(&self) {
        self.waiters.fetch_add(1, SeqCst);
    }

    pub fn remove_waiter(&self) {
        if self.waiters.fetch_sub(1, SeqCst) == 1 {
            self.attempt.wake();
        }
    }

    /// For the time before the attempt. Resolves once the call is cancelled, or nobody waits for it after `grace_ends`.
    pub async fn unwanted(&self, grace_ends: Instant) {
        let _ = timeout_at(grace_ends, self.until(Self::is_cancelled)).await;
        self.until(|signal| signal.is_cancelled() || signal.waiters.load(SeqCst) == 0).await;
    }

    /// The transport keeps this true whenever the tool may have the request.
    pub(super) fn in_doubt(&self) -> &Arc<AtomicBool> {
        &self.in_doubt
    }

    /// From now on a cancel stops the attempt even after it was sent, since the tool is then told to stop too.
    pub(super) fn pass_cancels_on(&self, tool: &Definition) {
        // A repeat takes the place of a cancelled call, and so could run the tool a second time.
        let is_kept_from_repeats =
            tool.delivery == Delivery::AtMostOnce || tool.repeat_window_secs.is_some_and(|secs| secs > 0);
        self.late_cancel.get_or_init(|| {
            if is_kept_from_repeats && !self.idempotent { Outcome::Interrupted } else { Outcome::Cancelled }
        });
    }

    pub(super) fn unless_aborted(
        &self,
        mut sending: Pin<&mut impl Future<Output = Report>>,
    ) -> impl Future<Output = Report> {
        poll_fn(move |context| {
            self.attempt.register(context.waker());
            if self.should_abort() {
                let in_doubt = self.in_doubt.load(SeqCst);
                let outcome = self.late_cancel.get().filter(|_| in_doubt).map_or(Outcome::Cancelled, |late| *late);
                return Poll::Ready(Failure { outcome, ..Failure::cancelled(in_doubt) }.into());
            }
            let report = ready!(sending.as_mut().poll(context));
            // Otherwise the last waiter to leave would wake this task for nothing.
            self.attempt.take();
            Poll::Ready(report)
        })
    }

    fn until(&self, holds: fn(&Self) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            self.attempt.register(context.waker());
            if holds(self) { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    fn should_abort(&self) -> bool {
        let abandoned = self.idempotent && self.waiters.load(SeqCst) == 0;
        abandoned || (self.is_cancelled() && self.can_abort())
    }
}

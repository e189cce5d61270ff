//! Spares a future the polls that were meant for another part of its task, and its own wake-ups the run queue.
//!
//! hyper wakes its own task whenever a body is read. Behind 63 other calls, that poll would find a cold cache.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// After that the task yields, in case the future woke itself to give others a turn.
const POLLS_IN_A_ROW: usize = 2;

/// Stands between one future and whichever task polls it.
pub struct Sleeper {
    alarm: Arc<Alarm>,
    waker: Waker,
}

struct Alarm {
    rang: AtomicBool,
    task: AtomicWaker,
}

impl Sleeper {
    pub fn new() -> Self {
        let alarm = Arc::new(Alarm { rang: AtomicBool::new(true), task: AtomicWaker::new() });
        Self { waker: Arc::clone(&alarm).into(), alarm }
    }

    /// Polls `future` only if it is new or has been woken.
    pub fn poll<F: Future + Unpin>(&self, context: &Context, future: &mut F) -> Poll<F::Output> {
        for _ in 0..POLLS_IN_A_ROW {
            if let Poll::Ready(output) = self.poll_once(future) {
                return Poll::Ready(output);
            }
        }
        self.wake_task_later(context);
        Poll::Pending
    }

    /// The same, but leaves no task waiting for it.
    pub fn poll_once<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        if !(self.alarm.rang.load(Acquire) && self.alarm.rang.swap(false, Acquire)) {
            return Poll::Pending;
        }
        std::pin::Pin::new(future).poll(&mut Context::from_waker(&self.waker))
    }

    /// Wakes the task when the future is woken, or at once if it has been.
    pub fn wake_task_later(&self, context: &Context) {
        self.alarm.task.register(context.waker());
        if self.alarm.rang.load(Acquire) {
            self.alarm.task.wake();
        }
    }

    pub fn forget_task(&self) {
        self.alarm.task.take();
    }

    pub fn run<F: Future + Unpin>(self, mut future: F) -> impl Future<Output = F::Output> {
        std::future::poll_fn(move |context| self.poll(context, &mut future))
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.rang.store(true, Release);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::future::poll_fn;

    use super::*;

    /// A task that only notes that it was woken.
    fn task() -> (Arc<Alarm>, Waker) {
        let Sleeper { alarm, waker } = Sleeper::new();
        alarm.rang.store(false, Release);
        (alarm, waker)
    }

    #[test]
    fn a_future_is_polled_again_only_after_its_own_wake_up() {
        let (sleeper, (task, waker), wakers) = (Sleeper::new(), task(), RefCell::new(Vec::new()));
        let mut future = poll_fn(|context| {
            wakers.borrow_mut().push(context.waker().clone());
            Poll::<()>::Pending
        });
        let mut polls =
            || sleeper.poll(&Context::from_waker(&waker), &mut future).is_pending().then(|| wakers.borrow().len());
        assert_eq!([polls(), polls()], [Some(1), Some(1)]);
        assert!(!task.rang.load(Acquire));
        wakers.borrow()[0].wake_by_ref();
        assert!(task.rang.load(Acquire));
        assert_eq!(polls(), Some(2));
    }

    #[test]
    fn a_future_that_always_wakes_itself_still_yields() {
        let ((task, waker), polls) = (task(), Cell::new(0));
        let mut future = poll_fn(|context| {
            polls.set(polls.get() + 1);
            context.waker().wake_by_ref();
            Poll::<()>::Pending
        });
        assert!(Sleeper::new().poll(&Context::from_waker(&waker), &mut future).is_pending());
        assert_eq!((polls.get(), task.rang.load(Acquire)), (POLLS_IN_A_ROW, true));
    }
}

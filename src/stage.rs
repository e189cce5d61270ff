//! Lets a busy worker take its calls through one stage at a time, whose code then stays in the processor's cache.

use std::future::poll_fn;
use std::task::Poll;

/// Goes behind the tasks that are ready now. tokio's `yield_now` would also cost a look for I/O.
pub fn next() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

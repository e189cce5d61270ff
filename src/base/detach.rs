//! Lets a future outlive the task that awaits it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Runs in the awaiting task, and moves to a task of its own only if it is dropped unfinished.
/// Spawning it at once would cost two more wake-ups.
pub struct RunToEnd<F: Future<Output: Send> + Send + 'static>(Option<Pin<Box<F>>>);

pub fn run_to_end<F: Future<Output: Send> + Send + 'static>(work: F) -> RunToEnd<F> {
    RunToEnd(Some(Box::pin(work)))
}

impl<F: Future<Output: Send> + Send + 'static> Future for RunToEnd<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let output = ready!(self.0.as_mut().expect("polled after its end").as_mut().poll(context));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for RunToEnd<F> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

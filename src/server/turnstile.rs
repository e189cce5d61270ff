//! Lets a few new requests in per turn of a thread's event loop, so that under load answers that have come go out first.
//!
//! It limits no rate, since an idle loop turns at once. But fewer calls are half done at any moment, and their
//! state stays in the processor's cache, which saves about a tenth of a call.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::PollSemaphore;

const REQUESTS_PER_TURN: usize = 20;

/// For the runtime: enough polls between two looks for I/O to serve a turn's requests, at about seven each.
pub const POLLS_PER_TURN: u32 = 255;

/// Each connection has a clone. They pass in the order in which they came.
#[derive(Clone)]
pub struct Turnstile {
    places: PollSemaphore,
    used_up: Arc<Notify>,
}

impl Turnstile {
    pub fn start() -> Self {
        let (places, used_up) = (Arc::new(Semaphore::new(REQUESTS_PER_TURN)), Arc::new(Notify::new()));
        let this = Self { places: PollSemaphore::new(Arc::clone(&places)), used_up: Arc::clone(&used_up) };
        tokio::spawn(async move {
            loop {
                used_up.notified().await;
                while places.available_permits() == 0 {
                    // Returns after the runtime has looked for I/O, behind the tasks that it woke.
                    tokio::task::yield_now().await;
                    places.add_permits(REQUESTS_PER_TURN);
                }
            }
        });
        this
    }

    pub fn poll_pass(&mut self, context: &mut Context) -> Poll<()> {
        ready!(self.places.poll_acquire(context)).expect("the semaphore is never closed").forget();
        if self.places.available_permits() == 0 {
            self.used_up.notify_one();
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn waiters_that_leave_or_never_look_again_hold_nobody_up() {
        let turnstile = Turnstile::start();
        let mut crowd = vec![turnstile.clone(); REQUESTS_PER_TURN * 5];
        let passed = crowd.iter_mut().filter_map(|one| poll_fn(|context| one.poll_pass(context)).now_or_never());
        assert_eq!(passed.count(), REQUESTS_PER_TURN);
        crowd.truncate(REQUESTS_PER_TURN * 4);

        let mut last = turnstile.clone();
        let passing = async {
            for _ in 0..REQUESTS_PER_TURN * 3 {
                poll_fn(|context| last.poll_pass(context)).await;
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(30), passing).await.unwrap();
    }
}

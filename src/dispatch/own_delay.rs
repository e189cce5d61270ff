//! The time that the gateway itself takes out of an attempt's deadline, which is never held against the tool.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::offload::Lane;

#[derive(Default)]
pub struct OwnDelay(pub Duration);

/// Counts even if the work is dropped at the deadline.
struct Stopwatch<'a>(Instant, &'a mut Duration);

impl OwnDelay {
    pub async fn heavy<T: Send + 'static>(&mut self, lane: &Lane, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _running = Stopwatch(Instant::now(), &mut self.0);
        lane.heavy(work).await
    }

    /// Whether it was long enough to have caused a timeout. A call's ordinary steps must never be.
    pub fn explains(&self, timeout: Duration) -> bool {
        self.0 > (timeout / 10).max(Duration::from_millis(250)).min(timeout / 2)
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        *self.1 += self.0.elapsed();
    }
}

//! Keeps heavy work off the workers, where it would stall every other tenant's calls.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Work on fewer bytes than this costs less than the trip to another thread.
pub const INLINE_BYTES: usize = 64 << 10;

/// Of every thread. Only the pages that are touched cost memory.
pub const STACK_BYTES: usize = 16 << 20;

static THREADS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// Runs `work`, whose cost is that of reading about `bytes`, where it does the least harm.
pub async fn sized<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes <= INLINE_BYTES { work() } else { Box::pin(heavy(work)).await }
}

pub async fn heavy<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let permit = THREADS.acquire().await.expect("the semaphore is never closed");
    // The permit travels with the work, which goes on even if its caller leaves.
    match tokio::task::spawn_blocking(move || (work(), permit).0).await {
        Ok(output) => output,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

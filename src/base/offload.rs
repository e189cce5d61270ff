//! Keeps heavy work off the threads that serve everyone, and shares the threads that do it fairly.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::clock;
use super::fair::{FairQueue, LaneId};

/// Work on more bytes than this never runs on the calling thread.
pub const INLINE_BYTES: usize = 64 << 10;
/// Work on this few costs less than the request that brought it, so it is not timed.
const TRIVIAL_BYTES: usize = 2 << 10;
/// A lane whose inline work took longer than this has its work moved for `REST` times as long.
const SLOW: Duration = Duration::from_micros(100);
const REST: u32 = 9;

/// Of a thread that checks arguments. Only the pages that are touched cost memory.
pub const STACK_BYTES: usize = 16 << 20;

/// Work cannot be paused. So beyond a thread for each core, these many are kept for lanes that have nothing running,
/// and the kernel shares the cores out among them.
const RESERVED_THREADS: usize = 4;

static TURNS: LazyLock<Arc<FairQueue>> = LazyLock::new(|| FairQueue::new(cores() + RESERVED_THREADS, RESERVED_THREADS));
/// Only its pool of blocking threads is used, which starts and ends them on demand.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_current_thread();
    builder.thread_name("offload").thread_stack_size(STACK_BYTES).max_blocking_threads(cores() + RESERVED_THREADS);
    builder.build().expect("a runtime without drivers needs nothing from the system")
});

/// One party's heavy work.
pub struct Lane {
    id: LaneId,
    /// In microseconds of [`clock::uptime`].
    inline_again_at: AtomicU64,
}

/// Permission to work on the calling thread. It holds the time at which timed work began.
pub struct Inline<'a>(Option<(&'a Lane, Duration)>);

/// What the size of a piece of work says about its time.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    Linear,
    /// Even a small input can take milliseconds.
    Uneven,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Lane {
    /// Runs `work`, whose cost is that of reading about `bytes`, where it does the least harm.
    pub async fn sized<T: Send + 'static>(&self, bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
        if let Some(_inline) = self.inline(bytes, Cost::Linear) {
            return work();
        }
        Box::pin(self.heavy(work)).await
    }

    /// The same for work that can take milliseconds on a small input, as parsing a URL with a long foreign name can.
    pub async fn uneven<T: Send + 'static>(&self, bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
        if let Some(_inline) = self.inline(bytes, Cost::Uneven) {
            return work();
        }
        Box::pin(self.heavy(work)).await
    }

    /// `None` if the work has to move. The slow pieces of one lane get a tenth of the time at most.
    pub fn inline(&self, bytes: usize, cost: Cost) -> Option<Inline<'_>> {
        if cost == Cost::Linear && bytes <= TRIVIAL_BYTES {
            return Some(Inline(None));
        }
        let now = clock::uptime();
        let is_rested = now.as_micros() as u64 >= self.inline_again_at.load(Relaxed);
        (bytes <= INLINE_BYTES && is_rested).then(|| Inline(Some((self, now))))
    }

    /// Dropping the future drops work that has not begun. Work that has begun runs to its end.
    pub async fn heavy<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = TURNS.turn(self.id).await;
        match THREADS.spawn_blocking(move || (work(), turn).0).await {
            Ok(output) => output,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl Default for Lane {
    fn default() -> Self {
        Self { id: LaneId::unique(), inline_again_at: AtomicU64::new(0) }
    }
}

impl Drop for Inline<'_> {
    fn drop(&mut self) {
        let Some((lane, since)) = self.0 else { return };
        let now = clock::uptime();
        if now - since > SLOW {
            lane.inline_again_at.fetch_max((now + (now - since) * REST).as_micros() as u64, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_inline_work_moves_only_its_own_lane() {
        let (slow, other) = (Lane::default(), Lane::default());
        let timed = slow.inline(1, Cost::Uneven).unwrap();
        std::thread::sleep(Duration::from_millis(500));
        drop(timed);
        assert!(slow.inline(1, Cost::Uneven).is_none());
        assert!(other.inline(INLINE_BYTES + 1, Cost::Uneven).is_none());
        assert!(other.inline(INLINE_BYTES, Cost::Uneven).is_some());
    }
}

//! Fair queueing. Each party waits in a lane of its own, and the lane that has had the least goes next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneId(u64);

/// A semaphore whose places are shared fairly among lanes.
pub struct FairQueue {
    places: usize,
    /// This many places go only to lanes that have none, so that a newcomer need not wait for long work to end.
    reserved: usize,
    lanes: Mutex<Lanes<oneshot::Sender<Turn>>>,
}

/// A place in a [`FairQueue`]. Its lane is charged for the time until it is dropped.
pub struct Turn {
    queue: Arc<FairQueue>,
    lane: LaneId,
    since: Instant,
}

/// The order alone, for a caller that runs the items itself.
pub struct Lanes<T> {
    /// Only the lanes that wait or run.
    active: HashMap<LaneId, Lane<T>>,
    running: usize,
    /// What the lane that went last had spent. A lane that begins to wait starts here, so idling saves nothing up.
    level: Duration,
}

struct Lane<T> {
    waiting: VecDeque<T>,
    running: usize,
    spent: Duration,
}

impl LaneId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl FairQueue {
    pub fn new(places: usize, reserved: usize) -> Arc<Self> {
        Arc::new(Self { places, reserved, lanes: Mutex::default() })
    }

    /// Dropping the future leaves the queue.
    pub async fn turn(self: &Arc<Self>, lane: LaneId) -> Turn {
        let (grant, granted) = oneshot::channel();
        self.lanes.lock().push(lane, grant, oneshot::Sender::is_closed);
        self.grant_free_places();
        granted.await.expect("a waiter is removed only once it has left")
    }

    fn grant_free_places(self: &Arc<Self>) {
        // The lock is not held here, because a turn whose waiter has just left is dropped, which takes the lock.
        while let Some((lane, grant)) = self.next_waiter() {
            let _ = grant.send(Turn { queue: Arc::clone(self), lane, since: Instant::now() });
        }
    }

    fn next_waiter(&self) -> Option<(LaneId, oneshot::Sender<Turn>)> {
        let mut lanes = self.lanes.lock();
        loop {
            let free = self.places - lanes.running;
            let (lane, grant) = lanes.start(|held| free > if held == 0 { 0 } else { self.reserved })?;
            if !grant.is_closed() {
                return Some((lane, grant));
            }
            lanes.finish(lane, Duration::ZERO);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.queue.lanes.lock().finish(self.lane, self.since.elapsed());
        self.queue.grant_free_places();
    }
}

impl<T> Lanes<T> {
    /// Items that `is_abandoned` are cleared out before the lane's queue grows.
    pub fn push(&mut self, id: LaneId, item: T, is_abandoned: impl Fn(&T) -> bool) {
        let lane = self.active.entry(id).or_insert(Lane { waiting: VecDeque::new(), running: 0, spent: self.level });
        if lane.waiting.is_empty() {
            lane.spent = lane.spent.max(self.level);
        } else if lane.waiting.len() == lane.waiting.capacity() {
            lane.waiting.retain(|item| !is_abandoned(item));
            lane.waiting.reserve(lane.waiting.len());
        }
        lane.waiting.push_back(item);
    }

    /// Takes the next item of a lane that `may_run`, given how many it runs already. Follow it with [`Self::finish`].
    pub fn start(&mut self, may_run: impl Fn(usize) -> bool) -> Option<(LaneId, T)> {
        let ready = self.active.iter_mut().filter(|(_, lane)| !lane.waiting.is_empty() && may_run(lane.running));
        let (id, lane) = ready.min_by_key(|(_, lane)| (lane.running, lane.spent))?;
        (lane.running, self.running, self.level) = (lane.running + 1, self.running + 1, self.level.max(lane.spent));
        lane.waiting.pop_front().map(|item| (*id, item))
    }

    pub fn finish(&mut self, id: LaneId, took: Duration) {
        let lane = self.active.get_mut(&id).expect("a running lane is active");
        (lane.running, self.running, lane.spent) = (lane.running - 1, self.running - 1, lane.spent + took);
        if lane.running == 0 && lane.waiting.is_empty() {
            self.active.remove(&id);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { active: HashMap::default(), running: 0, level: Duration::ZERO }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn lanes_get_equal_time_however_long_and_many_their_items_are() {
        let (mut lanes, slow, quick) = (Lanes::default(), LaneId::unique(), LaneId::unique());
        (0..1000).for_each(|_| lanes.push(slow, 100, |_| false));
        (0..1000).for_each(|_| lanes.push(quick, 1, |_| false));
        let mut spent = HashMap::<LaneId, u64>::default();
        for _ in 0..800 {
            let (lane, millis) = lanes.start(|_| true).unwrap();
            lanes.finish(lane, Duration::from_millis(millis));
            *spent.entry(lane).or_default() += millis;
        }
        assert!(spent[&slow].abs_diff(spent[&quick]) <= 100, "{:?}", spent.values());
    }

    #[test]
    fn a_reserved_place_goes_only_to_a_lane_that_has_none() {
        let (queue, greedy) = (FairQueue::new(3, 1), LaneId::unique());
        let held = [(); 2].map(|()| queue.turn(greedy).now_or_never().unwrap());
        let mut third = pin!(queue.turn(greedy));
        assert!(third.as_mut().now_or_never().is_none());
        assert!(queue.turn(LaneId::unique()).now_or_never().is_some());
        drop(held);
        assert!(third.now_or_never().is_some());
    }

    #[test]
    fn waiters_that_leave_are_forgotten() {
        let (queue, lane) = (FairQueue::new(1, 0), LaneId::unique());
        let held = queue.turn(lane).now_or_never().unwrap();
        (0..10_000).for_each(|_| assert!(queue.turn(lane).now_or_never().is_none()));
        assert!(queue.lanes.lock().active[&lane].waiting.len() < 100);
        drop(held);
        assert!(queue.lanes.lock().is_empty());
    }
}

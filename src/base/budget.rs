//! A shared quantity, such as calls in flight or bytes in memory, taken in shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A budget may be a part of a whole, and then what is taken from it is taken from both.
///
/// The last eighth of a whole is kept for the parts that hold little, so that a few greedy ones cannot shut the
/// others out. A part whose own limit is the whole's or more is exempt, since it is meant to be able to use it all.
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    whole: Option<Arc<Budget>>,
}

/// Given back when dropped, so that cancelled work frees it too.
pub struct Share {
    budget: Arc<Budget>,
    amount: usize,
}

/// Which budget had no room, with its limit.
#[derive(Debug, PartialEq)]
pub enum Full {
    Part(usize),
    Whole(usize),
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), whole: None })
    }

    pub fn part(self: &Arc<Self>, limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), whole: Some(Arc::clone(self)) })
    }

    pub fn take(self: &Arc<Self>, amount: usize) -> Result<Share, Full> {
        let mut share = self.empty_share();
        share.grow(amount).map(|()| share)
    }

    /// May go past this part's limit, as long as the part is not full yet. The amount must still fit in the whole.
    pub fn take_oversized(self: &Arc<Self>, amount: usize) -> Result<Share, Full> {
        let mut share = self.empty_share();
        share.grow_within(amount, self.limit.saturating_add(amount) - 1, |limit| limit).map(|()| share)
    }

    /// For what is held already and so cannot be refused. It may go past the limit, which then refuses the next taker.
    pub fn overdraw(self: &Arc<Self>, amount: usize) -> Share {
        let mut share = self.empty_share();
        share.overdraw(amount);
        share
    }

    pub fn empty_share(self: &Arc<Self>) -> Share {
        Share { budget: Arc::clone(self), amount: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// What is free both in this budget and in its whole.
    pub fn room(&self) -> usize {
        self.and_whole().map(|budget| budget.limit.saturating_sub(budget.used())).min().unwrap_or(0)
    }

    fn and_whole(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.whole.as_deref())
    }

    /// Gives what was used before.
    fn add(&self, amount: usize, limit: usize) -> Option<usize> {
        let within_limit = |used: usize| used.checked_add(amount).filter(|used| *used <= limit);
        self.used.fetch_update(Relaxed, Relaxed, within_limit).ok()
    }
}

impl Share {
    pub fn grow(&mut self, amount: usize) -> Result<(), Full> {
        self.grow_within(amount, self.budget.limit, |limit| limit)
    }

    /// Leaves a quarter of each budget to [`Self::grow`], so that long answers cannot keep new calls out.
    pub fn grow_if_plenty(&mut self, amount: usize) -> Result<(), Full> {
        let most = |limit| limit / 4 * 3;
        self.grow_within(amount, most(self.budget.limit), most)
    }

    /// A second share of the same budget, to give back sooner than this one.
    pub fn another(&self, amount: usize) -> Result<Self, Full> {
        self.budget.take(amount)
    }

    /// The same, with nothing in it yet.
    pub fn empty(&self) -> Self {
        self.budget.empty_share()
    }

    /// Takes over another share of the same budget.
    pub fn absorb(&mut self, mut other: Self) {
        debug_assert!(Arc::ptr_eq(&self.budget, &other.budget));
        self.amount += std::mem::take(&mut other.amount);
    }

    pub fn overdraw(&mut self, amount: usize) {
        self.budget.and_whole().for_each(|budget| _ = budget.used.fetch_add(amount, Relaxed));
        self.amount += amount;
    }

    fn grow_within(&mut self, amount: usize, own_limit: usize, usable: fn(usize) -> usize) -> Result<(), Full> {
        let budget = &*self.budget;
        let full = if budget.whole.is_some() { Full::Part } else { Full::Whole };
        let held = budget.add(amount, own_limit).ok_or(full(budget.limit))?;
        if let Some(whole) = &budget.whole {
            let holds_little = held + amount <= (whole.limit / 64).max(1);
            let kept = if holds_little || budget.limit >= whole.limit { 0 } else { whole.limit / 8 };
            let limit = if holds_little { whole.limit } else { usable(whole.limit).min(whole.limit - kept) };
            if whole.add(amount, limit).is_none() {
                budget.used.fetch_sub(amount, Relaxed);
                return Err(Full::Whole(whole.limit));
            }
        }
        self.amount += amount;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.and_whole().for_each(|budget| _ = budget.used.fetch_sub(self.amount, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_parts_leave_room_for_a_modest_one() {
        let whole = Budget::new(256);
        let fill = |part: Arc<Budget>| std::iter::from_fn(|| part.take(1).ok()).collect::<Vec<_>>();
        let held: Vec<_> = (0..5).map(|_| fill(whole.part(64))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [64, 64, 64, 32, 4]);
        assert_eq!(whole.part(64).take(5).err(), Some(Full::Whole(256)));
        assert_eq!(whole.part(2).take(3).err(), Some(Full::Part(2)));
        drop(held);
        assert_eq!(whole.used(), 0);
    }
}

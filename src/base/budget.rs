//! A shared quantity, such as calls in flight or bytes in memory, taken in shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// Given back when dropped, so that cancelled work frees it too.
pub struct Share {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Share> {
        let mut share = self.empty_share();
        share.grow(amount).then_some(share)
    }

    /// For what is held already and so cannot be refused. Others are, until it is given back.
    pub fn overdraw(self: &Arc<Self>, amount: usize) -> Share {
        self.used.fetch_add(amount, Relaxed);
        Share { budget: Arc::clone(self), amount }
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
}

impl Share {
    #[must_use]
    pub fn grow(&mut self, amount: usize) -> bool {
        self.grow_within(self.budget.limit, amount)
    }

    /// Leaves a quarter of the budget to [`Self::grow`], so that long answers cannot keep new calls out.
    #[must_use]
    pub fn grow_if_plenty(&mut self, amount: usize) -> bool {
        self.grow_within(self.budget.limit / 4 * 3, amount)
    }

    fn grow_within(&mut self, limit: usize, amount: usize) -> bool {
        let within_limit = |used: usize| used.checked_add(amount).filter(|used| *used <= limit);
        let granted = self.budget.used.fetch_update(Relaxed, Relaxed, within_limit).is_ok();
        if granted {
            self.amount += amount;
        }
        granted
    }

    pub fn limit(&self) -> usize {
        self.budget.limit
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.amount, Relaxed);
    }
}

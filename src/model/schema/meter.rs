//! Bounds the work that the `jsonschema` crate does on this thread.
//!
//! A small schema can ask for unbounded work, and the crate has no limit of its own. Its visitor
//! methods cannot fail either, so running out unwinds the stack to [`within`].
//!
//! Steps give the same verdict on every machine, but only estimate the cost. So time and memory are watched too.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::pattern_cost::MatchCost;
use super::tidy::Untidy;
use crate::base::heap;
use crate::base::json::Node;

/// An eighth of a thread's stack.
const MAX_STACK_BYTES: usize = crate::base::offload::STACK_BYTES / 8;

const MAX_HEAP_BYTES: usize = 64 << 20;
const CHARGES_PER_WATCH: usize = 32;

/// What one schema's looks cost.
#[derive(Clone, Copy, Default)]
pub struct Prices {
    /// Beyond one step. It pays for subschemas that are evaluated without a look, such as `false`.
    pub look: usize,
    pub string_byte: usize,
    /// Of all `patternProperties` together. The meter cannot tell which of them a key will meet.
    pub key_patterns: MatchCost,
}

/// When to give up with steps to spare.
#[derive(Clone, Default)]
pub enum Stop {
    #[default]
    Never,
    After(Duration),
    When(CancellationToken),
}

pub struct OutOfSteps;

#[derive(Default)]
struct Meter {
    steps: usize,
    prices: Prices,
    stop: Stop,
    stack_base: usize,
    charges: usize,
    /// Set at the first watch, which a small check never gets to.
    watched_since: Option<(Instant, heap::Mark)>,
    untidy: Untidy,
}

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

pub fn within<T>(steps: usize, prices: Prices, stop: &Stop, work: impl FnOnce() -> T) -> Result<T, OutOfSteps> {
    METER.set(Meter { steps, prices, stop: stop.clone(), stack_base: stack_position(), ..Meter::default() });
    panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|payload| if payload.is::<OutOfSteps>() { OutOfSteps } else { panic::resume_unwind(payload) })
}

/// This is how a `42.0` in the place of an integer is found: `jsonschema` does not report which keywords a valid value
/// met, but it has to ask [`Metered`](super::metered) whether the number is an integer.
pub fn note_integer(value: Node) {
    METER.with_borrow_mut(|meter| meter.untidy.note_integer(value));
}

/// What was noted during the last [`within`].
pub fn take_untidy() -> Untidy {
    METER.with_borrow_mut(|meter| std::mem::take(&mut meter.untidy))
}

pub fn charge(cost: usize) {
    pay(|_| cost);
}

pub fn charge_key(bytes: usize) {
    pay(|prices| (bytes * prices.string_byte).max(prices.key_patterns.steps(bytes)));
}

pub fn charge_string(bytes: usize) {
    pay(|prices| bytes * prices.string_byte);
}

fn pay(cost: impl FnOnce(&Prices) -> usize) {
    if !METER.with_borrow_mut(|meter| meter.pay(cost(&meter.prices))) {
        panic::resume_unwind(Box::new(OutOfSteps));
    }
}

impl Meter {
    fn pay(&mut self, cost: usize) -> bool {
        let Some(left) = self.steps.checked_sub(cost.saturating_add(1 + self.prices.look)) else { return false };
        (self.steps, self.charges) = (left, self.charges + 1);
        self.stack_base.abs_diff(stack_position()) < MAX_STACK_BYTES
            && (!self.charges.is_multiple_of(CHARGES_PER_WATCH) || self.may_go_on())
    }

    fn may_go_on(&mut self) -> bool {
        let (since, heap) = *self.watched_since.get_or_insert_with(|| (Instant::now(), heap::Mark::now()));
        let is_stopped = match &self.stop {
            Stop::Never => false,
            Stop::After(time) => since.elapsed() > *time,
            Stop::When(token) => token.is_cancelled(),
        };
        !is_stopped && heap.growth() < MAX_HEAP_BYTES
    }
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

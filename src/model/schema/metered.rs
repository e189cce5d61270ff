//! Shows our JSON to the `jsonschema` crate, and charges for every look that it takes.
//!
//! A small schema can ask for unbounded work, and the crate has no limit of its own. Its visitor
//! methods cannot fail either, so running out unwinds the stack to [`within`].
//!
//! Steps give the same verdict on every machine, but only estimate the cost. So time and memory are watched too.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use jsonschema::JsonType;
use jsonschema::json::{self as foreign, NodeIdentity};
use serde_json::{Number, Value};
use tokio_util::sync::CancellationToken;

use super::pattern_cost::MatchCost;
use crate::base::heap;
use crate::base::json::{self, Kind, Node, Raw};

/// An eighth of a thread's stack.
const MAX_STACK_BYTES: usize = crate::base::offload::STACK_BYTES / 8;

const MAX_HEAP_BYTES: usize = 64 << 20;
const CHARGES_PER_WATCH: usize = 32;

pub struct Metered;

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

/// An object. Lookups scan it until that has cost more than an index would, which keeps a long `required` linear.
pub struct Members<'a> {
    object: Node<'a>,
    bytes_scanned: Cell<usize>,
    index: OnceCell<HashMap<Cow<'a, str>, Node<'a>>>,
}

#[derive(Default)]
struct Meter {
    steps: usize,
    prices: Prices,
    stop: Stop,
    stack_base: usize,
    charges: usize,
    /// Set at the first watch, which a small check never gets to.
    watched_since: Option<(Instant, heap::Mark)>,
}

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

pub fn within<T>(steps: usize, prices: Prices, stop: &Stop, work: impl FnOnce() -> T) -> Result<T, OutOfSteps> {
    METER.set(Meter { steps, prices, stop: stop.clone(), stack_base: stack_position(), ..Meter::default() });
    panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|payload| if payload.is::<OutOfSteps>() { OutOfSteps } else { panic::resume_unwind(payload) })
}

pub fn charge(cost: usize) {
    pay(|_| cost);
}

fn charge_key(bytes: usize) {
    pay(|prices| (bytes * prices.string_byte).max(prices.key_patterns.steps(bytes)));
}

fn pay(cost: impl FnOnce(&Prices) -> usize) {
    stop_unless(METER.with_borrow_mut(|meter| meter.pay(cost(&meter.prices))));
}

/// For long work whose steps have been paid in advance.
fn watch() {
    stop_unless(METER.with_borrow_mut(Meter::watch));
}

fn stop_unless(may_go_on: bool) {
    if !may_go_on {
        panic::resume_unwind(Box::new(OutOfSteps));
    }
}

impl Meter {
    fn pay(&mut self, cost: usize) -> bool {
        let Some(left) = self.steps.checked_sub(cost.saturating_add(1 + self.prices.look)) else { return false };
        self.steps = left;
        self.stack_base.abs_diff(stack_position()) < MAX_STACK_BYTES && self.watch()
    }

    fn watch(&mut self) -> bool {
        self.charges += 1;
        !self.charges.is_multiple_of(CHARGES_PER_WATCH) || self.may_go_on()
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

fn charged<'a, T: 'a>(items: impl Iterator<Item = T> + 'a) -> Box<dyn Iterator<Item = T> + 'a> {
    Box::new(items.inspect(|_| charge(0)))
}

/// A key with escapes had to be decoded into a string of its own.
#[expect(clippy::ptr_arg, reason = "whether it is owned is the point")]
fn reading_steps(key: &Cow<str>) -> usize {
    if matches!(key, Cow::Owned(_)) { key.len() + 8 } else { key.len() / 8 }
}

fn of_kind(node: Node<'_>, kind: Kind) -> Option<Node<'_>> {
    charge(0);
    (node.kind() == kind).then_some(node)
}

impl foreign::Json for Metered {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, look: impl FnOnce(Node<'_>) -> T) -> T {
        charge(string.len());
        look(Raw::of(string).document().root())
    }
}

impl<'a> foreign::Node<'a, Metered> for Node<'a> {
    type Object = Members<'a>;
    type Array = Self;
    type Number = Self;

    fn as_object(&self) -> Option<Members<'a>> {
        of_kind(*self, Kind::Object).map(|object| Members { object, bytes_scanned: 0.into(), index: OnceCell::new() })
    }

    fn as_array(&self) -> Option<Self> {
        of_kind(*self, Kind::Array)
    }

    fn as_number(&self) -> Option<Self> {
        of_kind(*self, Kind::Number).inspect(|number| charge(number.text().len()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let bytes = of_kind(*self, Kind::String)?.text().len();
        pay(|prices| bytes * prices.string_byte);
        Node::as_str(*self)
    }

    fn as_boolean(&self) -> Option<bool> {
        of_kind(*self, Kind::Boolean).map(|node| node.text() == "true")
    }

    fn is_null(&self) -> bool {
        of_kind(*self, Kind::Null).is_some()
    }

    fn json_type(&self) -> JsonType {
        charge(0);
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Boolean => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        charge(self.text().len());
        Cow::Owned(json::to_value_watched(*self, watch))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        charge(0);
        Some(NodeIdentity::new(self.text().as_ptr().addr()))
    }
}

impl<'a> foreign::Object<'a, Metered> for Members<'a> {
    type Node = Node<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Box<dyn Iterator<Item = (Cow<'a, str>, Node<'a>)> + 'a>;

    fn len(&self) -> usize {
        self.object.members().inspect(|_| charge(0)).count()
    }

    fn get(&self, key: &String) -> Option<Node<'a>> {
        charge(key.len() / 8);
        let mut entries = self.object.entries().inspect(|(name, _)| {
            charge(reading_steps(name));
            self.bytes_scanned.update(|bytes| bytes + name.len() + 1);
        });
        if self.bytes_scanned.get() <= self.object.text().len() * 4 {
            return entries.find(|(name, _)| name == key).map(|(_, value)| value);
        }
        self.index.get_or_init(|| entries.collect()).get(key.as_str()).copied()
    }

    fn members(&self) -> Self::MembersIter {
        Box::new(self.object.entries().inspect(|(name, _)| charge_key(name.len())))
    }
}

impl<'a> foreign::Array<'a, Metered> for Node<'a> {
    type Node = Self;
    type ElementsIter = Box<dyn Iterator<Item = Self> + 'a>;

    fn len(&self) -> usize {
        charged(self.items()).count()
    }

    fn elements(&self) -> Self::ElementsIter {
        charged(self.items())
    }
}

impl foreign::JsonNumber for Node<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.text().parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.text().parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        json::to_number(*self).as_f64()
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.text().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(json::to_number(*self))
    }

    fn is_integer(&self) -> bool {
        Node::is_integer(*self)
    }
}

//! Shows our JSON to the `jsonschema` crate, and charges the meter for every look that it takes.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::{HashMap, HashSet};

use jsonschema::JsonType;
use jsonschema::json::{self as foreign, NodeIdentity};
use serde_json::{Number, Value};

use super::meter::{charge, charge_key, charge_string, note_integer};
use crate::base::json::{self, Kind, Node, Raw};

pub struct Metered;

/// An object. Lookups scan it until that has cost more than an index would, which keeps a long `required` linear.
pub struct Members<'a> {
    object: Node<'a>,
    bytes_scanned: Cell<usize>,
    index: OnceCell<HashMap<Cow<'a, str>, Node<'a>>>,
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
        charge_string(of_kind(*self, Kind::String)?.text().len());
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

    /// By default the library would copy the value, which can take a hundred times the size of its text.
    fn equals_value(&self, expected: &Value) -> bool {
        if !matches!(self.kind(), Kind::Array | Kind::Object) {
            let is_equal = foreign::cmp::equal(&self.to_value(), expected);
            // An `enum` or a `const` of integers asks for one as much as a `type` does.
            if is_equal && (expected.is_i64() || expected.is_u64()) && Node::is_integer(*self) {
                note_integer(*self);
            }
            return is_equal;
        }
        charge(0);
        match (self.kind(), expected) {
            (Kind::Array, Value::Array(expected)) => {
                let mut items = self.items();
                expected.iter().all(|each| items.next().is_some_and(|item| item.equals_value(each)))
                    && items.next().is_none()
            }
            (Kind::Object, Value::Object(expected)) => {
                let mut entries = self.entries().inspect(|(key, _)| charge(key.len()));
                let is_expected =
                    |(key, value): (Cow<str>, Self)| expected.get(&*key).is_some_and(|each| value.equals_value(each));
                entries.try_fold(0, |count, entry| is_expected(entry).then_some(count + 1)) == Some(expected.len())
            }
            _ => false,
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        charge(self.text().len());
        Cow::Owned(json::to_value(*self))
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

    /// By default the library would copy every item.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.items().all(|item| {
            charge(item.text().len() + 1);
            let mut form = Vec::new();
            json::write_by_value(&mut form, item).is_ok() && seen.insert(form)
        })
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
        let is_integer = Node::is_integer(*self);
        if is_integer {
            note_integer(*self);
        }
        is_integer
    }
}

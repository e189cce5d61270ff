//! Rewrites the arguments that mean one thing, but that an endpoint would trip over as the model wrote them.

use std::collections::{BTreeSet, HashSet};

use crate::base::json::{self, Decimal, Kind, Node, Raw};

/// Enough for 64 bits. `1e999999` would otherwise be a megabyte.
const MAX_EXPANDED_DIGITS: usize = 20;

/// How a number such as `42.0` is passed on where the schema asks for an integer.
#[derive(Clone, Copy, PartialEq)]
pub enum Integers {
    AsWritten,
    /// As `42`, since many an API's router or parser takes nothing else.
    Plain,
}

/// The positions of the values that a check has found untidy.
#[derive(Default)]
pub struct Untidy {
    integers: BTreeSet<usize>,
    absent: BTreeSet<usize>,
}

/// The arguments without each null that can only mean "left out", since its property is optional and has another type.
/// `None` if there is no such null.
pub fn without_optional_nulls(schema: &Raw, arguments: &Raw) -> Option<Raw> {
    let (schema, arguments) = (schema.document(), arguments.document());
    let has_another_type =
        |property: Node| property.get("type").and_then(Node::as_str).is_some_and(|name| name != "null");
    let properties = schema.root().get("properties")?.entries().filter(|(_, property)| has_another_type(*property));
    let mut optional: HashSet<_> = properties.map(|(name, _)| name).collect();
    for name in schema.root().get("required").into_iter().flat_map(Node::items).filter_map(Node::as_str) {
        optional.remove(&name);
    }
    let mut untidy = Untidy::default();
    let nulls =
        arguments.root().entries().filter(|(name, value)| value.kind() == Kind::Null && optional.contains(name));
    nulls.for_each(|(_, null)| untidy.note_absent(null));
    untidy.tidied(arguments.root(), Integers::AsWritten)
}

impl Untidy {
    /// `value` is an integer, in a place that asks for one.
    pub fn note_integer(&mut self, value: Node) {
        if value.text().bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
            self.integers.insert(value.position());
        }
    }

    /// `value` is a null that stands for leaving its key out.
    pub fn note_absent(&mut self, value: Node) {
        self.absent.insert(value.position());
    }

    /// `None` if there is nothing to change.
    pub fn tidied(mut self, arguments: Node, integers: Integers) -> Option<Raw> {
        if integers == Integers::AsWritten {
            self.integers.clear();
        }
        if self.integers.is_empty() && self.absent.is_empty() {
            return None;
        }
        let mut tidied = String::with_capacity(arguments.text().len());
        self.write(&mut tidied, arguments);
        Some(Raw::parse(&tidied).expect("it is nested as it was"))
    }

    fn write(&self, out: &mut String, value: Node) {
        match value.kind() {
            Kind::Array => json::write_list(out, Kind::Array, value.items(), |out, item| self.write(out, item)),
            Kind::Object => {
                let present = value.members().filter(|(_, value)| !self.absent.contains(&value.position()));
                json::write_list(out, Kind::Object, present, |out, (key, value)| {
                    out.extend([key.text(), ":"]);
                    self.write(out, value);
                });
            }
            Kind::Number if self.integers.contains(&value.position()) => {
                let plain =
                    Decimal::of(value).and_then(|exact| exact.plain(value.text().len().max(MAX_EXPANDED_DIGITS)));
                out.push_str(plain.as_deref().unwrap_or(value.text()));
            }
            _ => out.push_str(value.text()),
        }
    }
}

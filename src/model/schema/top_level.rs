//! The arguments that a schema declares, whether at its top or behind a `$ref`, `allOf`, `anyOf` or `oneOf` there.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::references::References;
use crate::base::json::Node;

/// Far more than a generator writes. It bounds the recursion along a chain of references.
const MAX_DEPTH: usize = 32;
/// Many branches can share one long `required`. Past this many names, one that is met again counts as requiring nothing.
const MAX_NAMES_COPIED: usize = 10_000;

pub type Names<'a> = IndexSet<Cow<'a, str>>;

#[derive(Default)]
pub struct TopLevel<'a> {
    /// Each with every schema that is given for it.
    pub properties: IndexMap<Cow<'a, str>, Vec<Node<'a>>>,
    /// Those that are required whichever branch is taken.
    pub required: Names<'a>,
    /// What each branch of the outermost `anyOf` or `oneOf` requires.
    pub branches: Vec<Names<'a>>,
    /// Some part of it says `"type": "object"`.
    pub names_object: bool,
    /// What each schema that has been added requires, by its position.
    seen: HashMap<usize, Names<'a>>,
    names_copied: usize,
}

impl<'a> TopLevel<'a> {
    pub fn of(root: Node<'a>, references: &References<'a>) -> Self {
        let mut top = Self::default();
        top.required = top.add(root, references, 0);
        top
    }

    /// Returns what `schema` requires.
    fn add(&mut self, schema: Node<'a>, references: &References<'a>, depth: usize) -> Names<'a> {
        if let Some(required) = self.seen.get(&schema.position()) {
            self.names_copied += required.len();
            return if self.names_copied > MAX_NAMES_COPIED { Names::default() } else { required.clone() };
        }
        if depth > MAX_DEPTH {
            return Names::default();
        }
        // A cycle ends at this entry.
        self.seen.insert(schema.position(), Names::default());
        let list = |keyword| schema.get(keyword).into_iter().flat_map(Node::items);
        self.names_object |= schema.get("type").and_then(Node::as_str).is_some_and(|name| name == "object");
        for (name, property) in schema.get("properties").into_iter().flat_map(Node::entries) {
            self.properties.entry(name).or_default().push(property);
        }
        let mut required: Names = list("required").filter_map(Node::as_str).collect();
        for name in &required {
            self.properties.entry(name.clone()).or_default();
        }
        for part in references.target_of(schema).map(|target| target.schema).into_iter().chain(list("allOf")) {
            required.extend(self.add(part, references, depth + 1));
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches: Vec<_> = list(keyword).map(|branch| self.add(branch, references, depth + 1)).collect();
            let Some((first, others)) = branches.split_first() else { continue };
            required.extend(first.iter().filter(|name| others.iter().all(|other| other.contains(*name))).cloned());
            self.branches = branches;
        }
        if references.lead_to(schema) {
            self.seen.insert(schema.position(), required.clone());
        }
        required
    }
}

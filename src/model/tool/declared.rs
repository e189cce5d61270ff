//! The names that a tenant gave a tool's arguments and variables. Unlike what a model sends, they may be logged.

use std::collections::HashSet;

use super::Definition;
use super::source::SourceKind;
use crate::base::json::Node;

/// A longer run of digits could be a value, such as a card's number, written as an index.
const MAX_INDEX_DIGITS: usize = 4;

pub struct DeclaredNames(HashSet<Box<str>>);

impl DeclaredNames {
    pub fn of(tool: &Definition) -> Self {
        let mut names = Self(HashSet::new());
        names.add_properties(tool.parameters.document().root());
        let map = tool.webhook().and_then(|webhook| webhook.request.as_deref());
        for (_, source) in map.iter().flat_map(|map| map.sources()) {
            if let SourceKind::Variable(name) = &source.kind {
                names.0.insert(name.as_str().into());
            }
        }
        names
    }

    /// Whether `text` is a declared name, or a path of them such as `lines[0].sku`.
    pub fn contain(&self, text: &str) -> bool {
        let is_index = |step: &str| {
            let digits = step.strip_suffix(']').filter(|digits| digits.len() <= MAX_INDEX_DIGITS);
            digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
        };
        self.0.contains(text) || text.split(['.', '[']).all(|step| self.0.contains(step) || is_index(step))
    }

    fn add_properties(&mut self, schema: Node) {
        let properties = schema.get("properties").into_iter().flat_map(Node::entries).map(|(name, _)| name);
        let required = schema.get("required").into_iter().flat_map(Node::items).filter_map(Node::as_str);
        self.0.extend(properties.chain(required).map(Into::into));
        schema.items().for_each(|inner| self.add_properties(inner));
    }
}

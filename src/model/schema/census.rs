//! Counts what makes a JSON Schema costly, without compiling it. Compiling cannot be interrupted.

use std::borrow::Cow;

use indexmap::IndexSet;
use jsonschema::Draft;

use super::{draft, lookahead, lookaround, pattern_cost};
use crate::base::json::{FieldError, Kind, Node};

// These apply on save only, because the first release stored schemas without them.
pub const MAX_PATTERN_STEPS: usize = 10_000_000;
const MAX_PATH_BYTES: usize = 1 << 20;
const MAX_REPEATED_BYTES: usize = 1 << 20;

/// The keywords that apply other schemas to the same value.
const IN_PLACE: [&str; 8] =
    ["$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"];

#[derive(Default)]
pub struct Census<'a> {
    pub subschemas: usize,
    /// Of each `pattern`.
    pub patterns: Vec<Cow<'a, str>>,
    /// Of each key in `patternProperties`.
    pub key_patterns: Vec<Cow<'a, str>>,
    /// The `true` and `false` in `allOf`, `anyOf` and `oneOf`.
    pub boolean_branches: usize,
    bytes: usize,
    /// Of all values together. The library keeps the whole path of each keyword.
    path_bytes: usize,
    references: usize,
    /// The `unevaluated` keywords beside one of [`IN_PLACE`]. For each, the library compiles again all that it reaches.
    unevaluated: usize,
    /// The subschemas that have an `$id` and hold a reference. The library compiles a reference's target again for each
    /// order in which it can pass through them.
    inner_resources: u32,
    may_be_draft_4: bool,
}

impl<'a> Census<'a> {
    pub fn of(schema: Node<'a>) -> Result<Self, FieldError> {
        let mut census = Self { bytes: schema.text().len(), ..Self::default() };
        census.take(schema, 0).map(|()| census)
    }

    /// Generators repeat a `pattern` wherever a schema uses its type, and it is compiled once.
    pub fn compiled_patterns(&self) -> impl Iterator<Item = String> {
        let distinct: IndexSet<_> =
            self.patterns.iter().flat_map(|pattern| lookahead::plain_patterns(pattern)).collect();
        distinct.into_iter().chain(self.key_patterns.iter().map(|pattern| pattern.to_string()))
    }

    /// It stops counting soon after the limit.
    pub fn pattern_steps(&self) -> usize {
        let patterns = self.compiled_patterns().map(|pattern| lookaround::as_groups(&pattern).0);
        pattern_cost::steps_to_compile(patterns, MAX_PATTERN_STEPS)
    }

    /// Refuses a schema whose compiling would cost far more than its size.
    pub fn check_cost(&self) -> Result<(), FieldError> {
        let too_costly = |why: String| Err(FieldError::new("", format!("is too costly to compile: {why}")));
        if self.path_bytes > MAX_PATH_BYTES {
            return too_costly(format!(
                "the paths to its values add up to over {MAX_PATH_BYTES} bytes; use shorter keys, or nest less deeply"
            ));
        }
        let resources = 1 + self.inner_resources;
        let copies = (1 + self.unevaluated).saturating_mul((resources as usize).saturating_pow(resources));
        if copies.saturating_mul(self.bytes) > MAX_REPEATED_BYTES {
            return too_costly(format!(
                "compiling it repeatedly would read over {MAX_REPEATED_BYTES} bytes; use fewer subschemas with both an $id \
                 and a reference, and fewer unevaluatedProperties or unevaluatedItems beside $ref, allOf and the like"
            ));
        }
        if self.pattern_steps() > MAX_PATTERN_STEPS {
            let problem = format!("has patterns that take over {MAX_PATTERN_STEPS} steps to compile");
            return Err(FieldError::new("", problem + r"; use fewer classes such as \p{L}, above all under (?i)"));
        }
        Ok(())
    }

    /// Looks inside constants too, since a `$ref` can make a schema of any object.
    fn take(&mut self, node: Node<'a>, path_bytes: usize) -> Result<(), FieldError> {
        if matches!(node.kind(), Kind::Object | Kind::Boolean) {
            self.path_bytes += path_bytes * (1 + node.members().count());
        }
        if node.kind() == Kind::Array {
            let mut take =
                |(at, item)| self.take(item, path_bytes + 4).map_err(|error| error.under(&format!("[{at}]")));
            return node.items().enumerate().try_for_each(&mut take);
        }
        self.subschemas += usize::from(node.kind() == Kind::Object);
        self.may_be_draft_4 |= node
            .get("$schema")
            .is_some_and(|_| path_bytes > 0 || draft::of(node).is_ok_and(|draft| draft == Draft::Draft4));
        // Draft 4 writes it without the `$`.
        let id = node.get("$id").or_else(|| node.get("id").filter(|_| self.may_be_draft_4));
        let (id, references_before) = (id.and_then(Node::as_str).unwrap_or_default(), self.references);
        for (key, value) in node.entries() {
            self.count_keyword(node, &key, value)?;
            // An `$id` is repeated in every path below it.
            self.take(value, path_bytes + id.len() + 1 + key.len()).map_err(|error| error.under(&key))?;
        }
        let is_inner_resource = path_bytes > 0 && !id.is_empty() && !id.starts_with('#');
        self.inner_resources += u32::from(is_inner_resource && self.references > references_before);
        Ok(())
    }

    fn count_keyword(&mut self, parent: Node<'a>, key: &str, value: Node<'a>) -> Result<(), FieldError> {
        match (key, value.as_str()) {
            ("$ref" | "$dynamicRef", Some(target)) if !target.starts_with('#') => {
                return Err(FieldError::new(key, "must start with #: nothing is fetched"));
            }
            ("$ref" | "$dynamicRef" | "$recursiveRef", Some(_)) => self.references += 1,
            ("pattern", Some(pattern)) => self.patterns.push(pattern),
            ("patternProperties", None) => self.key_patterns.extend(value.entries().map(|(pattern, _)| pattern)),
            ("allOf" | "anyOf" | "oneOf", None) => {
                self.boolean_branches += value.items().filter(|branch| branch.kind() == Kind::Boolean).count();
            }
            ("unevaluatedProperties" | "unevaluatedItems", _) => {
                self.unevaluated += usize::from(IN_PLACE.iter().any(|keyword| parent.get(keyword).is_some()));
            }
            _ => {}
        }
        Ok(())
    }
}

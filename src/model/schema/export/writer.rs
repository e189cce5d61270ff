//! Writes subschemas in draft 2020-12 and within a provider's rules. All that is referred to goes into one `$defs`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use jsonschema::Draft;

use super::Reader;
use crate::base::json::{self, Kind, Node, Raw};
use crate::model::schema::references::{References, Target};

/// Counted through references. A target that is met below it is written later, which bounds the recursion.
const MAX_DEPTH: usize = 100;
/// They matter only for finding what a reference means, which is already done.
const LEFT_OUT: [&str; 11] = [
    "$anchor",
    "$defs",
    "$dynamicAnchor",
    "$dynamicRef",
    "$id",
    "$recursiveAnchor",
    "$recursiveRef",
    "$ref",
    "$schema",
    "$vocabulary",
    "definitions",
];
/// They mean nothing in draft-07 and before, so they must not come to life in the export.
const SINCE_2019: [&str; 8] = [
    "contentSchema",
    "dependentRequired",
    "dependentSchemas",
    "maxContains",
    "minContains",
    "prefixItems",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const SUBSCHEMA: [&str; 9] = [
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "items",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub type Keywords<'a> = IndexMap<Cow<'a, str>, Raw>;
type Given<'a> = IndexMap<Cow<'a, str>, Node<'a>>;

pub struct Writer<'a, 'r> {
    reader: Reader,
    draft: Draft,
    references: &'r References<'a>,
    /// The root, if its export means the same and so can stand for it in a reference.
    intact_root: Option<Node<'a>>,
    /// From a target's position to its name in `definitions`.
    names: HashMap<usize, String>,
    /// `None` while one is being written.
    definitions: IndexMap<String, Option<Raw>>,
    postponed: Vec<(String, Node<'a>)>,
    /// Whether a target that is met in place is written as a reference to it.
    refers_to_targets: bool,
    depth: usize,
    /// How many constraints have been left out so far.
    omissions: usize,
    /// Set by a reference that closes a cycle, and taken by the property around it.
    met_cycle: bool,
}

impl<'a, 'r> Writer<'a, 'r> {
    pub fn new(reader: Reader, draft: Draft, references: &'r References<'a>, intact_root: Option<Node<'a>>) -> Self {
        Self {
            reader,
            draft,
            references,
            intact_root: intact_root.filter(|_| reader != Reader::Gemini),
            names: HashMap::new(),
            definitions: IndexMap::new(),
            postponed: Vec::new(),
            refers_to_targets: intact_root.is_none(),
            omissions: 0,
            depth: 0,
            met_cycle: false,
        }
    }

    /// `None` if nothing was referred to.
    pub fn definitions(mut self) -> Option<Raw> {
        while let Some((name, schema)) = self.postponed.pop() {
            self.define(&name, schema);
        }
        (!self.definitions.is_empty()).then(|| Raw::of(&self.definitions))
    }

    pub fn schema(&mut self, schema: Node<'a>) -> Raw {
        // A target inside another is written once, or references to every level of a nest would multiply its size.
        if self.refers_to_targets && self.references.lead_to(schema) {
            let reference = self.refer_to(&Target { schema, name: "part".into() });
            return Raw::of(&IndexMap::from([("$ref", reference)]));
        }
        self.in_place(schema)
    }

    pub fn keywords(&mut self, given: &Given<'a>) -> Keywords<'a> {
        let (mut out, mut cyclic) = (Keywords::new(), HashSet::new());
        let (is_before_2019, is_draft_4) = (self.draft <= Draft::Draft7, self.draft == Draft::Draft4);
        let is_tuple = given.get("items").is_some_and(|items| items.kind() == Kind::Array);
        for (keyword, &value) in given {
            let (keyword, written) = match (&**keyword, value.kind()) {
                (name, _) if LEFT_OUT.contains(&name) || is_before_2019 && SINCE_2019.contains(&name) => continue,
                ("id", _) if is_draft_4 => continue,
                // It would have clients copy an argument into a header, which a proxy may trust and we do not check.
                ("x-mcp-header", _) if self.reader == Reader::Mcp => continue,
                ("items", Kind::Array) => ("prefixItems".into(), self.list(value)),
                ("additionalItems", _) if is_tuple => ("items".into(), self.schema(value)),
                ("additionalItems", _) => continue,
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Kind::Array) => (keyword.clone(), self.list(value)),
                ("properties" | "patternProperties" | "dependentSchemas", Kind::Object) => {
                    (keyword.clone(), self.map(value.entries(), &mut cyclic))
                }
                ("dependencies", _) => {
                    out.extend(self.dependencies(value));
                    continue;
                }
                // Under these two, a constraint that is left out would forbid more instead of less.
                ("not" | "if", _) => {
                    let (omissions, written) = (self.omissions, self.schema(value));
                    if self.omissions > omissions {
                        continue;
                    }
                    (keyword.clone(), written)
                }
                (name, _) if SUBSCHEMA.contains(&name) => (keyword.clone(), self.schema(value)),
                _ if self.refers_to_targets && self.references.lead_into(value) => continue,
                _ => (keyword.clone(), value.into()),
            };
            out.insert(keyword, written);
        }
        if is_draft_4 {
            update_exclusive_bounds(&mut out);
        }
        self.mend_required(given, &cyclic, &mut out);
        self.mend_for_reader(given, &mut out);
        out
    }

    fn in_place(&mut self, schema: Node<'a>) -> Raw {
        match schema.kind() {
            Kind::Object => {}
            Kind::Boolean => return schema.into(),
            _ => return Raw::empty_object(),
        }
        self.depth += 1;
        let mut given: Given = schema.entries().collect();
        let reference = self.references.target_of(schema).map(|target| self.refer_to(target));
        // Before 2019, whatever stood beside a reference was ignored. Gemini refuses it.
        if reference.is_some() && (self.draft <= Draft::Draft7 || self.reader == Reader::Gemini) {
            given.retain(|keyword, _| matches!(&**keyword, "description" | "default"));
        }
        let mut keywords = Keywords::from_iter(reference.map(|reference| ("$ref".into(), Raw::of(&reference))));
        keywords.extend(self.keywords(&given));
        self.depth -= 1;
        Raw::of(&keywords)
    }

    fn refer_to(&mut self, Target { schema, name }: &Target<'a>) -> String {
        if self.intact_root.is_some_and(|root| root.position() == schema.position()) {
            return "#".into();
        }
        if let Some(name) = self.names.get(&schema.position()) {
            self.met_cycle |= self.definitions[name].is_none();
            return format!("#/$defs/{name}");
        }
        let stem = name
            .chars()
            .take(64)
            .map(|symbol| if symbol.is_ascii_alphanumeric() || "-.".contains(symbol) { symbol } else { '_' });
        let mut name: String = stem.collect();
        while name.is_empty() || self.definitions.contains_key(&name) {
            name += &format!("_{}", schema.position());
        }
        self.names.insert(schema.position(), name.clone());
        self.definitions.insert(name.clone(), None);
        if self.depth < MAX_DEPTH {
            self.define(&name, *schema);
        } else {
            // Whether it closes a cycle is not known yet, so it is taken to.
            self.met_cycle = true;
            self.postponed.push((name.clone(), *schema));
        }
        format!("#/$defs/{name}")
    }

    fn define(&mut self, name: &str, schema: Node<'a>) {
        let referred_before = std::mem::replace(&mut self.refers_to_targets, true);
        self.definitions[name] = Some(self.in_place(schema));
        self.refers_to_targets = referred_before;
    }

    fn list(&mut self, schemas: Node<'a>) -> Raw {
        Raw::of(&Vec::from_iter(schemas.items().map(|schema| self.schema(schema))))
    }

    /// Adds to `cyclic` the keys whose schemas close a cycle.
    fn map(
        &mut self,
        schemas: impl Iterator<Item = (Cow<'a, str>, Node<'a>)>,
        cyclic: &mut HashSet<Cow<'a, str>>,
    ) -> Raw {
        let (met_before, mut written) = (std::mem::take(&mut self.met_cycle), Keywords::new());
        for (key, schema) in schemas {
            written.insert(key.clone(), self.schema(schema));
            cyclic.extend(std::mem::take(&mut self.met_cycle).then_some(key));
        }
        self.met_cycle = met_before;
        Raw::of(&written)
    }

    /// The two keywords that have replaced it.
    fn dependencies(&mut self, given: Node<'a>) -> impl Iterator<Item = (Cow<'a, str>, Raw)> + use<'a> {
        let (names, schemas): (Vec<_>, Vec<_>) = given.entries().partition(|(_, value)| value.kind() == Kind::Array);
        let names = Raw::of(&Keywords::from_iter(names.into_iter().map(|(key, names)| (key, names.into()))));
        let schemas = self.map(schemas.into_iter(), &mut HashSet::new());
        let both = [("dependentRequired".into(), names), ("dependentSchemas".into(), schemas)];
        both.into_iter().filter(|(_, value)| value.text() != "{}")
    }

    /// The basic dialect lets a name come twice. Gemini wants each name declared beside it, and no cycle required.
    fn mend_required(&mut self, given: &Given<'a>, cyclic: &HashSet<Cow<str>>, out: &mut Keywords<'a>) {
        let Some(required) = given.get("required") else { return };
        let mut names: IndexSet<_> = required.items().filter_map(Node::as_str).collect();
        if self.reader == Reader::Gemini {
            let declared = given.get("properties").into_iter().flat_map(|properties| properties.entries());
            let declared: HashSet<_> = declared.map(|(name, _)| name).collect();
            let count = names.len();
            names.retain(|name| declared.contains(name) && !cyclic.contains(name));
            self.omissions += count - names.len();
        }
        out.insert("required".into(), Raw::of(&names));
    }

    fn mend_for_reader(&mut self, given: &Given<'a>, out: &mut Keywords<'a>) {
        let pattern = given.get("pattern").and_then(|pattern| pattern.as_str());
        if let Some(pattern) = pattern.filter(|pattern| !self.reader.takes_pattern(pattern)) {
            self.omissions += 1;
            out.shift_remove("pattern");
            describe(out, &format!("It must match the regular expression {pattern}"));
        }
        let keys = given.get("patternProperties").into_iter().flat_map(|patterns| patterns.entries());
        if keys.into_iter().any(|(pattern, _)| !self.reader.takes_pattern(&pattern)) {
            self.omissions += 1;
            out.retain(|keyword, _| !matches!(&**keyword, "patternProperties" | "additionalProperties"));
        }
        let is_plain = |value: Node| matches!(value.kind(), Kind::String | Kind::Number);
        if let Some(values) =
            given.get("enum").filter(|values| self.reader == Reader::Gemini && !values.items().all(is_plain))
        {
            self.omissions += 1;
            out.shift_remove("enum");
            describe(out, &format!("It must be one of {}", values.text()));
        }
        let is_array = |name: Node| name.as_str().is_some_and(|name| name == "array");
        let may_be_array = given.get("type").is_some_and(|types| is_array(*types) || types.items().any(is_array));
        if may_be_array
            && self.reader.needs_items()
            && out.get("items").is_none_or(|items| !items.text().starts_with('{'))
        {
            let is_closed =
                out.insert("items".into(), Raw::empty_object()).is_some_and(|items| items.text() == "false");
            if is_closed {
                let length = out.get("prefixItems").map_or(0, |items| items.document().root().items().count());
                out.entry("maxItems".into()).or_insert(Raw::of(&length));
            }
        }
    }
}

/// Adds a sentence to a schema's description.
pub fn describe(keywords: &mut Keywords, sentence: &str) {
    let own = keywords.get("description").and_then(|own| json::decode_own::<String>(own.text().as_bytes()).ok());
    keywords
        .insert("description".into(), Raw::of(&own.map_or(sentence.to_owned(), |own| format!("{own}\n{sentence}"))));
}

/// Draft 4 has a flag beside the bound, where later drafts have the bound itself.
fn update_exclusive_bounds(keywords: &mut Keywords) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.shift_remove(exclusive).is_some_and(|flag| flag.text() == "true")
            && let Some(bound) = keywords.shift_remove(inclusive)
        {
            keywords.insert(exclusive.into(), bound);
        }
    }
}

//! A schema as a model's provider takes it: in draft 2020-12, with one plain object at the top.
//!
//! A provider refuses an agent's whole list for one schema that breaks its rules. What it cannot take is therefore left
//! out, which loses nothing, since calls are still checked against the saved schema.

mod reader;
mod writer;

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};
use jsonschema::Draft;

pub use self::reader::Reader;
use self::writer::{Keywords, Writer};
use super::references::{self, References};
use super::top_level::{Names, TopLevel};
use super::{aliases, draft};
use crate::base::json::{Node, Raw};

/// Providers refuse these at the top. What they declare is merged into its `properties`.
const NOT_AT_THE_TOP: [&str; 6] = ["allOf", "anyOf", "oneOf", "not", "enum", "const"];
/// These could contradict the merged or renamed properties.
const ABOUT_KEYS: [&str; 10] = [
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "discriminator",
    "else",
    "if",
    "patternProperties",
    "propertyNames",
    "then",
    "unevaluatedProperties",
];
const MAX_REFERENCES_FOLLOWED: usize = 8;

pub fn export(schema: &Raw, reader: Reader) -> Raw {
    let document = schema.document();
    let (root, references) = (document.root(), References::of(document.root()));
    let (top, draft) = (TopLevel::of(root, &references), draft::of(root).unwrap_or(Draft::Draft202012));
    let mut aliases = aliases::assign(&top);
    aliases.retain(|name, _| !reader.takes_key(name));
    let shown = |name: &str| aliases.get(name).map_or(name, String::as_str).to_owned();
    let is_merged = |keyword: &str| NOT_AT_THE_TOP.contains(&keyword) || references::KEYWORDS.contains(&keyword);
    let is_reshaped = !aliases.is_empty() || root.entries().any(|(keyword, _)| is_merged(&keyword));

    let mut writer = Writer::new(reader, draft, &references, (!is_reshaped).then_some(root));
    let mut carried = with_those_referred_to(root, &references);
    let has_required = carried.contains_key("required") || !top.required.is_empty();
    if is_reshaped && carried.contains_key("patternProperties") {
        carried.shift_remove("additionalProperties");
    }
    carried.retain(|keyword, _| {
        let is_rewritten = matches!(&**keyword, "type" | "properties" | "required") || is_merged(keyword);
        !(is_rewritten || is_reshaped && ABOUT_KEYS.contains(&&**keyword))
    });
    let mut keywords = Keywords::from([("type".into(), Raw::of("object"))]);
    keywords.extend(writer.keywords(&carried));
    let properties = top.properties.iter().map(|(name, schemas)| (shown(name), one_for_all(schemas, &mut writer)));
    keywords.insert("properties".into(), Raw::of(&properties.collect::<IndexMap<_, _>>()));
    if has_required {
        keywords.insert("required".into(), Raw::of(&Vec::from_iter(top.required.iter().map(|name| shown(name)))));
    }
    if let Some(choices) = choices(&top, shown) {
        writer::describe(&mut keywords, &format!("Give one of these sets of arguments: {choices}."));
    }
    if let (Reader::Mcp, Draft::Draft202012, Some(named)) = (reader, draft, root.get("$schema")) {
        keywords.insert("$schema".into(), named.into());
    }
    keywords.extend(writer.definitions().map(|definitions| ("$defs".into(), definitions)));
    Raw::of(&keywords)
}

/// The root's keywords, and any others that the schema which it refers to has.
fn with_those_referred_to<'a>(root: Node<'a>, references: &References<'a>) -> IndexMap<Cow<'a, str>, Node<'a>> {
    let chain = std::iter::successors(Some(root), |schema| Some(references.target_of(*schema)?.schema));
    let mut keywords = IndexMap::new();
    for (keyword, value) in chain.take(MAX_REFERENCES_FOLLOWED).flat_map(Node::entries) {
        keywords.entry(keyword).or_insert(value);
    }
    keywords
}

/// Branches may each describe the same argument, as they do a union's tag.
fn one_for_all<'a>(schemas: &[Node<'a>], writer: &mut Writer<'a, '_>) -> Raw {
    let distinct: IndexMap<_, _> = schemas.iter().map(|schema| (schema.text(), *schema)).collect();
    let mut written: Vec<_> = distinct.into_values().map(|schema| writer.schema(schema)).collect();
    match written.len() {
        0 | 1 => written.pop().unwrap_or_else(Raw::empty_object),
        _ => Raw::of(&IndexMap::from([("anyOf", written)])),
    }
}

/// What the merged branches required, in words. `None` if one of them needs nothing more than all do.
fn choices(top: &TopLevel, shown: impl Fn(&str) -> String) -> Option<String> {
    let own = |branch: &Names| {
        let names: Vec<_> = branch.difference(&top.required).map(|name| shown(name)).collect();
        (!names.is_empty()).then(|| names.join(" and "))
    };
    let choices: IndexSet<_> = top.branches.iter().map(own).collect::<Option<_>>()?;
    (choices.len() > 1).then(|| Vec::from_iter(choices).join("; or "))
}

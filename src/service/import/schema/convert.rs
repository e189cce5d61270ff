//! One conversion of a tool's arguments to a schema, at one level of detail.
//!
//! Whatever was reached through a reference becomes an entry of `$defs`, and is converted once. That ends cycles, and
//! [`simplify`] then puts back in place what is small or used once.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::discriminator::tag_of;
use super::merged::{ALTERNATIVES, Choice, Merged};
use super::simplify::{DEFS, fit_to_place, or_null, simplify};
use super::{Argument, Detail, MAX_BYTES, Null, Patterns, Shape, keywords};
use crate::base::json::{self, Kind, Node};
use crate::service::import::document::{Api, Skip, shortened};

/// It leaves room below the limit of 64 for the tool around the schema, and for small definitions that are put in place.
const MAX_NESTING: usize = 50;
/// Where depth runs out, a longer `enum` goes too.
const MAX_SHALLOW_ENUM_BYTES: usize = 400;
/// These are left out, which makes a schema looser.
const NOT_CONVERTED: [&str; 11] = [
    "if",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
    "$dynamicRef",
    "$recursiveRef",
];

/// These are left out where depth runs out.
const STRUCTURE: [&str; 5] = ["properties", "required", "additionalProperties", "items", "prefixItems"];

type Schema = Map<String, Value>;

pub enum Stop {
    TooLarge,
    Skip(Skip),
}

struct Converter<'a, 'b> {
    api: &'b Api<'a>,
    patterns: &'b Patterns,
    detail: Detail,
    /// The name in `$defs` of each schema that has one.
    names: HashMap<DefinitionKey, String>,
    unconverted: IndexMap<String, (Merged<'a>, At<'b>)>,
    /// About the size of what has been written.
    bytes: usize,
    /// Something was left out or widened.
    is_loosened: bool,
}

/// Schemas that agree in these are converted alike, apart from their depth.
#[derive(PartialEq, Eq, Hash)]
struct DefinitionKey {
    parts: Vec<usize>,
    is_branch: bool,
    hides_any: bool,
}

/// Where in a tool's schema a subschema stands.
#[derive(Clone, Copy)]
struct At<'b> {
    /// Within how many of the argument's objects and lists.
    depth: usize,
    /// Within how many of JSON's.
    nesting: usize,
    /// Other schemas describe the same value, and may declare more properties.
    is_branch: bool,
    /// The properties that the runtime gives.
    hidden: &'b [String],
}

pub fn convert<'a>(
    api: &Api<'a>,
    patterns: &Patterns,
    detail: Detail,
    arguments: &[Argument<'a>],
    choice: Option<&Choice>,
) -> Result<Value, Stop> {
    let (names, unconverted) = (HashMap::new(), IndexMap::new());
    let mut converter = Converter { api, patterns, detail, names, unconverted, bytes: 0, is_loosened: false };
    let mut properties = Schema::new();
    for argument in arguments {
        converter.count(argument.name.len())?;
        properties.insert(argument.name.clone(), converter.argument(argument)?);
    }
    let definitions = converter.definitions()?;
    let mut schema = Schema::from_iter([("type".into(), json!("object")), ("properties".into(), properties.into())]);
    let required: Vec<_> =
        arguments.iter().filter(|argument| argument.required).map(|argument| &argument.name).collect();
    schema.extend((!required.is_empty()).then(|| ("required".into(), json!(required))));
    schema.extend(choice.filter(|_| detail.depth.is_some()).and_then(|choice| choice_of(choice, arguments)));
    schema.insert("additionalProperties".into(), json!(false));

    let mut schema = simplify(schema, definitions, converter.is_loosened);
    for argument in arguments {
        let converted = schema["properties"][&argument.name].as_object_mut().expect("it was written above");
        fit_to_place(converted, argument.null == Null::Refused, argument.is_in_path);
    }
    Ok(schema)
}

/// `None` if a branch requires what is not the model's to give.
fn choice_of(choice: &Choice, arguments: &[Argument]) -> Option<(String, Value)> {
    let names: HashMap<_, _> =
        arguments.iter().filter_map(|argument| Some((argument.property.as_ref()?, &argument.name))).collect();
    let branch = |required: &Vec<String>| {
        Some(json!({"required": required.iter().map(|property| names.get(property)).collect::<Option<Vec<_>>>()?}))
    };
    Some((choice.keyword.into(), choice.branches.iter().map(branch).collect::<Option<Value>>()?))
}

impl<'a, 'b> Converter<'a, 'b> {
    fn argument(&mut self, argument: &'b Argument<'a>) -> Result<Value, Stop> {
        let merged = Merged::of(self.api, &argument.schemas)?;
        let at = At { depth: 0, nesting: 5, is_branch: false, hidden: &argument.hidden };
        let own = argument.description.clone().filter(|text| !text.trim().is_empty());
        let description = own.or_else(|| merged.first("description").and_then(Node::as_str).map(Into::into));
        let (schema, hint) = match argument.shape {
            Shape::AsDeclared => (self.unannotated(merged, at, argument.null != Null::Refused)?, None),
            Shape::Joined(delimiter) => self.joined(&merged, delimiter)?,
            Shape::Text(hint) => (Schema::from_iter([("type".into(), json!("string"))]), Some(hint.to_owned())),
        };
        let mut schema = if argument.null == Null::Allowed { or_null(schema) } else { schema };
        let sentences: Vec<_> = hint.iter().chain(&description).map(|text| text.trim()).collect();
        self.describe(&mut schema, &sentences.join(" "), at)?;
        Ok(schema.into())
    }

    /// A mapping cannot join a list in a path or a header, so the model does.
    fn joined(&mut self, list: &Merged<'a>, delimiter: char) -> Result<(Schema, Option<String>), Stop> {
        let pattern = keywords::joined_pattern(self.api, list, delimiter)?;
        let mut schema = Schema::from_iter([("type".into(), json!("string"))]);
        self.add_pattern(&mut schema, pattern.as_deref().filter(|_| self.detail.depth.is_some()))?;
        Ok((schema, Some(format!("One or more values, joined by {delimiter:?}."))))
    }

    fn subschema(&mut self, schemas: &[Node<'a>], at: At<'b>) -> Result<Value, Stop> {
        self.annotated(Merged::of(self.api, schemas)?, at)
    }

    fn annotated(&mut self, merged: Merged<'a>, at: At<'b>) -> Result<Value, Stop> {
        if merged.is_impossible {
            return Ok(json!({"not": {}}));
        }
        let description = merged.first("description").and_then(Node::as_str);
        let mut schema = self.unannotated(merged, at, true)?;
        self.describe(&mut schema, &description.unwrap_or_default(), At { depth: at.depth.max(1), ..at })?;
        Ok(schema.into())
    }

    /// All but the description.
    fn unannotated(&mut self, merged: Merged<'a>, mut at: At<'b>, may_be_null: bool) -> Result<Schema, Stop> {
        self.count(8)?;
        let is_nullable = may_be_null && merged.is_nullable;
        at.nesting += if is_nullable { 2 } else { 0 };
        let default = keywords::default_value(&merged).map(|value| ("default".into(), value));
        let deprecated = merged.says("deprecated").then(|| ("deprecated".into(), json!(true)));
        let schema = if merged.reference.is_some() { self.reference_to(merged, at) } else { self.inside(&merged, at)? };
        let mut schema = if is_nullable { or_null(schema) } else { schema };
        schema.extend(default.into_iter().chain(deprecated).filter(|_| self.detail.depth.is_some()));
        Ok(schema)
    }

    fn reference_to(&mut self, merged: Merged<'a>, at: At<'b>) -> Schema {
        let key =
            DefinitionKey { parts: merged.identity.clone(), is_branch: at.is_branch, hides_any: !at.hidden.is_empty() };
        let name = self.names.get(&key).cloned().unwrap_or_else(|| {
            let last = merged.reference.as_deref().and_then(|reference| reference.rsplit(['/', '.']).next());
            let stem: String = last
                .unwrap_or_default()
                .chars()
                .filter(|symbol| symbol.is_ascii_alphanumeric() || *symbol == '_')
                .take(40)
                .collect();
            let is_free = !stem.is_empty() && self.names.values().all(|other| *other != stem);
            let name = if is_free { stem } else { format!("{stem}-{}", self.names.len()) };
            self.names.insert(key, name.clone());
            self.unconverted.insert(name.clone(), (merged, at));
            name
        });
        // A definition keeps as much depth as its shallowest use allows.
        if let Some((_, earlier)) = self.unconverted.get_mut(&name).filter(|(_, earlier)| at.depth < earlier.depth) {
            *earlier = at;
        }
        Schema::from_iter([("$ref".into(), json!(format!("{DEFS}{name}")))])
    }

    fn definitions(&mut self) -> Result<IndexMap<String, Schema>, Stop> {
        let mut definitions = IndexMap::new();
        while let Some(shallowest) = (0..self.unconverted.len()).min_by_key(|index| self.unconverted[*index].1.depth) {
            self.api.charge(self.names.len() / 16)?;
            let (name, (merged, at)) = self.unconverted.shift_remove_index(shallowest).expect("it was just found");
            definitions.insert(name, self.inside(&merged, at)?);
        }
        Ok(definitions)
    }

    /// The keywords that say what a value must be.
    fn inside(&mut self, merged: &Merged<'a>, at: At<'b>) -> Result<Schema, Stop> {
        let mut schema = Schema::new();
        let implied = ["object", "array"].into_iter().find(|name| merged.is(name) && !at.is_branch);
        schema.extend(implied.map(|name| ("type".into(), json!(name))));
        keywords::add_type(&mut schema, merged);
        let Some(max_depth) = self.detail.depth.filter(|_| at.nesting < MAX_NESTING) else {
            self.is_loosened = true;
            return Ok(schema);
        };
        let is_cut = at.depth >= max_depth;
        keywords::add_limits(&mut schema, merged);
        let values = keywords::allowed_values(self.api, merged)?;
        let values = values.filter(|values| !is_cut || json::encoded_len(values) <= MAX_SHALLOW_ENUM_BYTES);
        self.is_loosened |= values.is_none() && (merged.has("enum") || merged.has("const"));
        schema.extend(values.map(|values| ("enum".into(), values.into())));
        self.count(json::encoded_len(&schema))?;
        self.add_pattern(&mut schema, merged.pattern().as_deref())?;
        self.is_loosened |= merged.all("pattern").len() > 1 || NOT_CONVERTED.iter().any(|keyword| merged.has(keyword));

        let forbidden = merged.forbidden_names(self.api)?;
        self.count(forbidden.iter().map(|name| name.len() + 3).sum())?;
        self.is_loosened |= !forbidden.is_empty() || !at.hidden.is_empty();
        if is_cut {
            self.is_loosened |= STRUCTURE.iter().any(|keyword| merged.has(keyword));
        } else {
            let inner = At { depth: at.depth + 1, nesting: at.nesting + 2, is_branch: false, hidden: &[] };
            self.add_properties(&mut schema, merged, at, inner)?;
            self.add_items(&mut schema, merged, inner)?;
        }
        if !forbidden.is_empty() && schema.get("additionalProperties") != Some(&json!(false)) {
            schema.insert("propertyNames".into(), json!({"not": {"enum": forbidden}}));
        }
        self.add_alternatives(&mut schema, merged, At { nesting: at.nesting + 2, is_branch: true, ..at })?;
        Ok(schema)
    }

    fn add_properties(
        &mut self,
        schema: &mut Schema,
        merged: &Merged<'a>,
        at: At<'b>,
        inner: At<'b>,
    ) -> Result<(), Stop> {
        let (mut properties, mut required, mut has_read_only) = (Schema::new(), merged.required(self.api)?, false);
        let mut withheld: HashSet<_> = at.hidden.iter().map(|name| Cow::from(name.as_str())).collect();
        for (name, schemas) in merged.properties(self.api)? {
            let property = Merged::of(self.api, &schemas)?;
            has_read_only |= property.is_forbidden();
            if property.is_forbidden() || withheld.contains(&name) {
                withheld.insert(name);
            } else {
                self.count(name.len())?;
                properties.insert(name.into(), self.annotated(property, inner)?);
            }
        }
        required.retain(|name| !withheld.contains(name));
        self.count(required.iter().map(|name| name.len() + 3).sum())?;
        // Refusing all other names keeps out the read-only ones in any spelling, and without showing them to the model.
        // That is right only if no other schema, and no subtype, can add a name.
        let names_all = !properties.is_empty()
            && required.iter().all(|name| properties.contains_key(&**name))
            && !(at.is_branch
                || merged.has_alternatives()
                || merged.is_base_type
                || merged.has("additionalProperties"));
        schema.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
        schema.extend((!required.is_empty()).then(|| ("required".into(), json!(required))));

        let others = merged.all("additionalProperties");
        if merged.has("patternProperties") {
            // That is left out, and `additionalProperties` would then apply to the names that it covers.
        } else if merged.is_closed() || (has_read_only && names_all) {
            schema.insert("additionalProperties".into(), json!(false));
        } else if others.iter().any(|other| other.members().next().is_some()) {
            schema.insert("additionalProperties".into(), self.subschema(others, inner)?);
        }
        Ok(())
    }

    fn add_items(&mut self, schema: &mut Schema, merged: &Merged<'a>, inner: At<'b>) -> Result<(), Stop> {
        // Older drafts list a tuple's members in `items`.
        let (tuples, items): (Vec<_>, Vec<_>) =
            merged.all("items").iter().partition(|items| items.kind() == Kind::Array);
        let mut leading = Vec::new();
        for item in self.api.list(merged.first("prefixItems").or(tuples.first().copied()))? {
            leading.push(self.subschema(&[item], inner)?);
        }
        schema.extend((!leading.is_empty()).then(|| ("prefixItems".into(), leading.into())));
        if !items.is_empty() {
            schema.insert("items".into(), self.subschema(&items, inner)?);
        }
        Ok(())
    }

    fn add_alternatives(&mut self, schema: &mut Schema, merged: &Merged<'a>, at: At<'b>) -> Result<(), Stop> {
        let mut further = Vec::new();
        for (keyword, list) in
            ALTERNATIVES.into_iter().flat_map(|keyword| merged.all(keyword).iter().map(move |list| (keyword, *list)))
        {
            let is_first = !ALTERNATIVES.iter().any(|keyword| schema.contains_key(*keyword));
            let Some(branches) =
                self.branches(merged, list, At { nesting: at.nesting + if is_first { 0 } else { 2 }, ..at })?
            else {
                continue;
            };
            // A discriminator, and not the branches' forms, tells which one is meant.
            let is_exclusive =
                keyword == "oneOf" && !merged.has("discriminator") && Merged::are_told_apart(self.api, list)?;
            let keyword = if is_exclusive { keyword } else { "anyOf" };
            match is_first {
                true => drop(schema.insert(keyword.into(), branches.into())),
                false => further.push(json!({keyword: branches})),
            }
        }
        schema.extend((!further.is_empty()).then(|| ("allOf".into(), further.into())));
        if let Some(excluded) = merged.first("not").filter(|excluded| excluded.members().next().is_some()) {
            schema.insert("not".into(), self.subschema(&[excluded], at)?);
        }
        Ok(())
    }

    /// `None` if there is nothing to choose.
    fn branches(&mut self, merged: &Merged<'a>, list: Node<'a>, at: At<'b>) -> Result<Option<Vec<Value>>, Stop> {
        let declared = self.api.list(Some(list))?;
        for branch in &declared {
            if merged.includes(self.api, *branch)? {
                self.is_loosened = true;
                return Ok(None);
            }
        }
        let mut branches = Vec::new();
        for branch in declared {
            branches.push(match tag_of(self.api, merged, branch)?.filter(|_| self.detail.depth > Some(at.depth)) {
                Some((property, values)) => {
                    self.count(json::encoded_len(&(&property, &values)))?;
                    let inner = self.subschema(&[branch], At { nesting: at.nesting + 2, ..at })?;
                    json!({"properties": {&property: {"enum": values}}, "required": [property], "allOf": [inner]})
                }
                None => self.subschema(&[branch], at)?,
            });
        }
        Ok(Some(branches).filter(|branches| !branches.is_empty()))
    }

    fn add_pattern(&mut self, schema: &mut Schema, pattern: Option<&str>) -> Result<(), Stop> {
        match pattern {
            Some(pattern) if self.detail.keeps_patterns && self.patterns.is_usable(self.api, pattern) => {
                schema.insert("pattern".into(), json!(pattern));
                self.count(pattern.len())
            }
            _ => {
                self.is_loosened |= pattern.is_some();
                Ok(())
            }
        }
    }

    fn describe(&mut self, schema: &mut Schema, text: &str, at: At) -> Result<(), Stop> {
        let (of_argument, within) = self.detail.description_chars;
        let max_chars = if at.depth == 0 { of_argument } else { within };
        if max_chars == 0 || text.trim().is_empty() {
            return Ok(());
        }
        let text = shortened(text, max_chars);
        self.count(text.len())?;
        schema.insert("description".into(), text.into());
        Ok(())
    }

    /// Simplifying can take away some of what is counted here, so the limit is generous.
    fn count(&mut self, bytes: usize) -> Result<(), Stop> {
        self.bytes += bytes;
        self.api.charge(1 + bytes / 64)?;
        if self.bytes > 2 * MAX_BYTES { Err(Stop::TooLarge) } else { Ok(()) }
    }
}

impl From<Skip> for Stop {
    fn from(skip: Skip) -> Self {
        Self::Skip(skip)
    }
}

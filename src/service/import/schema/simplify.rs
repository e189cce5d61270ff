//! Makes a converted schema plain to read, without making it stricter.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use crate::base::json;

pub const DEFS: &str = "#/$defs/";
/// A definition this short is put in place however often it is used.
const SMALL_BYTES: usize = 100;
const ANNOTATIONS: [&str; 3] = ["description", "default", "deprecated"];

type Schema = Map<String, Value>;

struct Simplifier {
    definitions: IndexMap<String, Schema>,
    /// The names of those that are put in place.
    inlined: HashSet<String>,
    is_loosened: bool,
}

/// With `is_loosened`, some subschemas take more than the document's. Under `not` or `oneOf` that could make the whole
/// take less, so the first is dropped and the second becomes `anyOf`.
pub fn simplify(mut root: Schema, mut definitions: IndexMap<String, Schema>, is_loosened: bool) -> Value {
    let mut uses = HashMap::new();
    definitions.values_mut().chain([&mut root]).for_each(|schema| count_uses(schema, &mut uses));
    let is_small =
        |schema: &Schema| json::encoded_len(schema) <= SMALL_BYTES && !json::to_string(schema).contains(DEFS);
    let is_inlined = |(name, schema): &(&String, &Schema)| uses.get(*name) == Some(&1) || is_small(schema);
    let inlined: HashSet<_> = definitions.iter().filter(is_inlined).map(|(name, _)| name.clone()).collect();
    let simplifier = Simplifier { definitions, inlined, is_loosened };
    simplifier.rewrite(&mut root);
    let mut kept = Schema::new();
    for (name, schema) in simplifier.definitions.iter().filter(|(name, _)| !simplifier.inlined.contains(*name)) {
        let mut schema = schema.clone();
        simplifier.rewrite(&mut schema);
        kept.insert(name.clone(), schema.into());
    }
    root.extend((!kept.is_empty()).then(|| ("$defs".into(), kept.into())));
    root.into()
}

pub fn or_null(schema: Schema) -> Schema {
    let (annotations, rest): (Schema, Schema) =
        schema.into_iter().partition(|(key, _)| ANNOTATIONS.contains(&key.as_str()));
    [("anyOf".into(), json!([rest, {"type": "null"}]))].into_iter().chain(annotations).collect()
}

/// A required parameter cannot be null, since that would leave it out. Nor can a path hold an empty value.
pub fn fit_to_place(argument: &mut Schema, refuses_null: bool, is_in_path: bool) {
    for (keyword, null) in [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", json!({"type": "null"})),
        ("oneOf", json!({"type": "null"})),
    ] {
        let list = argument.get_mut(keyword).and_then(Value::as_array_mut);
        if let Some(list) = list.filter(|list| refuses_null && list.iter().any(|item| *item != null)) {
            list.retain(|item| *item != null);
        }
    }
    if let Some([one]) = argument.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        argument["type"] = one.clone();
    }
    if is_in_path && ["type", "enum", "anyOf", "oneOf", "$ref"].iter().all(|keyword| !argument.contains_key(*keyword)) {
        argument.shift_insert(0, "type".into(), json!(["string", "number"]));
    }
    let may_be_empty = ["enum", "format", "pattern"].iter().all(|keyword| !argument.contains_key(*keyword));
    let is_text = argument.get("type").is_some_and(|name| name == "string" || name[0] == "string");
    if is_in_path && is_text && may_be_empty && argument.get("minLength").is_none_or(|length| length == 0) {
        argument.insert("minLength".into(), json!(1));
    }
}

impl Simplifier {
    fn rewrite(&self, schema: &mut Schema) {
        if let Some(name) = referred_name(schema).filter(|name| self.inlined.contains(*name)) {
            let beside = std::mem::replace(schema, self.definitions[name].clone());
            schema.extend(beside.into_iter().filter(|(key, _)| key != "$ref"));
        }
        if self.is_loosened {
            schema.shift_remove("not");
            // The converter gives no schema both.
            if let Some(branches) = schema.shift_remove("oneOf") {
                schema.insert("anyOf".into(), branches);
            }
        }
        for_each_subschema(schema, &mut |subschema| self.rewrite(subschema));
        flatten_any_of(schema);
    }
}

/// Drops repeated branches, and writes "this or null" as a list of types where that means the same.
fn flatten_any_of(schema: &mut Schema) {
    let Some(Value::Array(branches)) = schema.get_mut("anyOf") else { return };
    let spliced = |mut branch: Value| match branch
        .as_object_mut()
        .filter(|own| own.len() == 1)
        .and_then(|own| own.remove("anyOf"))
    {
        Some(Value::Array(inner)) => inner,
        _ => vec![branch],
    };
    *branches = IndexSet::<Value>::from_iter(branches.drain(..).flat_map(spliced)).into_iter().collect();
    let null = json!({"type": "null"});
    let mut only = match branches.as_slice() {
        all if all.contains(&json!({})) => Schema::new(),
        [Value::Object(only)] => only.clone(),
        [Value::Object(only), other] | [other, Value::Object(only)] if *other == null && is_plain(only) => {
            with_null(only.clone())
        }
        _ => return,
    };
    let mut beside = schema.iter().filter(|(key, _)| *key != "anyOf");
    if only.is_empty() || beside.all(|(key, _)| ANNOTATIONS.contains(&key.as_str())) {
        only.extend(std::mem::take(schema).into_iter().filter(|(key, _)| key != "anyOf"));
        *schema = only;
    }
}

/// Whether only its type and its `enum` keep null out.
fn is_plain(schema: &Schema) -> bool {
    let is_typed = schema.get("type").is_some_and(|name| name != "null");
    is_typed && ["anyOf", "oneOf", "allOf", "not", "$ref"].iter().all(|keyword| !schema.contains_key(*keyword))
}

fn with_null(mut schema: Schema) -> Schema {
    if schema["type"].is_string() {
        schema["type"] = json!([schema["type"]]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(list) = schema.get_mut(keyword).and_then(Value::as_array_mut).filter(|list| !list.contains(&null)) {
            list.push(null);
        }
    }
    schema
}

fn referred_name(schema: &Schema) -> Option<&str> {
    schema.get("$ref")?.as_str()?.strip_prefix(DEFS)
}

fn count_uses(schema: &mut Schema, uses: &mut HashMap<String, usize>) {
    if let Some(name) = referred_name(schema) {
        *uses.entry(name.to_owned()).or_default() += 1;
    }
    for_each_subschema(schema, &mut |subschema| count_uses(subschema, uses));
}

fn for_each_subschema(schema: &mut Schema, visit: &mut dyn FnMut(&mut Schema)) {
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().filter_map(Value::as_object_mut).for_each(&mut *visit);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().filter_map(Value::as_object_mut).for_each(&mut *visit);
            }
            ("items" | "additionalProperties" | "not", Value::Object(subschema)) => visit(subschema),
            _ => {}
        }
    }
}

//! The keywords that hold no schema, mended where documents commonly get them wrong.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::merged::Merged;
use crate::base::json::{self, Kind, Node};
use crate::service::import::document::{Api, Skip, text_of};

const COUNTS: [(&str, Bound); 6] = [
    ("minLength", Bound::Lower),
    ("maxLength", Bound::Upper),
    ("minItems", Bound::Lower),
    ("maxItems", Bound::Upper),
    ("minProperties", Bound::Lower),
    ("maxProperties", Bound::Upper),
];
const RANGES: [(&str, &str, Bound); 2] =
    [("minimum", "exclusiveMinimum", Bound::Lower), ("maximum", "exclusiveMaximum", Bound::Upper)];
/// More could not fit in a schema.
const MAX_ENUM_VALUES: usize = 4000;
const MAX_FORMAT_BYTES: usize = 32;
const MAX_DEFAULT_BYTES: usize = 200;

#[derive(Clone, Copy)]
enum Bound {
    Lower,
    Upper,
}

pub fn add_type(out: &mut Map<String, Value>, schema: &Merged) {
    match schema.types.as_deref() {
        Some([one]) => out.insert("type".into(), json!(one)),
        Some(several) => out.insert("type".into(), json!(several)),
        None => None,
    };
}

pub fn add_limits(out: &mut Map<String, Value>, schema: &Merged) {
    let format = schema.first("format").and_then(Node::as_str).filter(|format| format.len() <= MAX_FORMAT_BYTES);
    out.extend(format.filter(|format| !format.is_empty()).map(|format| ("format".into(), json!(format))));
    for (keyword, bound) in COUNTS {
        let count = tightest(schema.all(keyword), bound).and_then(|count| count.as_u64());
        out.extend(count.map(|count| (keyword.into(), json!(count))));
    }
    for (inclusive, exclusive, bound) in RANGES {
        // Before OpenAPI 3.1, `exclusiveMinimum` is a flag beside `minimum`.
        let keyword = if schema.says(exclusive) { exclusive } else { inclusive };
        out.extend(tightest(schema.all(inclusive), bound).map(|number| (keyword.into(), number)));
        out.extend(tightest(schema.all(exclusive), bound).map(|number| (exclusive.into(), number)));
    }
    let step = tightest(schema.all("multipleOf"), Bound::Lower).filter(|step| step.as_f64() > Some(0.0));
    out.extend(step.map(|step| ("multipleOf".into(), step)));
    out.extend(schema.says("uniqueItems").then(|| ("uniqueItems".into(), json!(true))));
}

/// The values that `enum` and `const` allow. `None` if they allow any, are too many, or make no sense.
pub fn allowed_values<'a>(api: &Api<'a>, schema: &Merged<'a>) -> Result<Option<Vec<Value>>, Skip> {
    let mut lists: Vec<_> = schema.all("const").iter().map(|value| vec![*value]).collect();
    for list in schema.all("enum").iter().filter(|list| list.kind() == Kind::Array) {
        lists.push(api.list(Some(*list))?);
    }
    let mut allowed: Option<IndexSet<Value>> = None;
    // A value that is an object could be taken for a schema, with a reference of its own.
    for list in lists.iter().filter(|list| list.len() <= MAX_ENUM_VALUES && list.iter().all(|value| is_scalar(*value)))
    {
        api.charge(list.len())?;
        let own: IndexSet<_> = list.iter().filter_map(|value| of_its_type(*value, schema)).collect();
        allowed = Some(allowed.map_or_else(|| own.clone(), |earlier| &earlier & &own));
    }
    Ok(allowed.filter(|values| !values.is_empty()).map(Vec::from_iter))
}

/// For the items of `list` as one string, if they are integers or plain words from a set.
pub fn joined_pattern<'a>(api: &Api<'a>, list: &Merged<'a>, delimiter: char) -> Result<Option<String>, Skip> {
    let item = Merged::of(api, list.all("items"))?;
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let values: Vec<_> = allowed_values(api, &item)?.iter().flatten().map(as_text).collect();
    let is_literal = |value: &String| value.chars().all(|symbol| symbol.is_alphanumeric() || "_-=:/".contains(symbol));
    let one = match values.is_empty() {
        true => item.is("integer").then(|| "-?[0-9]+".to_owned()),
        false => values.iter().all(is_literal).then(|| format!("({})", values.join("|"))),
    };
    Ok(one.map(|one| format!("^{one}([{delimiter}]{one})*$")))
}

pub fn default_value(schema: &Merged) -> Option<Value> {
    let value = schema
        .first("default")
        .filter(|value| value.text().len() <= MAX_DEFAULT_BYTES && value.kind() != Kind::Null)?;
    match value.kind() {
        Kind::Array => value.items().all(is_scalar).then(|| json::to_value(value)),
        Kind::Object => None,
        _ => of_its_type(value, schema),
    }
}

fn is_scalar(value: Node) -> bool {
    !matches!(value.kind(), Kind::Array | Kind::Object)
}

/// Documents write `1` among strings and `"1"` among numbers. `None` for a value that the schema's type rules out.
fn of_its_type(value: Node, schema: &Merged) -> Option<Value> {
    let fits = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(_) => schema.may_be("boolean"),
        Value::Number(_) => schema.may_be("number") || schema.may_be("integer"),
        Value::String(_) => schema.may_be("string"),
        Value::Array(_) | Value::Object(_) => false,
    };
    let text = || text_of(value);
    let unquoted = || {
        text().and_then(|text| serde_json::from_str(&text).ok()).filter(|value: &Value| !value.is_null() && fits(value))
    };
    Some(json::to_value(value)).filter(fits).or_else(|| text().map(Value::from).filter(fits)).or_else(unquoted)
}

fn tightest(values: &[Node], bound: Bound) -> Option<Value> {
    // Some documents put a bound in quotes.
    let numbers = values.iter().filter_map(|value| match value.kind() {
        Kind::Number => Some(json::to_number(*value)),
        _ => value.as_str()?.trim().parse().ok(),
    });
    let order = |a: &serde_json::Number, b: &serde_json::Number| {
        a.as_f64().unwrap_or_default().total_cmp(&b.as_f64().unwrap_or_default())
    };
    match bound {
        Bound::Lower => numbers.max_by(order),
        Bound::Upper => numbers.min_by(order),
    }
    .map(Value::Number)
}

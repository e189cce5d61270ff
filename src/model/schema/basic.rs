//! The `basic` dialect: the small part of JSON Schema that every model provider takes, with errors in plainer words.

use indexmap::IndexSet;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError, Validator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::metered::{self, Metered, OutOfSteps};
use super::validator::{self, error_path, missing_property};
use crate::base::json::{self, FieldError, Kind, Node, quoted};

const TYPES: [&str; 6] = ["string", "number", "integer", "boolean", "array", "object"];
/// How many of the allowed names or values an error lists.
const LISTED: usize = 20;

pub struct BasicSchema {
    validator: Validator<Metered>,
    /// This dialect refuses any other argument at the top level.
    declared: IndexSet<String, foldhash::fast::RandomState>,
}

impl BasicSchema {
    pub fn compile(schema: Node) -> Result<Self, FieldError> {
        let schema = enforced_part(schema)?;
        let Some(properties) = schema["properties"].as_object() else {
            return Err(FieldError::new("type", "must be \"object\""));
        };
        let validator = validator::build(jsonschema::options_for(), &schema)?;
        Ok(Self { validator, declared: properties.keys().cloned().collect() })
    }

    pub fn check(&self, arguments: Node, steps: usize) -> Result<Result<(), FieldError>, OutOfSteps> {
        // An undeclared argument is named first, since it is often a missing one misspelled.
        if let Some((name, _)) = arguments.entries().find(|(name, _)| !self.declared.contains(name.as_ref())) {
            let takes = list(self.declared.iter().map(String::as_str));
            return Ok(Err(FieldError::new(name, format!("is not one that this tool takes; it takes {takes}"))));
        }
        metered::within(steps, 1, || match self.validator.is_valid(arguments) {
            true => Ok(()),
            false => {
                self.validator.validate(arguments).map_err(|error| explained(&error, error_path(&error, arguments)))
            }
        })
    }
}

/// Checks that a schema keeps to the dialect, and gives it without its descriptions.
fn enforced_part(schema: Node) -> Result<Value, FieldError> {
    if schema.kind() != Kind::Object {
        return Err(FieldError::new("", "must be an object"));
    }
    // The letter case must be exact, because the schema is passed on to providers as it was written.
    let type_name = schema.get("type").and_then(Node::as_str).filter(|name| TYPES.contains(&name.as_ref()));
    for (keyword, _) in schema.entries() {
        let fits = |only_for| type_name.as_deref().is_none_or(|name| name == only_for);
        match keyword.as_ref() {
            "type" | "description" => {}
            "enum" if fits("string") => {}
            "items" if fits("array") => {}
            "properties" | "required" if fits("object") => {}
            _ => return Err(outside_dialect(&keyword, "is not enforced here by the basic dialect")),
        }
    }
    keyword::<String>(schema, "description")?;
    match (type_name.as_deref(), keyword::<IndexSet<String>>(schema, "enum")) {
        (None, _) => Err(outside_dialect("type", "must be string, number, integer, boolean, array or object")),
        (_, Err(error)) => Err(error),
        (_, Ok(Some(values))) if values.is_empty() => Err(FieldError::new("enum", "must not be empty")),
        (_, Ok(Some(values))) => Ok(json!({"type": "string", "enum": values})),
        (Some("object"), _) => enforced_object(schema),
        (Some("array"), _) => {
            let items = schema.get("items").ok_or_else(|| FieldError::new("items", "is required for an array"))?;
            Ok(json!({"type": "array", "items": enforced_part(items).map_err(|error| error.under("items"))?}))
        }
        (Some(scalar), _) => Ok(json!({"type": scalar})),
    }
}

fn enforced_object(schema: Node) -> Result<Value, FieldError> {
    if schema.get("properties").is_some_and(|properties| properties.kind() != Kind::Object) {
        return Err(FieldError::new("properties", "must be an object"));
    }
    let mut properties = Map::new();
    for (name, property) in schema.get("properties").into_iter().flat_map(Node::entries) {
        let property = enforced_part(property).map_err(|error| error.under(&name).under("properties"))?;
        properties.insert(name.into_owned(), property);
    }
    let required: IndexSet<String> = keyword(schema, "required")?.unwrap_or_default();
    if let Some(name) = required.iter().find(|name| !properties.contains_key(*name)) {
        return Err(FieldError::new("required", format!("names {}, which is not in properties", quoted(name))));
    }
    // Of several that are missing, the model is told of the one that it was shown first.
    let required: Vec<_> = properties.keys().filter(|name| required.contains(*name)).collect();
    Ok(json!({"type": "object", "properties": properties, "required": required}))
}

fn keyword<T: DeserializeOwned>(schema: Node, name: &str) -> Result<Option<T>, FieldError> {
    schema.get(name).map(json::decode_node).transpose().map_err(|error| error.under(name))
}

fn outside_dialect(keyword: &str, problem: &str) -> FieldError {
    FieldError::new("", format!("{problem}; for all of JSON Schema, set parameters_dialect to \"json_schema\""))
        .under(keyword)
}

fn explained(error: &ValidationError, path: String) -> FieldError {
    let problem = match (error.kind(), JsonType::from(&**error.instance())) {
        (ValidationErrorKind::Required { property }, _) => {
            return missing_property(&path, property, "is required but missing");
        }
        (ValidationErrorKind::Enum { options }, _) => {
            format!("must be one of {}", list(options.as_array().into_iter().flatten().filter_map(Value::as_str)))
        }
        (ValidationErrorKind::Type { kind: TypeKind::Single(JsonType::Integer) }, JsonType::Number) => {
            "must be an integer, without a fraction".to_owned()
        }
        (ValidationErrorKind::Type { kind: TypeKind::Single(expected) }, found) => {
            format!("must be {}, not {}", with_article(*expected), with_article(found))
        }
        _ => "does not fit the tool's schema".to_owned(),
    };
    FieldError::new(path, problem)
}

fn with_article(name: JsonType) -> String {
    match name {
        JsonType::Null => name.to_string(),
        JsonType::Array | JsonType::Integer | JsonType::Object => format!("an {name}"),
        JsonType::Boolean | JsonType::Number | JsonType::String => format!("a {name}"),
    }
}

fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let listed: Vec<_> = names.by_ref().take(LISTED).map(quoted).collect();
    let more = if names.next().is_some() { ", …" } else { "" };
    if listed.is_empty() { "none".to_owned() } else { listed.join(", ") + more }
}

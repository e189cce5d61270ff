//! The `basic` dialect: the small part of JSON Schema that every model provider takes.
//!
//! The `jsonschema` crate could check it too, and for one tool costs only 1% of a call more. But its validators are large:
//! with 100,000 tools in use they add 8% to a call, and 270 MiB.

use indexmap::{IndexMap, IndexSet};
use serde::de::DeserializeOwned;

use super::declared::Declared;
use super::tidy::Untidy;
use crate::base::json::{self, FieldError, Kind, Node, quoted};

const TYPES: [&str; 6] = ["string", "number", "integer", "boolean", "array", "object"];
/// How many of the allowed values an error lists.
const LISTED: usize = 20;

pub struct BasicSchema(Properties);

enum Shape {
    String(Option<Declared<()>>),
    Number,
    Integer,
    Boolean,
    Array(Box<Shape>),
    Object(Properties),
}

struct Properties {
    declared: Declared<Property>,
    required_count: usize,
}

struct Property {
    shape: Shape,
    required: bool,
}

/// How many keys of an object its schema does not name.
struct Undeclared(usize);

impl BasicSchema {
    pub fn compile(schema: Node) -> Result<Self, FieldError> {
        match Shape::compile(schema)? {
            Shape::Object(properties) => Ok(Self(properties)),
            _ => Err(FieldError::new("type", "must be \"object\"")),
        }
    }

    pub fn check(&self, arguments: Node) -> Result<Untidy, FieldError> {
        let mut untidy = Untidy::default();
        let checked = self.0.check(arguments, &mut untidy);
        // An undeclared argument is named first, since it is often a missing one misspelled.
        if !matches!(checked, Ok(Undeclared(0))) {
            let declared = &self.0.declared;
            if let Some((name, _)) = arguments.entries().find(|(name, _)| declared.get(name).is_none()) {
                let takes = list(declared);
                return Err(FieldError::new(name, format!("is not one that this tool takes; it takes {takes}")));
            }
        }
        checked.map(|_| untidy)
    }
}

impl Shape {
    fn compile(schema: Node) -> Result<Self, FieldError> {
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
        Ok(match type_name.as_deref() {
            Some("number") => Self::Number,
            Some("integer") => Self::Integer,
            Some("boolean") => Self::Boolean,
            Some("object") => Self::Object(Properties::compile(schema)?),
            Some("string") => match keyword::<IndexSet<String>>(schema, "enum")? {
                Some(values) if values.is_empty() => return Err(FieldError::new("enum", "must not be empty")),
                values => Self::String(values.map(|values| values.into_iter().map(|value| (value, ())).collect())),
            },
            Some("array") => {
                let items = schema.get("items").ok_or_else(|| FieldError::new("items", "is required for an array"))?;
                Self::Array(Box::new(Self::compile(items).map_err(|error| error.under("items"))?))
            }
            _ => return Err(outside_dialect("type", "must be string, number, integer, boolean, array or object")),
        })
    }

    fn check(&self, value: Node, untidy: &mut Untidy) -> Result<(), FieldError> {
        let expected = match (self, value.kind()) {
            (Self::String(Some(allowed)), Kind::String) => {
                let listed = value.as_str().is_some_and(|text| allowed.get(&text).is_some());
                let unlisted = || FieldError::new("", format!("must be one of {}", list(allowed)));
                return listed.then_some(()).ok_or_else(unlisted);
            }
            (Self::String(None), Kind::String) | (Self::Number, Kind::Number) | (Self::Boolean, Kind::Boolean) => {
                return Ok(());
            }
            (Self::Integer, _) if value.is_integer() => {
                untidy.note_integer(value);
                return Ok(());
            }
            (Self::Integer, Kind::Number) => return Err(FieldError::new("", "must be an integer, without a fraction")),
            (Self::Object(properties), Kind::Object) => return properties.check(value, untidy).map(drop),
            (Self::Array(shape), Kind::Array) => {
                let check =
                    |(index, item)| shape.check(item, untidy).map_err(|error| error.under(&format!("[{index}]")));
                return value.items().enumerate().try_for_each(check);
            }
            (Self::String(_), _) => "a string",
            (Self::Number, _) => "a number",
            (Self::Integer, _) => "an integer",
            (Self::Boolean, _) => "a boolean",
            (Self::Array(_), _) => "an array",
            (Self::Object(_), _) => "an object",
        };
        Err(FieldError::new("", format!("must be {expected}, not {}", value.kind().with_article())))
    }
}

impl Properties {
    fn compile(schema: Node) -> Result<Self, FieldError> {
        let mut declared = IndexMap::new();
        if let Some(properties) = schema.get("properties") {
            if properties.kind() != Kind::Object {
                return Err(FieldError::new("properties", "must be an object"));
            }
            for (name, property) in properties.entries() {
                let shape = Shape::compile(property).map_err(|error| error.under(&name).under("properties"))?;
                declared.insert(name.into_owned(), Property { shape, required: false });
            }
        }
        let required: IndexSet<String> = keyword(schema, "required")?.unwrap_or_default();
        for name in &required {
            let unknown = || FieldError::new("required", format!("names {}, which is not in properties", quoted(name)));
            declared.get_mut(name).ok_or_else(unknown)?.required = true;
        }
        Ok(Self { declared: declared.into_iter().collect(), required_count: required.len() })
    }

    fn check(&self, object: Node, untidy: &mut Untidy) -> Result<Undeclared, FieldError> {
        let (mut required_seen, mut undeclared) = (0, 0);
        for (name, value) in object.entries() {
            let Some(property) = self.declared.get(&name) else {
                undeclared += 1;
                continue;
            };
            // No type here takes null, so it can only mean that the model has no value.
            if value.kind() == Kind::Null && !property.required {
                untidy.note_absent(value);
                continue;
            }
            property.shape.check(value, untidy).map_err(|error| error.under(&name))?;
            required_seen += usize::from(property.required);
        }
        if required_seen == self.required_count {
            return Ok(Undeclared(undeclared));
        }
        let given: std::collections::HashSet<_> = object.entries().map(|(name, _)| name).collect();
        let missing = self.declared.as_written().find(|(name, property)| property.required && !given.contains(*name));
        missing.map_or(Ok(Undeclared(undeclared)), |(name, _)| Err(FieldError::new(name, "is required but missing")))
    }
}

fn keyword<T: DeserializeOwned>(schema: Node, name: &str) -> Result<Option<T>, FieldError> {
    schema.get(name).map(json::decode_node).transpose().map_err(|error| error.under(name))
}

fn outside_dialect(keyword: &str, problem: &str) -> FieldError {
    FieldError::new("", format!("{problem}; for all of JSON Schema, set parameters_dialect to \"json_schema\""))
        .under(keyword)
}

fn list<T>(declared: &Declared<T>) -> String {
    let names = declared.as_written();
    let more = match names.len() {
        0 => return "none".to_owned(),
        1..=LISTED => "",
        _ => ", …",
    };
    names.take(LISTED).map(|(name, _)| quoted(name)).collect::<Vec<_>>().join(", ") + more
}

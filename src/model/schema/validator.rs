//! What both dialects need of the `jsonschema` crate: building a validator, and finding the place of an error.

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Retrieve, ValidationError, ValidationOptions, Validator};
use serde_json::Value;

use super::metered::{self, Metered, OutOfSteps};
use crate::base::json::{FieldError, Kind, Node, Raw, quoted_within};

const STEPS_TO_COMPILE: usize = 2_000_000;

type Options<'a> = ValidationOptions<'a, Arc<dyn Retrieve>, Metered>;

/// Nothing is ever fetched, whatever the schema refers to.
pub fn build(options: Options, schema: &Value) -> Result<Validator<Metered>, FieldError> {
    let building = || options.offline().build(schema).map_err(|error| unusable(&error, schema));
    metered::within(STEPS_TO_COMPILE, 1, building)
        .map_err(|OutOfSteps| FieldError::new("", "is too costly to compile"))?
}

/// Such as `lines[0].sku`. The library's pointer cannot tell an index from a key made of digits, but `checked` can.
pub fn error_path(error: &ValidationError, checked: Node) -> String {
    let (mut path, mut at) = (String::new(), Some(checked));
    for step in error.instance_path().as_str().split('/').skip(1) {
        let step = step.replace("~1", "/").replace("~0", "~");
        match at.filter(|value| value.kind() == Kind::Array) {
            Some(array) => {
                path += &format!("[{step}]");
                at = step.parse().ok().and_then(|index| array.items().nth(index));
            }
            None => {
                path += &format!(".{step}");
                at = at.and_then(|object| object.get(&step));
            }
        }
    }
    path.replacen('.', "", 1)
}

/// Names the property itself, where the library names the `object` that lacks it.
pub fn missing_property(object: &str, property: &Value, problem: &str) -> FieldError {
    let missing = FieldError::new(property.as_str().unwrap_or_default(), problem);
    if object.is_empty() { missing } else { missing.under(object) }
}

fn unusable(error: &ValidationError, schema: &Value) -> FieldError {
    let problem = match error.kind() {
        ValidationErrorKind::Format { format } if format == "regex" => {
            "must be a regular expression of modest size, without backreferences, and with no lookaround but lookahead right after a leading ^".to_owned()
        }
        _ => format!("is not a usable JSON Schema: {}", quoted_within(&error.to_string(), 300)),
    };
    FieldError::new(error_path(error, Raw::of(schema).document().root()), problem)
}

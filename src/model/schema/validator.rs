//! What both dialects need of the `jsonschema` crate: building a validator, and finding the place of an error.

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{Retrieve, ValidationError, ValidationOptions, Validator};
use serde_json::Value;

use super::metered::{self, Metered, OutOfSteps};
use crate::base::json::{FieldError, quoted_within};

const STEPS_TO_COMPILE: usize = 2_000_000;

type Options<'a> = ValidationOptions<'a, Arc<dyn Retrieve>, Metered>;

/// Nothing is ever fetched, whatever the schema refers to.
pub fn build(options: Options, schema: &Value) -> Result<Validator<Metered>, FieldError> {
    let building = || options.offline().build(schema).map_err(|error| unusable(&error));
    metered::within(STEPS_TO_COMPILE, 1, building)
        .map_err(|OutOfSteps| FieldError::new("", "is too costly to compile"))?
}

pub fn error_path(error: &ValidationError) -> String {
    let steps = error.instance_path().iter().map(|step| match step {
        LocationSegment::Property(name) => format!(".{name}"),
        LocationSegment::Index(index) => format!("[{index}]"),
    });
    steps.collect::<String>().replacen('.', "", 1)
}

/// Names the property itself, where the library names the object that lacks it.
pub fn missing_property(error: &ValidationError, property: &Value, problem: &str) -> FieldError {
    let (missing, object) = (FieldError::new(property.as_str().unwrap_or_default(), problem), error_path(error));
    if object.is_empty() { missing } else { missing.under(&object) }
}

fn unusable(error: &ValidationError) -> FieldError {
    let problem = match error.kind() {
        ValidationErrorKind::Format { format } if format == "regex" => {
            "must be a regular expression of modest size, without backreferences, and with no lookaround but lookahead right after a leading ^".to_owned()
        }
        _ => format!("is not a usable JSON Schema: {}", quoted_within(&error.to_string(), 300)),
    };
    FieldError::new(error_path(error), problem)
}

//! The drafts of JSON Schema that are taken.

use jsonschema::Draft;

use crate::base::json::{FieldError, Node, quoted};

/// The one that `schema` names, or else 2020-12.
pub fn of(schema: Node) -> Result<Draft, FieldError> {
    let Some(named) = schema.get("$schema") else { return Ok(Draft::Draft202012) };
    let uri = named.as_str().unwrap_or_default();
    match uri.trim_end_matches('#').split_once("://").map(|(_, rest)| rest) {
        Some("json-schema.org/draft/2020-12/schema") => Ok(Draft::Draft202012),
        Some("json-schema.org/draft/2019-09/schema") => Ok(Draft::Draft201909),
        Some("json-schema.org/draft-07/schema") => Ok(Draft::Draft7),
        Some("json-schema.org/draft-06/schema") => Ok(Draft::Draft6),
        Some("json-schema.org/draft-04/schema") => Ok(Draft::Draft4),
        _ => {
            let known = "JSON Schema 2020-12, 2019-09, draft-07, draft-06 or draft-04";
            Err(FieldError::new("$schema", format!("must name {known}, not {}", quoted(&uri))))
        }
    }
}

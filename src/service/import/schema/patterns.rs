//! Asks the gateway's own validator what it would take.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::{Value, json};

use crate::base::json::Raw;
use crate::model::schema::{self, Dialect, Parameters};
use crate::service::import::document::{Api, Skip};

const MAX_PATTERN_BYTES: usize = 1000;
/// A compile is charged by the memory that it takes beyond this many times the schema's text, as only patterns do.
const PLAIN_BYTES_PER_BYTE: usize = 64;
const COMPILED_BYTES_PER_STEP: usize = 32;
const FAILED_COMPILE_STEPS: usize = 10_000;
/// Some patterns take time to compile and little memory. The validator prices those in steps of its own.
const PATTERN_STEPS_PER_STEP: usize = 50;

/// Whether each pattern that has been met can be enforced. Documents use every language's dialect.
#[derive(Default)]
pub struct Patterns(RefCell<HashMap<String, bool>>);

impl Patterns {
    pub(super) fn is_usable(&self, api: &Api, pattern: &str) -> bool {
        // One that was copied with the slashes of a literal would match nothing.
        let is_literal = pattern.starts_with('/') && pattern.trim_end_matches(['g', 'i', 'm', 's', 'u']).ends_with('/');
        if pattern.len() > MAX_PATTERN_BYTES || is_literal {
            return false;
        }
        let schema = || json!({"type": "object", "properties": {"text": {"pattern": pattern}}});
        *self.0.borrow_mut().entry(pattern.to_owned()).or_insert_with(|| compiled(api, &schema()).is_ok())
    }
}

/// The schema, if a save would take it.
pub(super) fn compiled(api: &Api, schema: &Value) -> Result<Raw, Skip> {
    let schema = Raw::of(schema);
    api.charge(schema::pattern_steps(&schema) / PATTERN_STEPS_PER_STEP)?;
    let compiled = Parameters::compile_new(&schema, Dialect::JsonSchema);
    let for_patterns = |bytes: usize| bytes.saturating_sub(schema.text().len() * PLAIN_BYTES_PER_BYTE);
    api.charge(
        compiled.as_ref().map_or(FAILED_COMPILE_STEPS, |(_, bytes)| for_patterns(*bytes) / COMPILED_BYTES_PER_STEP),
    )?;
    compiled.map(|_| schema).map_err(|refusal| Skip(format!("As a tool, its {}", refusal.message)))
}

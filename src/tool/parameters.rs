//! A tool's parameters, compiled, and the check of a model's arguments against them.

use super::basic_schema::BasicSchema;
use crate::json::{FieldError, Node, Raw};
use crate::refusal::{Code, Refusal};

const MAX_SCHEMA_BYTES: usize = 64 << 10;

pub enum Parameters {
    Basic(BasicSchema),
}

pub fn no_parameters() -> Raw {
    Raw::of(&serde_json::json!({"type": "object", "properties": {}}))
}

impl Parameters {
    pub fn compile(schema: &Raw) -> Result<Self, Refusal> {
        Self::compile_within_limits(schema).map_err(|error| {
            let error = error.under("parameters");
            Refusal::at(Code::InvalidToolParams, &error.path, error.problem)
        })
    }

    fn compile_within_limits(schema: &Raw) -> Result<Self, FieldError> {
        let size = schema.text().len();
        if size > MAX_SCHEMA_BYTES {
            return Err(FieldError::new("", format!("must be at most {MAX_SCHEMA_BYTES} bytes of JSON, not {size}")));
        }
        let document = schema.document();
        let root = document.root();
        root.check_unambiguous().map_err(|fault| FieldError::new("", format!("is ambiguous: {fault}")))?;
        BasicSchema::compile(root).map(Self::Basic)
    }

    /// `arguments` is an unambiguous object. The error is a sentence without its full stop.
    pub fn check(&self, arguments: Node) -> Result<(), String> {
        let checked = match self {
            Self::Basic(schema) => schema.check(arguments),
        };
        checked.map_err(|error| format!("The argument {} {}", crate::json::quoted(&error.path), error.problem))
    }
}

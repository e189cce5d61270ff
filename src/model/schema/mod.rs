//! A tool's parameters, compiled, and the check of a model's arguments against them.

mod basic;
mod declared;
mod full;
mod lookahead;
mod metered;

use self::basic::BasicSchema;
use self::full::FullSchema;
use crate::base::json::{self, FieldError, Node, Raw, quoted};
use crate::base::named::named_enum;
use crate::model::refusal::{Code, Refusal};

const MAX_SCHEMA_BYTES: usize = 64 << 10;
/// About as much work as reading `offload::INLINE_BYTES`.
const QUICK_STEPS: usize = 50_000;
const MAX_STEPS: usize = 20_000_000;

named_enum! {
    #[derive(Default)]
    pub enum Dialect {
        #[default]
        Basic = "basic",
        JsonSchema = "json_schema",
    }
}

pub enum Parameters {
    Basic(BasicSchema),
    Full(FullSchema),
}

pub fn no_parameters() -> Raw {
    Raw::of(&serde_json::json!({"type": "object", "properties": {}}))
}

impl Parameters {
    pub fn compile(schema: &Raw, dialect: Dialect) -> Result<Self, Refusal> {
        Self::compile_within_limits(schema, dialect).map_err(|error| {
            let error = error.under("parameters");
            Refusal::at(Code::InvalidToolParams, &error.path, error.problem)
        })
    }

    fn compile_within_limits(schema: &Raw, dialect: Dialect) -> Result<Self, FieldError> {
        let size = schema.text().len();
        if size > MAX_SCHEMA_BYTES {
            return Err(FieldError::new("", format!("must be at most {MAX_SCHEMA_BYTES} bytes of JSON, not {size}")));
        }
        let document = schema.document();
        let root = document.root();
        json::check_unambiguous(root).map_err(|fault| FieldError::new("", format!("is ambiguous: {fault}")))?;
        match dialect {
            Dialect::Basic => BasicSchema::compile(root).map(Self::Basic),
            Dialect::JsonSchema => FullSchema::compile(root).map(Self::Full),
        }
    }

    /// `arguments` is an unambiguous object. The error is a clause for the model.
    pub fn check(&self, arguments: Node) -> Result<(), String> {
        let too_costly =
            || Err(format!("The arguments take over {MAX_STEPS} steps to check against the tool's schema; send less"));
        self.check_within(arguments, MAX_STEPS).unwrap_or_else(too_costly)
    }

    /// The same, or `None` if it takes too long for a worker's own thread.
    pub fn check_quickly(&self, arguments: &Raw) -> Option<Result<(), String>> {
        let is_small = arguments.text().len() <= crate::base::offload::INLINE_BYTES;
        is_small.then(|| self.check_within(arguments.document().root(), QUICK_STEPS))?
    }

    fn check_within(&self, arguments: Node, steps: usize) -> Option<Result<(), String>> {
        let checked = match self {
            Self::Basic(schema) => schema.check(arguments),
            Self::Full(schema) => schema.check(arguments, steps).ok()?,
        };
        Some(checked.map_err(|FieldError { path, problem }| match path.as_str() {
            "" if matches!(self, Self::Full(_)) => format!("The arguments {problem}"),
            _ => format!("The argument {} {problem}", quoted(&path)),
        }))
    }
}

//! A tool's parameters, compiled, and the check of a model's arguments against them.

mod basic;
mod census;
mod declared;
mod full;
mod lookahead;
mod meter;
mod metered;
mod pattern_cost;
mod patterns;

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::basic::BasicSchema;
use self::census::Census;
use self::full::FullSchema;
use self::meter::Stop;
use crate::base::heap;
use crate::base::json::{self, FieldError, Node, Raw, quoted};
use crate::base::named::named_enum;
use crate::model::refusal::{Code, Refusal};

const MAX_SCHEMA_BYTES: usize = 64 << 10;
/// It applies on save only.
const MAX_COMPILED_BYTES: usize = 8 << 20;
/// About as much work as reading `offload::INLINE_BYTES`.
const QUICK_STEPS: usize = 50_000;
const QUICK_TIME: Duration = Duration::from_millis(1);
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
    Full(Box<FullSchema>),
}

pub fn no_parameters() -> Raw {
    Raw::of(&serde_json::json!({"type": "object", "properties": {}}))
}

impl Parameters {
    /// For a schema that is being saved. Gives the bytes that it takes, too.
    pub fn compile_new(schema: &Raw, dialect: Dialect) -> Result<(Self, usize), Refusal> {
        if dialect == Dialect::JsonSchema && schema.text().len() <= MAX_SCHEMA_BYTES {
            Census::of(schema.document().root()).and_then(|census| census.check_cost()).map_err(refusal)?;
        }
        let (parameters, bytes) = Self::compile(schema, dialect)?;
        if bytes > MAX_COMPILED_BYTES {
            let problem = format!("must compile to at most {MAX_COMPILED_BYTES} bytes; use fewer or smaller patterns");
            return Err(refusal(FieldError::new("", problem)));
        }
        Ok((parameters, bytes))
    }

    /// For a schema that is stored. Gives the bytes that it takes, too.
    pub fn compile(schema: &Raw, dialect: Dialect) -> Result<(Self, usize), Refusal> {
        let mark = heap::Mark::now();
        let parameters = Self::compile_within_limits(schema, dialect).map_err(refusal)?;
        Ok((parameters, mark.growth()))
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
            Dialect::JsonSchema => FullSchema::compile(root).map(|schema| Self::Full(Box::new(schema))),
        }
    }

    /// Whether checking leaves memory behind, as the regex engine's caches do.
    pub fn grows_with_use(&self) -> bool {
        matches!(self, Self::Full(schema) if schema.has_patterns)
    }

    /// `arguments` is an unambiguous object. The error is a clause for the model. Once `abandoned` is cancelled, the
    /// check stops, and its verdict means nothing.
    pub fn check(&self, arguments: &Raw, abandoned: CancellationToken) -> Result<(), String> {
        let too_costly =
            || Err(format!("The arguments take over {MAX_STEPS} steps to check against the tool's schema; send less"));
        self.check_within(arguments.document().root(), MAX_STEPS, &Stop::When(abandoned)).unwrap_or_else(too_costly)
    }

    /// The same for short arguments, or `None` if it takes too long for a worker's own thread.
    pub fn check_quickly(&self, arguments: &Raw) -> Option<Result<(), String>> {
        self.check_within(arguments.document().root(), QUICK_STEPS, &Stop::After(QUICK_TIME))
    }

    fn check_within(&self, arguments: Node, steps: usize, stop: &Stop) -> Option<Result<(), String>> {
        let checked = match self {
            Self::Basic(schema) => schema.check(arguments),
            Self::Full(schema) => schema.check(arguments, steps, stop).ok()?,
        };
        Some(checked.map_err(|FieldError { path, problem }| match path.as_str() {
            "" if matches!(self, Self::Full(_)) => format!("The arguments {problem}"),
            _ => format!("The argument {} {problem}", quoted(&path)),
        }))
    }
}

fn refusal(error: FieldError) -> Refusal {
    let error = error.under("parameters");
    Refusal::at(Code::InvalidToolParams, &error.path, error.problem)
}

//! A tool's parameters, compiled, and the check of a model's arguments against them.

mod aliases;
mod basic;
mod census;
mod declared;
mod draft;
mod duration;
mod export;
mod full;
mod lookahead;
mod lookaround;
mod meter;
mod metered;
pub mod pattern_cost;
mod patterns;
mod references;
mod tidy;
mod top_level;

use std::collections::HashSet;
use std::time::Duration;

use jsonschema::Draft;
use tokio_util::sync::CancellationToken;

use self::aliases::Aliases;
use self::basic::BasicSchema;
use self::census::Census;
pub use self::export::{Reader, export};
use self::full::{FullSchema, MAX_PATTERNS};
use self::meter::Stop;
use self::references::References;
pub use self::tidy::{Integers, without_optional_nulls};
use self::top_level::TopLevel;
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

/// The arguments to send in place of the model's, if they differ; or else a clause for the model on what is wrong.
pub type Verdict = Result<Option<Raw>, String>;

pub struct Parameters {
    schema: Schema,
    aliases: Aliases,
}

enum Schema {
    Basic(BasicSchema),
    Full(Box<FullSchema>),
}

pub fn no_parameters() -> Raw {
    Raw::of(&serde_json::json!({"type": "object", "properties": {}}))
}

pub fn argument_names(schema: &Raw) -> HashSet<String> {
    let document = schema.document();
    let top = TopLevel::of(document.root(), &References::of(document.root()));
    top.properties.into_keys().map(Into::into).collect()
}

/// Those that every call must give.
pub fn required_names(schema: &Raw) -> HashSet<String> {
    let document = schema.document();
    TopLevel::of(document.root(), &References::of(document.root())).required.into_iter().map(Into::into).collect()
}

/// What compiling the patterns of a schema of the `json_schema` dialect would cost. It is nothing if a save would
/// refuse them for their cost, as they are then never compiled.
pub fn pattern_steps(schema: &Raw) -> usize {
    let steps = Census::of(schema.document().root()).map_or(0, |census| census.pattern_steps());
    if steps > census::MAX_PATTERN_STEPS { 0 } else { steps }
}

/// Whether the first release can compile this schema of the `json_schema` dialect.
pub fn first_release_takes(schema: &Raw) -> bool {
    let document = schema.document();
    let (root, Ok(census)) = (document.root(), Census::of(document.root())) else { return false };
    let patterns: Vec<_> = census.patterns.iter().flat_map(|pattern| lookahead::plain_patterns(pattern)).collect();
    root.get("type").is_some()
        && matches!(draft::of(root), Ok(Draft::Draft202012 | Draft::Draft7))
        && patterns.len() + census.key_patterns.len() <= MAX_PATTERNS
        && !patterns.iter().any(|pattern| lookaround::is_in(pattern))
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
        let top = TopLevel::of(root, &References::of(root));
        let schema = match dialect {
            Dialect::Basic => Schema::Basic(BasicSchema::compile(root)?),
            Dialect::JsonSchema => Schema::Full(Box::new(FullSchema::compile(root, &top)?)),
        };
        Ok(Self { schema, aliases: Aliases::of(&top) })
    }

    /// Whether a check takes time in proportion to the arguments' size.
    pub fn is_linear(&self) -> bool {
        matches!(self.schema, Schema::Basic(_))
    }

    /// Whether checking leaves memory behind, as the regex engine's caches do.
    pub fn grows_with_use(&self) -> bool {
        matches!(&self.schema, Schema::Full(schema) if schema.has_patterns)
    }

    /// `arguments` is an unambiguous object. Once `abandoned` is cancelled, the check stops, and its verdict means nothing.
    pub fn check(&self, arguments: &Raw, integers: Integers, abandoned: CancellationToken) -> Verdict {
        let too_costly =
            || Err(format!("The arguments take over {MAX_STEPS} steps to check against the tool's schema; send less"));
        self.check_within(arguments, integers, MAX_STEPS, &Stop::When(abandoned)).unwrap_or_else(too_costly)
    }

    /// The same for short arguments, or `None` if it takes too long for a worker's own thread.
    pub fn check_quickly(&self, arguments: &Raw, integers: Integers) -> Option<Verdict> {
        self.check_within(arguments, integers, QUICK_STEPS, &Stop::After(QUICK_TIME))
    }

    fn check_within(&self, arguments: &Raw, integers: Integers, steps: usize, stop: &Stop) -> Option<Verdict> {
        let given = arguments.document();
        let renamed = match self.aliases.resolve(given.root()) {
            Ok(renamed) => renamed,
            Err(clause) => return Some(Err(clause)),
        };
        let renamed_document = renamed.as_ref().map(Raw::document);
        let arguments = renamed_document.as_ref().unwrap_or(&given).root();
        let checked = match &self.schema {
            Schema::Basic(schema) => schema.check(arguments),
            Schema::Full(schema) => schema.check(arguments, steps, stop).ok()?,
        };
        Some(match checked {
            Ok(untidy) => Ok(untidy.tidied(arguments, integers).or(renamed)),
            Err(error) => Err(self.clause(error, given.root())),
        })
    }

    fn clause(&self, FieldError { path, problem }: FieldError, given: Node) -> String {
        match self.schema {
            Schema::Full(_) if path.is_empty() => format!("The arguments {problem}"),
            _ => {
                format!("The argument {} {problem}", quoted(&self.aliases.path_as_given(&path, given).unwrap_or(path)))
            }
        }
    }
}

fn refusal(error: FieldError) -> Refusal {
    let error = error.under("parameters");
    Refusal::at(Code::InvalidToolParams, &error.path, error.problem)
}

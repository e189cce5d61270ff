//! The `json_schema` dialect: all of JSON Schema, offline and at a bounded cost.

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::Location;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

use super::census::Census;
use super::duration::is_duration;
use super::meter::{self, OutOfSteps, Prices, Stop};
use super::metered::Metered;
use super::pattern_cost::MatchCost;
use super::tidy::Untidy;
use super::top_level::TopLevel;
use crate::base::json::{self, FieldError, Kind, Node, quoted_within};

const MAX_SUBSCHEMAS: usize = 2000;
pub const MAX_PATTERNS: usize = 64;
/// Matching takes time in proportion to a pattern's compiled size as well as to the text. Each
/// size limit comes with the steps that a byte of text then costs.
const PATTERN_SIZES: [(usize, usize); 2] = [(16 << 10, 4), (512 << 10, 64)];
const STEPS_TO_COMPILE: usize = 2_000_000;
/// Wording an error keeps a copy of what failed each branch, so it gets less than the verdict.
const STEPS_TO_EXPLAIN: usize = 200_000;

pub struct FullSchema {
    validator: Validator<Metered>,
    prices: Prices,
    pub has_patterns: bool,
}

impl FullSchema {
    pub fn compile(schema: Node, top: &TopLevel) -> Result<Self, FieldError> {
        if !schema.get("type").map_or(top.names_object, |own| own.as_str().is_some_and(|name| name == "object")) {
            return Err(FieldError::new("type", "must be \"object\""));
        }
        let census = Census::of(schema)?;
        let (draft, mut value) = (super::draft::of(schema)?, json::to_value(schema));
        super::lookahead::expand(&mut value);
        if draft >= Draft::Draft7 {
            try_number_first(&mut value);
        }
        let patterns = census.compiled_patterns().count();
        if census.subschemas > MAX_SUBSCHEMAS || patterns > MAX_PATTERNS {
            let limits = format!("must hold at most {MAX_SUBSCHEMAS} subschemas and {MAX_PATTERNS} patterns");
            return Err(FieldError::new("", format!("{limits}, not {} and {patterns}", census.subschemas)));
        }
        let key_patterns =
            census.key_patterns.iter().map(|key| MatchCost::of(key)).fold(MatchCost::default(), MatchCost::and);

        let build = |(size, string_byte): (usize, usize)| {
            let options = super::patterns::priced(move || {
                let limits = PatternOptions::regex().size_limit(size).dfa_size_limit(size);
                let options = jsonschema::options_for().with_draft(draft).with_pattern_options(limits);
                // Offline, so that nothing is ever fetched, whatever the schema refers to.
                options.should_validate_formats(true).with_format("duration", is_duration).offline()
            });
            let building = || options.build(&value).map_err(|error| unusable(&error, schema));
            let plain = Prices { string_byte: 1, ..Prices::default() };
            let built = meter::within(STEPS_TO_COMPILE, plain, &Stop::Never, building);
            let validator = built.map_err(|OutOfSteps| FieldError::new("", "is too costly to compile"))??;
            let string_byte = if patterns == 0 { 1 } else { string_byte };
            let prices = Prices { look: census.boolean_branches / 8, string_byte, key_patterns };
            Ok(Self { validator, prices, has_patterns: patterns > 0 })
        };
        let [small, large] = PATTERN_SIZES;
        build(small).or_else(|error| if patterns == 0 { Err(error) } else { build(large) })
    }

    pub fn check(&self, arguments: Node, steps: usize, stop: &Stop) -> Result<Result<Untidy, FieldError>, OutOfSteps> {
        let is_valid = meter::within(steps, self.prices, stop, || self.validator.is_valid(arguments));
        let untidy = meter::take_untidy();
        if is_valid? {
            return Ok(Ok(untidy));
        }
        let explain = || self.validator.validate(arguments).map_err(|error| explained(&error, arguments));
        match meter::within(steps.min(STEPS_TO_EXPLAIN), self.prices, stop, explain) {
            Ok(Err(error)) => Ok(Err(error)),
            Err(OutOfSteps) if steps < STEPS_TO_EXPLAIN => Err(OutOfSteps),
            _ => Ok(Err(FieldError::new("", "do not fit the tool's schema"))),
        }
    }
}

/// Rewrites `"type": ["number", …]` as "if it is no number, one of these types". For any list of types the library asks
/// whether a number is an integer, and that would have `42.0` sent as `42` where a fraction is allowed too.
fn try_number_first(schema: &mut Value) {
    let members = match schema {
        Value::Array(items) => return items.iter_mut().for_each(try_number_first),
        Value::Object(members) => members,
        _ => return,
    };
    // These hold data, or the names of properties.
    let is_no_schema = |key: &str| matches!(key, "const" | "enum" | "dependencies" | "dependentRequired");
    // A subschema that names its own draft may be in one that has no `if`.
    let subschemas = members.iter_mut().filter(|(key, value)| !is_no_schema(key) && value.get("$schema").is_none());
    subschemas.for_each(|(_, value)| try_number_first(value));
    let lists_number =
        members.get("type").and_then(Value::as_array).is_some_and(|types| types.contains(&json!("number")));
    if lists_number && ["if", "then", "else"].iter().all(|keyword| !members.contains_key(*keyword)) {
        let types = members.shift_remove("type");
        members.extend([("if".into(), json!({"type": "number"})), ("else".into(), json!({"type": types}))]);
    }
}

fn explained(error: &ValidationError, arguments: Node) -> FieldError {
    if let ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } = error.kind() {
        // An optional model fails as "not null" too; the branch that the value was meant for says more.
        let is_other_type = |inner: &&ValidationError| {
            matches!(inner.kind(), ValidationErrorKind::Type { .. }) && inner.instance_path() == error.instance_path()
        };
        let branches = context.iter().filter_map(|errors| errors.first());
        if let Some(meant) = branches.clone().find(|inner| !is_other_type(inner)).or(branches.clone().next()) {
            return explained(meant, arguments);
        }
    }
    let path = error_path(error.instance_path(), arguments);
    if let ValidationErrorKind::Required { property } = error.kind() {
        // The library names the object that lacks it, but the model needs the property itself.
        let missing = FieldError::new(property.as_str().unwrap_or_default(), "is required");
        return if path.is_empty() { missing } else { missing.under(&path) };
    }
    // Quoted whole, since the library's sentence may hold the model's keys.
    let reason = quoted_within(&error.masked_with("it").to_string().replace('"', "'"), 500);
    let verb = if path.is_empty() { "do" } else { "does" };
    FieldError::new(path, format!("{verb} not meet the schema's {}: {reason}", error.kind().keyword()))
}

fn unusable(error: &ValidationError, schema: Node) -> FieldError {
    let is_pattern = matches!(error.kind(), ValidationErrorKind::Format { format } if format == "regex");
    let problem = match is_pattern {
        true => "must be a regular expression of modest size, without backreferences, and in patternProperties without lookaround".to_owned(),
        false => format!("is not a usable JSON Schema: {}", quoted_within(&error.to_string(), 300)),
    };
    // The library gives the place of an error from our own `pattern` keyword only as its schema path.
    let place = if error.instance_path().as_str().is_empty() && is_pattern {
        error.schema_path()
    } else {
        error.instance_path()
    };
    FieldError::new(error_path(place, schema), problem)
}

/// Such as `lines[0].sku`. The library's pointer cannot tell an index from a key made of digits, but `checked` can.
fn error_path(pointer: &Location, checked: Node) -> String {
    let (mut path, mut at) = (String::new(), Some(checked));
    for step in pointer.as_str().split('/').skip(1) {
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

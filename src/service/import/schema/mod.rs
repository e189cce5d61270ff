//! A tool's `parameters`, as JSON Schema 2020-12 of at most 16 KiB.
//!
//! A schema is converted at one [`Detail`] after another until it fits. Each conversion stops once it is clearly too large,
//! so its cost does not depend on how far the document's references could expand.

mod convert;
mod discriminator;
mod keywords;
mod merged;
mod patterns;
mod simplify;

use std::borrow::Cow;

use serde_json::Value;

use self::convert::{Stop, convert};
pub use self::merged::{Choice, Merged, Properties};
pub use self::patterns::Patterns;
use super::document::{Api, Skip};
use crate::base::json::{self, Node, Raw};

const MAX_BYTES: usize = 16 << 10;
/// The characters that a description keeps, for an argument and for what lies within one. Each is tried in turn.
const DESCRIPTION_CHARS: [(usize, usize); 5] = [(usize::MAX, usize::MAX), (400, 120), (400, 0), (120, 0), (0, 0)];
/// Deeper objects would pass the limit on the nesting of JSON.
const MAX_DEPTH: usize = 24;

pub struct Argument<'a> {
    pub name: String,
    /// Its name in the body, if it is there.
    pub property: Option<String>,
    pub required: bool,
    pub schemas: Vec<Node<'a>>,
    /// It takes the place of the schemas' own.
    pub description: Option<String>,
    pub shape: Shape,
    pub null: Null,
    pub is_in_path: bool,
    /// Its properties that the runtime gives.
    pub hidden: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    AsDeclared,
    /// A list that has to be given as one string, with this between its items.
    Joined(char),
    /// Any string, with this added to its description.
    Text(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Null {
    AsDeclared,
    Allowed,
    Refused,
}

/// How much of the document's schemas a conversion keeps.
#[derive(Clone, Copy)]
struct Detail {
    description_chars: (usize, usize),
    /// The levels of objects and lists whose insides are kept. `None` keeps only each argument's type.
    depth: Option<usize>,
    keeps_patterns: bool,
}

/// `None` if even the arguments' names and types do not fit.
pub fn of_arguments<'a>(
    api: &Api<'a>,
    patterns: &Patterns,
    arguments: &[Argument<'a>],
    choice: Option<&Choice>,
) -> Result<Option<Raw>, Skip> {
    let compiled = |keeps_patterns| {
        let attempt = |description_chars, depth| match convert(
            api,
            patterns,
            Detail { description_chars, depth, keeps_patterns },
            arguments,
            choice,
        ) {
            Ok(schema) => Ok(Some(schema).filter(|schema| json::encoded_len(schema) <= MAX_BYTES)),
            Err(Stop::TooLarge) => Ok(None),
            Err(Stop::Skip(skip)) => Err(skip),
        };
        Ok(fullest(attempt)?.map(|schema| patterns::compiled(api, &schema)))
    };
    // Patterns that are each usable can still be too many or too costly together.
    match compiled(true)? {
        Some(Err(_)) => compiled(false)?.transpose(),
        schema => schema.transpose(),
    }
}

/// The same for a schema that stands alone. The error is a sentence about its tool.
pub fn fitted(schema: Node) -> Result<Value, String> {
    let (api, patterns) = (Api::of_schema(schema), Patterns::default());
    let fit = || {
        let top = Merged::of(&api, &[schema])?;
        if !top.may_be("object") {
            return Err(Skip("Its schema is not that of an object.".into()));
        }
        let (mut properties, required) = (top.properties(&api)?, top.required(&api)?);
        required.iter().for_each(|name| _ = properties.entry(name.clone()).or_default());
        let argument = |(name, schemas): (Cow<str>, _)| Argument {
            required: required.contains(&name),
            property: Some(name.to_string()),
            name: name.into_owned(),
            schemas,
            description: None,
            shape: Shape::AsDeclared,
            null: Null::AsDeclared,
            is_in_path: false,
            hidden: Vec::new(),
        };
        let arguments: Vec<_> = properties.into_iter().map(argument).collect();
        let fitted = of_arguments(&api, &patterns, &arguments, top.choice(&api)?.as_ref())?;
        let fitted = fitted.ok_or_else(|| Skip("It has more arguments than a tool's schema can hold.".into()))?;
        let mut fitted = json::to_value(fitted.document().root());
        // It may only get looser, and these take arguments that are not listed.
        if !top.is_closed() || top.has_alternatives() || schema.get("patternProperties").is_some() {
            fitted.as_object_mut().map(|fitted| fitted.shift_remove("additionalProperties"));
        }
        Ok(fitted)
    };
    fit().map_err(|Skip(reason)| reason)
}

/// Descriptions go first, and then depth.
fn fullest(
    attempt: impl Fn((usize, usize), Option<usize>) -> Result<Option<Value>, Skip>,
) -> Result<Option<Value>, Skip> {
    for description_chars in DESCRIPTION_CHARS {
        if let Some(schema) = attempt(description_chars, Some(MAX_DEPTH))? {
            return Ok(Some(schema));
        }
    }
    let mut fullest = None;
    for depth in [None].into_iter().chain((0..MAX_DEPTH).map(Some)) {
        match attempt((0, 0), depth)? {
            Some(schema) => fullest = Some(schema),
            None => break,
        }
    }
    Ok(fullest)
}

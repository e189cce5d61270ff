//! The keywords whose cost the meter cannot see from a look at the value: `pattern`, and the format `regex`.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Keyword, ValidationError, Validator};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::lookaround::Lookaround;
use super::meter;
use super::metered::Metered;
use super::pattern_cost::MatchCost;
use crate::base::json::{Kind, Node};

type Options = jsonschema::ValidationOptions<'static, Arc<dyn jsonschema::Retrieve>, Metered>;

#[derive(Clone)]
enum Pattern {
    /// The library's own, paid for before it runs. So a costly pattern makes no other string dear.
    Plain(Arc<(Validator<Metered>, MatchCost)>),
    /// With the pattern as it was written.
    Lookaround(Arc<(Lookaround, String)>),
}

/// `plain` gives the options of the schema, which its patterns are compiled with too.
pub fn priced(plain: impl Fn() -> Options + Send + Sync + 'static) -> Options {
    // zod repeats a pattern wherever a schema uses its type.
    let compiled = Mutex::new(HashMap::<Value, Pattern>::new());
    plain().with_format("regex", is_regex).with_keyword("pattern", move |_, pattern, _| {
        let mut compiled = compiled.lock();
        if !compiled.contains_key(pattern) {
            let text = pattern.as_str().unwrap_or_default();
            let keyword = match Lookaround::compile(text) {
                Some(matcher) => Pattern::Lookaround(Arc::new((matcher, text.to_owned()))),
                None => Pattern::Plain(Arc::new((plain().build(&json!({"pattern": pattern}))?, MatchCost::of(text)))),
            };
            compiled.insert(pattern.clone(), keyword);
        }
        Ok(Box::new(compiled[pattern].clone()))
    })
}

/// The library compares each group's name with every earlier one.
fn is_regex(text: &str) -> bool {
    meter::charge(text.matches("(?<").count() * text.len() / 64);
    jsonschema_regex::is_valid_ecma_regex(text)
}

fn paid_for<'a>((validator, cost): &'a (Validator<Metered>, MatchCost), value: Node) -> &'a Validator<Metered> {
    if value.kind() == Kind::String {
        meter::charge(cost.steps(value.text().len()));
    }
    validator
}

impl<'a> Keyword<'a, Metered> for Pattern {
    fn validate(&self, value: Node<'a>) -> Result<(), ValidationError<'a>> {
        match self {
            Self::Plain(plain) => paid_for(plain, value).validate(value),
            Self::Lookaround(_) if self.is_valid(value) => Ok(()),
            Self::Lookaround(written) => Err(ValidationError::custom(format!("it does not match \"{}\"", written.1))),
        }
    }

    fn is_valid(&self, value: Node<'a>) -> bool {
        match self {
            Self::Plain(plain) => paid_for(plain, value).is_valid(value),
            Self::Lookaround(matcher) => value.as_str().is_none_or(|text| {
                meter::charge_string(value.text().len());
                matcher.0.is_match(&text)
            }),
        }
    }
}

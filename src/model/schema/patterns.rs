//! The keywords whose cost the meter cannot see from a look at the value: `pattern`, and the format `regex`.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Keyword, ValidationError, Validator};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::meter;
use super::metered::Metered;
use super::pattern_cost::MatchCost;
use crate::base::json::{Kind, Node};

type Options = jsonschema::ValidationOptions<'static, Arc<dyn jsonschema::Retrieve>, Metered>;

/// The library's own `pattern`, paid for before it runs. So a costly pattern makes no other string dear.
#[derive(Clone)]
struct Pattern(Arc<(Validator<Metered>, MatchCost)>);

/// `plain` gives the options of the schema, which its patterns are compiled with too.
pub fn priced(plain: impl Fn() -> Options + Send + Sync + 'static) -> Options {
    // zod repeats a pattern wherever a schema uses its type.
    let compiled = Mutex::new(HashMap::<Value, Pattern>::new());
    plain().with_format("regex", is_regex).with_keyword("pattern", move |_, pattern, _| {
        let mut compiled = compiled.lock();
        if !compiled.contains_key(pattern) {
            let cost = MatchCost::of(pattern.as_str().unwrap_or_default());
            compiled.insert(pattern.clone(), Pattern(Arc::new((plain().build(&json!({"pattern": pattern}))?, cost))));
        }
        Ok(Box::new(compiled[pattern].clone()))
    })
}

/// The library compares each group's name with every earlier one.
fn is_regex(text: &str) -> bool {
    meter::charge(text.matches("(?<").count() * text.len() / 64);
    jsonschema_regex::is_valid_ecma_regex(text)
}

impl Pattern {
    fn paid_for(&self, value: Node) -> &Validator<Metered> {
        let (validator, cost) = &*self.0;
        if value.kind() == Kind::String {
            meter::charge(cost.steps(value.text().len()));
        }
        validator
    }
}

impl<'a> Keyword<'a, Metered> for Pattern {
    fn validate(&self, value: Node<'a>) -> Result<(), ValidationError<'a>> {
        self.paid_for(value).validate(value)
    }

    fn is_valid(&self, value: Node<'a>) -> bool {
        self.paid_for(value).is_valid(value)
    }
}

//! Rules: conditions in CEL that deny a call, or make it ask first.
//!
//! The `cel` crate parses and evaluates them. It has no limit on cost and keeps integers apart from decimals, so
//! [`rewrite`] first points each read and each operator at something of ours.

mod condition;
mod functions;
mod inputs;
mod meter;
mod number;
mod path;
mod pattern;
mod position;
mod re2;
mod rewrite;
mod set;
mod simple;
#[cfg(test)]
mod tests;
mod unevaluable;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::condition::Condition;
pub use self::inputs::CallFacts;
use self::pattern::PatternAllowance;
use self::rewrite::ArgumentRead;
pub use self::set::{Actions, PlacedRule, RuleSet, Ruling};
use crate::base::bounded::Text;
use crate::base::json::{FieldError, Raw, quoted};
use crate::base::named::named_enum;
use crate::model::schema;

/// Of one tool, or of one integration.
const MAX_RULES: usize = 32;
const MAX_MESSAGE_CHARS: usize = 500;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Rule)]
pub struct CallRule {
    /// CEL over `arguments`, `variables`, `tool`, `agent_id`, `session_id` and `end_user_id`.
    #[schema(min_length = 1, max_length = 2000)]
    pub when: String,
    pub action: Action,
    /// What the model is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_length = 500)]
    pub message: Option<String>,
    /// It is kept, because an integration's rule is checked against each of that integration's tools.
    #[serde(skip)]
    unguarded: OnceLock<Vec<ArgumentRead>>,
}

named_enum! {
    #[schema(as = RuleAction)]
    pub enum Action {
        Deny = "deny",
        Ask = "ask",
    }
}

named_enum! {
    /// Whose rule or rate limit it is.
    #[schema(as = RuleOwner)]
    pub enum Owner {
        Tool = "tool",
        Integration = "integration",
    }
}

/// The rules as they are saved, or the first fault in them.
pub fn checked(mut rules: Vec<CallRule>) -> Result<Vec<CallRule>, FieldError> {
    if rules.len() > MAX_RULES {
        return Err(FieldError::new("rules", format!("must hold at most {MAX_RULES} rules, not {}", rules.len())));
    }
    let mut patterns = PatternAllowance::default();
    for (index, rule) in rules.iter_mut().enumerate() {
        rule.message = rule.message.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        Text::<0, MAX_MESSAGE_CHARS>::try_from(rule.message.clone().unwrap_or_default())
            .map_err(|problem| fault(index, "message", problem))?;
        let condition =
            Condition::compile(&rule.when, &mut patterns).map_err(|problem| fault(index, "when", problem))?;
        rule.unguarded = condition.into_unguarded_arguments().into();
    }
    Ok(rules)
}

/// Refuses a rule that would deny every call which leaves out an optional argument. `tool` has these `parameters`.
pub fn check_arguments(rules: &[CallRule], tool: &str, parameters: &Raw) -> Result<(), FieldError> {
    if rules.iter().all(|rule| rule.unguarded().is_empty()) {
        return Ok(());
    }
    let required = schema::required_names(parameters);
    for (index, rule) in rules.iter().enumerate() {
        if let Some(ArgumentRead { name, at }) = rule.unguarded().iter().find(|read| !required.contains(&read.name)) {
            let problem = format!(
                "reads the argument {} {at}, which the tool {tool} does not require; test for it with has() first",
                quoted(name)
            );
            return Err(fault(index, "when", problem));
        }
    }
    Ok(())
}

impl CallRule {
    /// The arguments that it reads without testing for them.
    fn unguarded(&self) -> &[ArgumentRead] {
        self.unguarded.get_or_init(|| {
            let condition = Condition::compile(&self.when, &mut PatternAllowance::default());
            condition.map(Condition::into_unguarded_arguments).unwrap_or_default()
        })
    }
}

fn fault(index: usize, field: &str, problem: String) -> FieldError {
    FieldError::new(format!("rules[{index}].{field}"), problem)
}

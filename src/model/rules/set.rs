//! All the rules that one tool is under, and what they make of a call.

use foldhash::HashSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::condition::Condition;
use super::inputs::{CallFacts, Inputs};
use super::pattern::PatternAllowance;
use super::unevaluable::Unevaluable;
use super::{Action, CallRule, Owner, fault, meter};
use crate::base::json::{FieldError, Raw, quoted};
use crate::model::schema;

/// For all the rules of one call together. Steps give the same ruling on every machine.
const MAX_STEPS: usize = 1_000_000;
/// What a worker's own thread may spend.
const QUICK_STEPS: usize = 2000;

pub struct RuleSet {
    /// Those that deny come first.
    rules: Vec<(PlacedRule, Condition)>,
    declared: HashSet<String>,
    simple_passes: Option<usize>,
}

/// A rule, and where it stands.
#[derive(Clone, Serialize, ToSchema)]
pub struct PlacedRule {
    pub owner: Owner,
    /// In its owner's `rules`, from 0.
    pub index: usize,
    #[serde(flatten)]
    pub rule: CallRule,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Actions {
    All,
    /// For a job or a test, about which nobody can be asked.
    DenyOnly,
}

pub enum Ruling {
    Allow,
    Ask(Box<PlacedRule>),
    Deny(Box<PlacedRule>),
    /// This denies too.
    Unevaluable(Box<PlacedRule>, Unevaluable),
    /// The call has this argument, quoted, which the tool does not declare and so no rule has looked at.
    Undeclared(String),
}

impl RuleSet {
    pub fn compile(parameters: &Raw, of_tool: &[CallRule], of_integration: &[CallRule]) -> Result<Self, FieldError> {
        let mut rules = Vec::new();
        for (owner, list) in [(Owner::Tool, of_tool), (Owner::Integration, of_integration)] {
            let mut patterns = PatternAllowance::default();
            for (index, rule) in list.iter().enumerate() {
                let condition =
                    Condition::compile(&rule.when, &mut patterns).map_err(|problem| fault(index, "when", problem))?;
                rules.push((PlacedRule { owner, index, rule: rule.clone() }, condition));
            }
        }
        rules.sort_by_key(|(placed, _)| placed.rule.action != Action::Deny);
        let simple_passes = rules.iter().map(|(_, condition)| Some(condition.simple.as_ref()?.passes())).sum();
        Ok(Self { rules, simple_passes, declared: schema::argument_names(parameters).into_iter().collect() })
    }

    /// At most how many bytes it comes to hold through use.
    pub fn growth(&self) -> usize {
        self.rules.iter().map(|(_, condition)| condition.growth()).sum()
    }

    pub fn judge(&self, call: CallFacts, actions: Actions) -> Ruling {
        meter::start(MAX_STEPS);
        self.judge_by(call, actions, Condition::holds)
    }

    /// The ruling of all the rules, or `None` if finding it takes too long for a worker's own thread.
    pub fn judge_quickly(&self, call: CallFacts) -> Option<Ruling> {
        meter::start(QUICK_STEPS);
        self.judge_by(call, Actions::All, Condition::holds).unless_too_costly()
    }

    /// The same by the shortcut, or `None` if that cannot tell.
    pub fn judge_simply(&self, call: CallFacts) -> Option<Ruling> {
        let holds = |condition: &Condition, inputs: &Inputs| {
            condition.simple.as_ref().and_then(|simple| simple.holds(inputs)).ok_or(Unevaluable::TooCostly)
        };
        self.judge_by(call, Actions::All, holds).unless_too_costly()
    }

    /// How many times the shortcut may read through a call. `None` if a rule is not simple.
    pub fn simple_passes(&self) -> Option<usize> {
        self.simple_passes
    }

    fn judge_by(
        &self,
        call: CallFacts,
        actions: Actions,
        holds: impl Fn(&Condition, &Inputs) -> Result<bool, Unevaluable>,
    ) -> Ruling {
        let applies = |placed: &PlacedRule| actions == Actions::All || placed.rule.action == Action::Deny;
        let rules = &self.rules[..self.rules.partition_point(|(placed, _)| applies(placed))];
        if rules.is_empty() {
            return Ruling::Allow;
        }
        let inputs = Inputs::of(call);
        if let Some(name) = inputs.argument_names().find(|name| !self.declared.contains(&**name)) {
            return Ruling::Undeclared(quoted(&name));
        }
        let mut asking = None;
        for (placed, condition) in rules {
            match (holds(condition, &inputs), placed.rule.action) {
                (Ok(false), _) => {}
                (Ok(true), Action::Deny) => return Ruling::Deny(Box::new(placed.clone())),
                // The later rules are still evaluated, since one that cannot be denies.
                (Ok(true), Action::Ask) => asking = asking.or(Some(placed)),
                (Err(cause), _) => return Ruling::Unevaluable(Box::new(placed.clone()), cause),
            }
        }
        asking.map_or(Ruling::Allow, |placed| Ruling::Ask(Box::new(placed.clone())))
    }
}

impl Ruling {
    /// The rule that decided.
    pub fn rule(&self) -> Option<&PlacedRule> {
        match self {
            Self::Ask(rule) | Self::Deny(rule) | Self::Unevaluable(rule, _) => Some(rule),
            Self::Allow | Self::Undeclared(_) => None,
        }
    }

    fn unless_too_costly(self) -> Option<Self> {
        Some(self).filter(|ruling| !matches!(ruling, Self::Unevaluable(_, Unevaluable::TooCostly)))
    }
}

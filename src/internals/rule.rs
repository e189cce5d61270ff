//! A rule is refused with its position, or else gives a ruling on any call. Neither panics, and the shortcut for
//! simple rules agrees with the crate.

use serde_json::json;

use crate::base::json::{self, FieldError, Raw};
use crate::model::call::Invocation;
use crate::model::rules::{self, Actions, CallRule, RuleSet, Ruling};

/// Three lines: a call's arguments, its variables, and the rule, which may go on over more lines.
pub fn check(input: &[u8]) -> bool {
    let Some([arguments, variables, when]) = super::lines(input) else { return false };
    let rules = match saved(&[when]) {
        Ok(rules) => rules,
        Err(FieldError { problem, .. }) => {
            assert!(problem.contains("at line ") && !problem.contains('\n'), "{problem}");
            return false;
        }
    };
    let Some(call) = super::call(arguments, variables).map(|call| call.invocation) else { return false };
    let set = compiled(&rules, &call);
    let ruling = set.judge(call.facts(), Actions::All);
    assert!(
        matches!(ruling, Ruling::Allow | Ruling::Deny(_) | Ruling::Unevaluable(..)),
        "it denies, and all is declared"
    );
    for quick in [set.judge_quickly(call.facts()), set.judge_simply(call.facts())].into_iter().flatten() {
        assert_eq!(std::mem::discriminant(&quick), std::mem::discriminant(&ruling));
    }
    true
}

/// Rules that deny.
pub(super) fn saved(conditions: &[&str]) -> Result<Vec<CallRule>, FieldError> {
    let given: Vec<_> = conditions.iter().map(|when| json!({"when": when, "action": "deny"})).collect();
    rules::checked(json::decode_own(json::to_string(&given).as_bytes()).expect("these are a rule's fields"))
}

/// For a tool that declares the arguments of `call`.
pub(super) fn compiled(rules: &[CallRule], call: &Invocation) -> RuleSet {
    let document = call.arguments.document();
    let parameters = Raw::of(&json!({"required": Vec::from_iter(document.root().entries().map(|(name, _)| name))}));
    RuleSet::compile(&parameters, rules, &[]).expect("what was saved compiles")
}

//! The gate of a tool's rules and its integration's.

use std::sync::Arc;

use super::Denial;
use crate::base::budget::Share;
use crate::base::offload::Cost;
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::{Failure, Wording};
use crate::model::outcome::{Outcome, Reach};
use crate::model::rules::{Actions, PlacedRule, RuleSet, Ruling};

pub struct RuleGate {
    rules: RuleSet,
    _memory: Share,
}

impl RuleGate {
    /// `memory` is what `rules` takes.
    pub fn new(rules: RuleSet, memory: Share) -> Self {
        Self { rules, _memory: memory }
    }

    /// For a live call, on a worker, whose stack has room for it. `None` if the work has to move off that thread.
    pub fn judge_quickly(&self, tenant: &Tenant, call: &Invocation) -> Option<Ruling> {
        if let Some(passes) = self.rules.simple_passes()
            && let Some(_inline) = tenant.schema_lane.inline((1 + passes) * call.size(), Cost::Linear)
            && let Some(ruling) = self.rules.judge_simply(call.facts())
        {
            return Some(ruling);
        }
        let _inline = tenant.schema_lane.inline(call.size(), Cost::Uneven)?;
        self.rules.judge_quickly(call.facts())
    }

    pub async fn judge(self: &Arc<Self>, tenant: &Tenant, call: &Invocation, actions: Actions) -> Ruling {
        let (this, call) = (Arc::clone(self), call.clone());
        tenant.schema_lane.heavy(move || this.rules.judge(call.facts(), actions)).await
    }
}

/// Records a denial. A call that passes comes with the rule that makes it ask first, if one does.
pub fn enforce(ruling: Ruling, org_id: &str, call: &Invocation) -> Result<Option<Box<PlacedRule>>, Failure> {
    let denial = match ruling {
        Ruling::Allow => return Ok(None),
        Ruling::Ask(rule) => return Ok(Some(rule)),
        Ruling::Deny(_) => Denial::Rule,
        Ruling::Unevaluable(..) => Denial::Unevaluable,
        Ruling::Undeclared(_) => Denial::UndeclaredArgument,
    };
    denial.record(org_id, call, ruling.rule().map(|placed| (placed.owner, placed.index)));
    Err(failure_of(&ruling).expect("it is a denial"))
}

/// `None` if the ruling lets the call go on.
pub fn failure_of(ruling: &Ruling) -> Option<Failure> {
    Some(match ruling {
        Ruling::Allow | Ruling::Ask(_) => return None,
        Ruling::Deny(placed) => {
            let message = placed.rule.message.as_deref().unwrap_or("A rule of this tool denies this call.");
            Failure::worded(Outcome::Denied, Reach::NotSent, Wording::Sentence(message.into()))
        }
        Ruling::Unevaluable(_, cause) => Failure::not_sent(
            Outcome::Denied,
            format_args!("The call is denied, because a rule could not be evaluated: {cause}"),
        ),
        Ruling::Undeclared(name) => Failure::invalid_arguments(format_args!(
            "The argument {name} is not one that this tool takes; leave it out"
        )),
    })
}

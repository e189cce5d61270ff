//! The checks that can end an attempt before anything is sent. `Dispatcher::pass_gates` has their order.

pub mod breaker;
pub mod rate_limits;
pub mod rules;

use crate::base::named::named_enum;
use crate::infra::telemetry::audit;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::Invocation;
use crate::model::rules::Owner;

named_enum! {
    /// Why a tenant's own settings stopped a call.
    pub enum Denial {
        Rule = "rule",
        Unevaluable = "unevaluable",
        UndeclaredArgument = "undeclared_argument",
        RateLimit = "rate_limit",
    }
}

impl Denial {
    fn record(self, org_id: &str, call: &Invocation, by: Option<(Owner, usize)>) {
        audit::denied(org_id, call, self.name(), by);
        METRICS.calls_denied.with_label_values(&[self.name()]).inc_by((!call.test).into());
    }
}

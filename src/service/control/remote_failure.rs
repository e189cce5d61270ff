//! Restates the failure of a request that a control operation made, for whoever asked for that operation.

use crate::model::failure::{Failure, Wording};
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;

pub fn refusal(report: Report) -> Refusal {
    let Some(failure) = report.failure else { return Refusal::internal() };
    let Failure { outcome, wording: Wording::Clause(clause), own_fault, proxy_failed, .. } = *failure else {
        return Refusal::internal();
    };
    let code = match outcome {
        _ if own_fault && !proxy_failed => Code::Overloaded,
        Outcome::Blocked => Code::PrivateAddress,
        Outcome::NeedsAuthorization => Code::NeedsAuthorization,
        _ => Code::RemoteServerFailed,
    };
    Refusal::new(code, format!("{clause}."))
}

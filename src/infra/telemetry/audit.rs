//! The audit log: who changed what, and what the guard or a rule stopped. It is written at every log level.

use crate::model::call::Invocation;
use crate::model::host::Host;
use crate::model::rules::Owner;

pub const TARGET: &str = "audit";

/// `action` is like `tool.create`, `id` names what it was done to, and `key` is the id of the caller's key.
pub fn write(action: &'static str, id: &str, org: &str, key: &str, request_id: Option<&str>) {
    tracing::info!(target: TARGET, action, id, org, key, request_id, "control write");
}

/// Of the URL only the host and port are shown, because its path or query may hold a token. Even those are left out of a
/// URL that a model chose, since it is an argument.
pub fn blocked(org: &str, destination: Option<(&Host, u16)>, rule: &'static str, call: Option<&Invocation>) {
    let action = if call.is_some() { "call.blocked" } else { "url.refused" };
    judged(action, "blocked by the guard", org, destination, rule, call);
}

/// The same for what an organisation's lists would have refused, but for `report_only`.
pub fn reported(org: &str, destination: Option<(&Host, u16)>, rule: &'static str, call: Option<&Invocation>) {
    let action = if call.is_some() { "call.reported" } else { "url.reported" };
    judged(action, "let through by report_only", org, destination, rule, call);
}

/// `by` is the owner of the rule or the rate limit, and its index there. A rule's own text is left out, since it can
/// hold the very value that an argument had.
pub fn denied(org: &str, call: &Invocation, reason: &'static str, by: Option<(Owner, usize)>) {
    tracing::warn!(
        target: TARGET,
        action = "call.denied",
        org,
        tool = call.tool,
        call_id = &*call.call_id,
        reason,
        owner = by.map(|(owner, _)| owner.name()),
        index = by.map(|(_, index)| index),
        "denied by a rule or a rate limit"
    );
}

fn judged(
    action: &'static str,
    message: &'static str,
    org: &str,
    destination: Option<(&Host, u16)>,
    rule: &'static str,
    call: Option<&Invocation>,
) {
    tracing::warn!(
        target: TARGET,
        action,
        org,
        tool = call.map(|call| &call.tool),
        call_id = call.map(|call| &*call.call_id),
        host = destination.map(|(host, _)| tracing::field::display(host)),
        port = destination.map(|(_, port)| port),
        rule,
        "{message}"
    );
}

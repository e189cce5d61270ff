//! The audit log: who changed what, and what the guard stopped. It is written at every log level.

use crate::infra::egress::{Origin, Rule};
use crate::model::call::Invocation;
use crate::service::access::Caller;

pub const TARGET: &str = "audit";

/// `action` is like `tool.create`, and `id` names what it was done to.
pub fn write(caller: &Caller, request_id: &str, action: &'static str, id: &str) {
    tracing::info!(target: TARGET, action, id, org = caller.org.id, key = caller.key.id, request_id, "control write");
}

/// Of the URL only the host is shown: its path or query may hold a token.
pub fn blocked(org: &str, origin: &Origin, rule: Rule, call: Option<&Invocation>) {
    tracing::warn!(
        target: TARGET,
        action = if call.is_some() { "call.blocked" } else { "url.refused" },
        org,
        tool = call.map(|call| &call.tool),
        call_id = call.map(|call| &*call.call_id),
        host = %origin.host,
        port = origin.port,
        rule = rule.name(),
        "blocked by the guard"
    );
}

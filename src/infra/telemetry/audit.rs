//! The audit log: who changed what, and what the guard stopped. It is written at every log level.

use crate::model::call::Invocation;
use crate::model::host::Host;

pub const TARGET: &str = "audit";

/// `action` is like `tool.create`, `id` names what it was done to, and `key` is the id of the caller's key.
pub fn write(action: &'static str, id: &str, org: &str, key: &str, request_id: Option<&str>) {
    tracing::info!(target: TARGET, action, id, org, key, request_id, "control write");
}

/// Of the URL only the host and port are shown, because its path or query may hold a token. Even those are left out of a
/// URL that a model chose, since it is an argument.
pub fn blocked(org: &str, destination: Option<(&Host, u16)>, rule: &'static str, call: Option<&Invocation>) {
    tracing::warn!(
        target: TARGET,
        action = if call.is_some() { "call.blocked" } else { "url.refused" },
        org,
        tool = call.map(|call| &call.tool),
        call_id = call.map(|call| &*call.call_id),
        host = destination.map(|(host, _)| tracing::field::display(host)),
        port = destination.map(|(_, port)| port),
        rule,
        "blocked by the guard"
    );
}

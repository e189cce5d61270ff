//! An organisation's own lists of hosts. They are checked before the operator's policy, and so can only narrow it.

use super::Rule;
use crate::model::account::HostLists;
use crate::model::host::Host;

/// What an organisation's lists have against a host.
#[derive(Clone, Copy)]
pub enum HostVerdict {
    Refused(Rule),
    /// The request is audited and counted, and then sent.
    Reported(Rule),
}

impl HostVerdict {
    /// `None` if the lists admit the host.
    pub fn of(lists: &HostLists, host: &Host) -> Option<Self> {
        let is_allowed =
            || lists.allow_hosts.is_empty() || lists.allow_hosts.iter().any(|allowed| allowed.matches(host));
        let rule = match lists.deny_hosts.iter().any(|denied| denied.matches(host)) {
            true => Rule::OrgDenyHosts,
            false if lists.is_unreadable || !is_allowed() => Rule::OrgAllowHosts,
            false => return None,
        };
        Some(if lists.report_only { Self::Reported(rule) } else { Self::Refused(rule) })
    }
}

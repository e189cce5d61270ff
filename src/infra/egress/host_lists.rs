//! An organisation's own lists of hosts. They are checked before the operator's policy, and so can only narrow it.

use super::Rule;
use crate::model::account::HostLists;
use crate::model::host::{Host, HostList};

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
        let rule = match host.refused_by(&lists.allow_hosts, &lists.deny_hosts) {
            Some(HostList::Deny) => Rule::OrgDenyHosts,
            Some(HostList::Allow) => Rule::OrgAllowHosts,
            None if lists.is_unreadable => Rule::OrgAllowHosts,
            None => return None,
        };
        Some(if lists.report_only { Self::Reported(rule) } else { Self::Refused(rule) })
    }
}

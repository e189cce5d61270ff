//! Hosts in their one plain form, and the patterns that people write for them.

use std::fmt;
use std::net::IpAddr;

use rustls::pki_types::DnsName;
use serde::{Deserialize, Serialize};

use crate::base::json::quoted;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// A valid DNS name: ASCII, lower case, no trailing dot.
    Name(String),
    Address(IpAddr),
}

/// `example.com`, an address, or `*.example.com` for subdomains only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    subdomains_only: bool,
}

/// One of a pair of `allow_hosts` and `deny_hosts`.
pub enum HostList {
    Allow,
    Deny,
}

impl Host {
    /// A host as an operator writes one: an IPv6 address needs no brackets.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self::Address).or_else(|| Self::from_parsed(url::Host::parse(text).ok()?))
    }

    /// `None` for a name that WHATWG accepts and DNS does not.
    pub fn from_parsed(host: url::Host<impl AsRef<str>>) -> Option<Self> {
        match host {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.into())),
            url::Host::Domain(name) => {
                let name = name.as_ref().strip_suffix('.').unwrap_or(name.as_ref());
                let valid = !name.ends_with('.') && DnsName::try_from(name).is_ok();
                valid.then(|| Self::Name(name.to_owned()))
            }
        }
    }

    pub fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost" || name.ends_with(".localhost"))
    }

    /// `deny` goes first, and an empty `allow` admits every host.
    pub fn refused_by(&self, allow: &[HostPattern], deny: &[HostPattern]) -> Option<HostList> {
        let is_in = |list: &[HostPattern]| list.iter().any(|pattern| pattern.matches(self));
        if is_in(deny) {
            return Some(HostList::Deny);
        }
        (!allow.is_empty() && !is_in(allow)).then_some(HostList::Allow)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

impl HostPattern {
    pub fn matches(&self, host: &Host) -> bool {
        match (&self.host, host) {
            _ if self.subdomains_only => self.is_parent_of(host),
            (Host::Address(ours), Host::Address(theirs)) => ours.to_canonical() == theirs.to_canonical(),
            _ => self.host == *host,
        }
    }

    /// Whether it is this very host, and no wildcard.
    pub fn names(&self, host: &Host) -> bool {
        !self.subdomains_only && self.matches(host)
    }

    pub fn is_parent_of(&self, host: &Host) -> bool {
        let (Host::Name(parent), Host::Name(name)) = (&self.host, host) else { return false };
        name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.strip_prefix("*.").unwrap_or(text);
        let subdomains_only = bare.len() < text.len();
        match Host::parse(bare) {
            Some(host) if !subdomains_only || matches!(host, Host::Name(_)) => Ok(Self { host, subdomains_only }),
            _ => Err(format!("{} is not a host such as \"example.com\" or \"*.example.com\"", quoted(text))),
        }
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        format!("{}{}", if pattern.subdomains_only { "*." } else { "" }, pattern.host)
    }
}

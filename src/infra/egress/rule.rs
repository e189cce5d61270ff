//! The reasons for which the guard refuses.

use crate::base::named::named_enum;
use crate::model::refusal::{Code, Refusal};

named_enum! {
    pub enum Rule {
        Syntax = "syntax",
        Userinfo = "userinfo",
        Scheme = "scheme",
        Loopback = "loopback",
        Private = "private",
        LinkLocal = "link_local",
        Multicast = "multicast",
        Reserved = "reserved",
        Metadata = "metadata",
        Deny = "deny",
        DenyHosts = "deny_hosts",
        AllowHosts = "allow_hosts",
        OwnHosts = "own_hosts",
        OwnService = "own_service",
        OrgDenyHosts = "org_deny_hosts",
        OrgAllowHosts = "org_allow_hosts",
    }
}

impl Rule {
    pub fn code(self) -> Code {
        match self {
            Self::Syntax | Self::Userinfo | Self::Scheme => Code::InvalidToolUrl,
            _ => Code::PrivateAddress,
        }
    }

    /// Continues a sentence about a URL, and names no address.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Syntax => "is not a valid URL",
            Self::Userinfo => "holds a user name or password",
            Self::Scheme => "must start with https://",
            Self::Loopback => "leads to a loopback address",
            Self::Private => "leads to a private address",
            Self::LinkLocal => "leads to a link-local address",
            Self::Multicast => "leads to a multicast address",
            Self::Reserved => "leads to a reserved address",
            Self::Metadata => "leads to a cloud metadata address",
            Self::Deny => "leads to an address that this platform denies",
            Self::DenyHosts => "names a host that this platform denies",
            Self::AllowHosts => "names a host outside this platform's allowed hosts",
            Self::OrgDenyHosts => "names a host that this organisation denies",
            Self::OrgAllowHosts => "names a host outside this organisation's allowed hosts",
            Self::OwnHosts | Self::OwnService => "leads to this platform itself",
        }
    }

    pub fn refusal(self, field: &str) -> Refusal {
        Refusal::at(self.code(), field, format_args!("{} (rule {})", self.explanation(), self.name()))
    }
}

//! Decides where a tenant's request may go. Pure: it neither resolves nor dials.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::own::OwnServices;
use super::proxy::Proxy;
use super::{Origin, Rule, ranges};
use crate::infra::config::{self, Cidr, NoProxy};
use crate::model::host::HostList;

pub struct Policy {
    settings: config::Egress,
    own: OwnServices,
    proxy: Option<Arc<Proxy>>,
}

/// Proof that the policy allowed an address. Only this module makes one, and only one is dialled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permit {
    address: SocketAddr,
    is_proxied: bool,
}

impl Permit {
    pub fn address(self) -> SocketAddr {
        self.address
    }

    pub(super) fn is_proxied(self) -> bool {
        self.is_proxied
    }
}

impl Policy {
    pub fn new(settings: config::Egress, own: OwnServices) -> Self {
        Self { proxy: settings.proxy.0.clone().map(|url| Arc::new(Proxy::new(url))), settings, own }
    }

    pub fn with_settings(&self, settings: config::Egress) -> Self {
        let kept = self.proxy.clone().filter(|_| settings.proxy == self.settings.proxy);
        let changed = Self::new(settings, self.own.clone());
        Self { proxy: kept.or(changed.proxy), ..changed }
    }

    pub fn proxy(&self) -> Option<&Arc<Proxy>> {
        self.proxy.as_ref()
    }

    pub fn pins_headers_to_origin(&self) -> bool {
        self.settings.pin_headers_to_origin
    }

    /// Keeps the latest earlier addresses too, since a lookup that failed found none.
    pub fn with_own_services(&self, mut own: OwnServices) -> Self {
        let earlier: Vec<_> = self.own.addresses.iter().filter(|known| !own.addresses.contains(known)).collect();
        own.addresses.extend(earlier.into_iter().take(64));
        Self { settings: self.settings.clone(), own, proxy: self.proxy.clone() }
    }

    /// The rules that need no address. Here and below, `org` is `None` for a request that `allow` must not admit.
    pub fn check_origin(&self, origin: &Origin, org: Option<&str>) -> Result<(), Rule> {
        let (settings, host) = (&self.settings, &origin.host);
        let may_use_http = || settings.allow_http && self.may_use_allow(org);
        if !origin.secure && !may_use_http() {
            return Err(Rule::Scheme);
        }
        if settings.own_hosts.iter().any(|own| own.matches(host) || own.is_parent_of(host)) {
            return Err(Rule::OwnHosts);
        }
        match host.refused_by(&settings.allow_hosts, &settings.deny_hosts) {
            Some(HostList::Deny) => Err(Rule::DenyHosts),
            Some(HostList::Allow) => Err(Rule::AllowHosts),
            None => Ok(()),
        }
    }

    /// Judges one address of `origin`, by every rule.
    pub fn permit(&self, origin: &Origin, address: IpAddr, org: Option<&str>) -> Result<Permit, Rule> {
        self.check_origin(origin, org)?;
        let inner = self.embedded_ipv4(address).map_or(address, IpAddr::V4);
        let built_in = ranges::refusing(inner);
        if built_in == Some(Rule::Metadata) {
            return Err(Rule::Metadata);
        }
        if covers(&self.settings.deny, inner) || covers(&self.settings.deny, address) {
            return Err(Rule::Deny);
        }
        let exempt = covers(&self.settings.allow, inner) && self.may_use_allow(org);
        if let (Some(rule), false) = (built_in, exempt) {
            return Err(rule);
        }
        if self.is_own_service(origin, inner) || (exempt && origin.port == self.own.ops_port) {
            return Err(Rule::OwnService);
        }
        if !origin.secure && !exempt {
            return Err(Rule::Scheme);
        }
        let is_direct = |entry: &NoProxy| match entry {
            NoProxy::Allow => covers(&self.settings.allow, inner),
            NoProxy::Range(range) => range.0.contains(&inner) || range.0.contains(&address),
        };
        let is_proxied = self.proxy.is_some() && !self.settings.no_proxy.iter().any(is_direct);
        Ok(Permit { address: SocketAddr::new(address.to_canonical(), origin.port), is_proxied })
    }

    pub fn permits_anyone(&self, origin: &Origin, address: IpAddr) -> bool {
        let most_favoured = self.settings.allow_orgs.first().map(String::as_str);
        self.permit(origin, address, most_favoured).is_ok() || self.permit(origin, address, None).is_ok()
    }

    fn is_own_service(&self, origin: &Origin, address: IpAddr) -> bool {
        let wanted = SocketAddr::new(address, origin.port);
        // Its name counts too, since a tenant's names are resolved by other servers than the operator's may be.
        let is_proxy = |proxy: &Proxy| proxy.url.host == origin.host || self.own.is_among(&proxy.addresses(), wanted);
        self.own.is_among(&self.own.addresses, wanted)
            || self.proxy.as_deref().filter(|proxy| proxy.url.port == origin.port).is_some_and(is_proxy)
    }

    fn may_use_allow(&self, org: Option<&str>) -> bool {
        org.is_some_and(|org| self.settings.allow_orgs.iter().any(|allowed| allowed == org || allowed == "*"))
    }

    fn embedded_ipv4(&self, address: IpAddr) -> Option<Ipv4Addr> {
        let IpAddr::V6(v6) = address else { return None };
        let embeds = matches!(v6.segments(), [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..])
            || covers(&self.settings.nat64_prefixes, address);
        embeds.then(|| Ipv4Addr::from_bits(v6.to_bits() as u32))
    }
}

fn covers(ranges: &[Cidr], address: IpAddr) -> bool {
    ranges.iter().any(|range| range.0.contains(&address))
}

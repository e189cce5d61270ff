//! Decides where a tenant's request may go. Pure: it neither resolves nor dials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::{Origin, Rule, ranges};
use crate::infra::config::{self, Cidr};
use crate::model::host::Host;

pub struct Policy {
    settings: config::Egress,
    own: OwnServices,
}

/// The gateway's listeners, store, mail server and trace collector, which no `allow` opens.
#[derive(Clone, Default, PartialEq)]
pub struct OwnServices {
    /// An unspecified address stands for all of `interfaces` and loopback.
    pub addresses: Vec<SocketAddr>,
    pub interfaces: Vec<IpAddr>,
    /// Refused on every address in `allow`, where other replicas listen.
    pub ops_port: u16,
}

/// Proof that the policy allowed an address. Only this module makes one, and only one is dialled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permit(SocketAddr);

impl Permit {
    pub fn address(self) -> SocketAddr {
        self.0
    }
}

impl Policy {
    pub fn new(settings: config::Egress, own: OwnServices) -> Self {
        Self { settings, own }
    }

    pub fn with_settings(&self, settings: config::Egress) -> Self {
        Self { settings, own: self.own.clone() }
    }

    pub fn pins_headers_to_origin(&self) -> bool {
        self.settings.pin_headers_to_origin
    }

    /// Keeps the latest earlier addresses too, since a lookup that failed found none.
    pub fn with_own_services(&self, mut own: OwnServices) -> Self {
        let earlier: Vec<_> = self.own.addresses.iter().filter(|known| !own.addresses.contains(known)).collect();
        own.addresses.extend(earlier.into_iter().take(64));
        Self { settings: self.settings.clone(), own }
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
        if settings.deny_hosts.iter().any(|denied| denied.matches(host)) {
            return Err(Rule::DenyHosts);
        }
        if !settings.allow_hosts.is_empty() && !settings.allow_hosts.iter().any(|allowed| allowed.matches(host)) {
            return Err(Rule::AllowHosts);
        }
        Ok(())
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
        if self.own.listens_on(inner, origin.port) || (exempt && origin.port == self.own.ops_port) {
            return Err(Rule::OwnService);
        }
        if !origin.secure && !exempt {
            return Err(Rule::Scheme);
        }
        Ok(Permit(SocketAddr::new(address.to_canonical(), origin.port)))
    }

    pub fn permits_anyone(&self, origin: &Origin, address: IpAddr) -> bool {
        let most_favoured = self.settings.allow_orgs.first().map(String::as_str);
        self.permit(origin, address, most_favoured).is_ok() || self.permit(origin, address, None).is_ok()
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

impl OwnServices {
    fn listens_on(&self, address: IpAddr, port: u16) -> bool {
        // Dialling an unspecified address reaches loopback.
        let address = match address {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            other => other,
        };
        let is_local = || address.is_loopback() || self.interfaces.contains(&address);
        let mut on_port = self.addresses.iter().filter(|own| own.port() == port).map(|own| own.ip().to_canonical());
        on_port.any(|own| own == address || (own.is_unspecified() && is_local()))
    }
}

fn covers(ranges: &[Cidr], address: IpAddr) -> bool {
    ranges.iter().any(|range| range.0.contains(&address))
}

/// The addresses of a host that needs no DNS: a literal, or a name under `localhost`.
pub fn fixed_addresses(host: &Host) -> Option<Vec<IpAddr>> {
    match host {
        Host::Address(address) => Some(vec![*address]),
        Host::Name(_) => host.is_localhost().then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
    }
}

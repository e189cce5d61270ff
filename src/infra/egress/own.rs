//! The addresses of the gateway's own services.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::infra::config::Config;
use crate::model::host::Host;

/// The gateway's listeners, store, mail server and trace collector, which no `allow` opens.
#[derive(Clone, Default, PartialEq)]
pub struct OwnServices {
    /// An unspecified address stands for all of `interfaces` and loopback.
    pub addresses: Vec<SocketAddr>,
    pub interfaces: Vec<IpAddr>,
    /// Refused on every address in `allow`, where other replicas listen.
    pub ops_port: u16,
}

impl OwnServices {
    /// Whether dialling `wanted` would reach one of `listeners`.
    pub(super) fn is_among(&self, listeners: &[SocketAddr], wanted: SocketAddr) -> bool {
        // Dialling an unspecified address reaches loopback.
        let address = match wanted.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            other => other,
        };
        let is_local = || address.is_loopback() || self.interfaces.contains(&address);
        let mut on_port = listeners.iter().filter(|own| own.port() == wanted.port()).map(|own| own.ip().to_canonical());
        on_port.any(|own| own == address || (own.is_unspecified() && is_local()))
    }
}

/// With `offline`, a service known only by name is left out rather than looked up.
pub async fn own_services(config: &Config, offline: bool) -> std::io::Result<OwnServices> {
    let mut addresses = vec![config.server.listen, config.server.ops_listen];
    for (host, port) in config.remote_services() {
        addresses.extend(addresses_of(&host, offline).await.into_iter().map(|ip| SocketAddr::new(ip, port)));
    }
    let wildcard = addresses.iter().any(|address| address.ip().is_unspecified());
    let interfaces = if wildcard { if_addrs::get_if_addrs()? } else { Vec::new() };
    let interfaces = interfaces.iter().map(if_addrs::Interface::ip).collect();
    Ok(OwnServices { addresses, interfaces, ops_port: config.server.ops_listen.port() })
}

#[expect(clippy::disallowed_methods, reason = "the operator's names, resolved as their own clients resolve them")]
pub(super) async fn addresses_of(host: &Host, offline: bool) -> Vec<IpAddr> {
    match fixed_addresses(host) {
        Some(addresses) => addresses,
        None if offline => Vec::new(),
        None => {
            let found = tokio::net::lookup_host((host.to_string(), 0)).await;
            found.into_iter().flatten().map(|address| address.ip()).collect()
        }
    }
}

/// The addresses of a host that needs no DNS: a literal, or a name under `localhost`.
pub fn fixed_addresses(host: &Host) -> Option<Vec<IpAddr>> {
    match host {
        Host::Address(address) => Some(vec![*address]),
        Host::Name(_) => host.is_localhost().then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
    }
}

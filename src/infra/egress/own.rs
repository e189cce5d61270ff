//! Finds the addresses of the gateway's own services.

use std::net::{IpAddr, SocketAddr};

use super::OwnServices;
use super::policy::fixed_addresses;
use crate::infra::config::Config;
use crate::model::host::Host;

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
async fn addresses_of(host: &Host, offline: bool) -> Vec<IpAddr> {
    match fixed_addresses(host) {
        Some(addresses) => addresses,
        None if offline => Vec::new(),
        None => {
            let found = tokio::net::lookup_host((host.to_string(), 0)).await;
            found.into_iter().flatten().map(|address| address.ip()).collect()
        }
    }
}

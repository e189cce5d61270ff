//! Name resolution, cached for the whole process.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::FuturesUnordered;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Resolver, TokioResolver};

use super::SendError;
use super::policy::fixed_addresses;
use crate::infra::config;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::host::Host;

/// Per address family. A hostile zone could otherwise have one call dial thousands.
const MAX_ADDRESSES: usize = 32;

pub struct Dns(TokioResolver);

/// The answers for each address family, in the order of their arrival.
pub type Lookups<'a> = FuturesUnordered<BoxFuture<'a, Result<Vec<IpAddr>, SendError>>>;

impl Dns {
    pub fn new(settings: &config::Dns) -> Result<Self, String> {
        let unusable = |error| format!("cannot use the system's DNS settings ({error}); set dns.nameservers");
        let mut builder = if settings.nameservers.is_empty() {
            Resolver::builder_tokio().map_err(unusable)?
        } else {
            let servers = settings.nameservers.iter().map(|address| {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                server
            });
            let config = ResolverConfig::from_name_servers(servers.collect());
            Resolver::builder_with_config(config, TokioRuntimeProvider::default())
        };
        let options = builder.options_mut();
        options.timeout = Duration::from_secs(2);
        options.cache_size = 16_384;
        options.positive_max_ttl = Some(Duration::from_secs(300));
        // A name that was saved before it existed should start to work soon.
        options.negative_max_ttl = Some(Duration::from_secs(5));
        options.max_active_requests = 4096;
        builder.build().map(Self).map_err(unusable)
    }

    pub fn lookups<'a>(&'a self, host: &'a Host) -> Lookups<'a> {
        match fixed_addresses(host) {
            Some(addresses) => [ready(Ok(addresses)).boxed()].into_iter().collect(),
            None => [RecordType::AAAA, RecordType::A].into_iter().map(|kind| self.lookup(host, kind).boxed()).collect(),
        }
    }

    async fn lookup(&self, host: &Host, kind: RecordType) -> Result<Vec<IpAddr>, SendError> {
        // The final dot keeps the search list out.
        let name = Name::from_ascii(format!("{host}.")).map_err(|_| SendError::NoSuchHost)?;
        let (started, _span) = (Instant::now(), crate::infra::telemetry::traces::step("dns"));
        let answer = self.0.lookup(name, kind).await;
        METRICS.dns_duration.observe(started.elapsed().as_secs_f64());
        match answer {
            Ok(answer) => {
                Ok(answer.answers().iter().filter_map(|record| record.data.ip_addr()).take(MAX_ADDRESSES).collect())
            }
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(_) => Err(SendError::DnsFailed),
        }
    }
}

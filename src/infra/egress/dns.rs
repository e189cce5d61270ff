//! Name resolution, cached for the whole process.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, ready};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, Resolver, TokioResolver, system_conf};
use parking_lot::Mutex;

use super::SendError;
use super::own::fixed_addresses;
use crate::infra::config;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::host::Host;

/// Per address family. A hostile zone could otherwise have one call dial thousands.
const MAX_ADDRESSES: usize = 32;

const FAMILIES: [RecordType; 2] = [RecordType::AAAA, RecordType::A];
/// How long a nameserver may take before the next is asked too.
const HEAD_START: Duration = Duration::from_millis(500);
/// For how long a silent nameserver gets no head start, so that one which is down does not delay every connection.
const SILENCE_REMEMBERED: Duration = Duration::from_secs(30);

pub struct Dns {
    hosts: Hosts,
    /// In order. One resolver could hold them all, but it would spend its whole timeout on a first server that is down,
    /// and never ask the second.
    nameservers: Vec<Nameserver>,
}

struct Nameserver {
    resolver: TokioResolver,
    /// When it last used up its head start, unless it has answered since.
    silent_at: Mutex<Option<Instant>>,
}

type Addresses = Result<Vec<IpAddr>, SendError>;

/// The answers for each address family, in the order of their arrival.
pub type Lookups<'a> = FuturesUnordered<BoxFuture<'a, Addresses>>;

impl Dns {
    pub fn new(settings: &config::Dns) -> Result<Self, String> {
        let unusable = |error| format!("cannot use the system's DNS settings ({error}); set dns.nameservers");
        let (servers, mut options) = if settings.nameservers.is_empty() {
            let (system, options) = system_conf::read_system_conf().map_err(unusable)?;
            (system.name_servers().to_vec(), options)
        } else {
            let servers = settings.nameservers.iter().map(|address| {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                server
            });
            (servers.collect(), ResolverOpts::default())
        };
        options.timeout = Duration::from_secs(2);
        options.cache_size = 16_384;
        options.positive_max_ttl = Some(Duration::from_secs(300));
        // A name that was saved before it existed should start to work soon.
        options.negative_max_ttl = Some(Duration::from_secs(5));
        options.max_active_requests = 4096;
        options.use_hosts_file = ResolveHosts::Never;
        let nameserver = |server| {
            let config = ResolverConfig::from_name_servers(vec![server]);
            let builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
            builder
                .with_options(options.clone())
                .build()
                .map(|resolver| Nameserver { resolver, silent_at: Mutex::new(None) })
        };
        let nameservers = servers.into_iter().map(nameserver).collect::<Result<_, _>>().map_err(unusable)?;
        Ok(Self { hosts: Hosts::from_system().unwrap_or_default(), nameservers })
    }

    pub fn lookups<'a>(&'a self, host: &'a Host) -> Lookups<'a> {
        // The final dot keeps the search list out.
        let settled = match (fixed_addresses(host), Name::from_ascii(format!("{host}."))) {
            (Some(addresses), _) => Ok(addresses),
            (None, Err(_)) => Err(SendError::NoSuchHost),
            (None, Ok(name)) => match self.in_hosts_file(&name) {
                Some(addresses) => Ok(addresses),
                None => return FAMILIES.into_iter().map(|kind| self.lookup(name.clone(), kind).boxed()).collect(),
            },
        };
        [ready(settled).boxed()].into_iter().collect()
    }

    /// An entry of either family settles both, as it does for other programs.
    fn in_hosts_file(&self, name: &Name) -> Option<Vec<IpAddr>> {
        let entries = FAMILIES.map(|kind| self.hosts.lookup_static_host(&Query::query(name.clone(), kind)));
        Some(entries.iter().flatten().flat_map(addresses).collect()).filter(|found: &Vec<_>| !found.is_empty())
    }

    async fn lookup(&self, name: Name, kind: RecordType) -> Addresses {
        let (started, _span) = (Instant::now(), crate::infra::telemetry::traces::step("dns"));
        let answer = self.ask_in_order(&name, kind).await;
        METRICS.dns_duration.observe(started.elapsed().as_secs_f64());
        answer
    }

    /// The next nameserver is asked when those before it have failed or are slow. Its "no such name" counts only once they
    /// have all failed, since an earlier one may know names that it does not.
    async fn ask_in_order(&self, name: &Name, kind: RecordType) -> Addresses {
        let (mut asked, mut waiting) = (0, FuturesUnordered::new());
        let mut answers: Vec<Option<Addresses>> = vec![None; self.nameservers.len()];
        loop {
            if let Some(server) = self.nameservers.get(asked) {
                waiting.push(server.ask(name.clone(), kind).map(move |answer| (asked, answer)));
                asked += 1;
            }
            tokio::select! {
                Some((server, answer)) = waiting.next() => match answer {
                    Ok(addresses) if !addresses.is_empty() => return Ok(addresses),
                    answer => answers[server] = Some(answer),
                },
                () = self.nameservers[asked - 1].head_start(), if asked < answers.len() => {}
            }
            let first_not_failed = answers.iter().find(|answer| !matches!(answer, Some(Err(_))));
            if let Some(answer) = first_not_failed.unwrap_or(&answers[0]) {
                return answer.clone();
            }
        }
    }
}

impl Nameserver {
    async fn ask(&self, name: Name, kind: RecordType) -> Addresses {
        read_answer(self.resolver.lookup(name, kind).await).inspect(|_| *self.silent_at.lock() = None)
    }

    async fn head_start(&self) {
        if self.silent_at.lock().is_none_or(|at| at.elapsed() > SILENCE_REMEMBERED) {
            tokio::time::sleep(HEAD_START).await;
            *self.silent_at.lock() = Some(Instant::now());
        }
    }
}

fn read_answer(answer: Result<Lookup, NetError>) -> Addresses {
    match answer {
        Ok(answer) => Ok(addresses(&answer)),
        Err(error) if error.is_no_records_found() => Ok(Vec::new()),
        Err(NetError::Io(error)) if SendError::connecting(&error).is_own_fault() => Err(SendError::NoDescriptors),
        Err(_) => Err(SendError::DnsFailed),
    }
}

fn addresses(answer: &Lookup) -> Vec<IpAddr> {
    answer.answers().iter().filter_map(|record| record.data.ip_addr()).take(MAX_ADDRESSES).collect()
}

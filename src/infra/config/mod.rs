//! The settings and their defaults. `config.toml` explains each one.

mod certificates;
mod load;
mod otel;
mod proxy;
mod rules;
mod secrets;
mod smtp;
mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

pub use certificates::{extra_roots, listener_tls};
pub use load::{ConfigError, load};
pub use proxy::{NoProxy, ProxySetting, ProxyUrl};
pub use secrets::{Secrets, is_own_variable, variable_or_file};
pub use smtp::{mailbox, smtp_transport};
pub use values::{Cidr, Hours, Minutes, Period, Seconds, WebOrigin};

use crate::base::clock::{self, Millis};
use crate::model::host::{Host, HostPattern};

/// The key at fault and what is wrong with it.
type Fault = (&'static str, String);

/// Declares each section as a struct whose every key is optional, with its default beside it.
macro_rules! sections {
    ($($section:ident: $name:ident { $($key:ident: $type:ty = $default:expr,)* })*) => {
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Config {
            $(pub $section: $name,)*
            /// Found while loading, for when there is a log to write them to.
            #[serde(skip)]
            pub warnings: Vec<String>,
        }

        $(
            #[derive(Clone, PartialEq, Serialize, Deserialize)]
            #[serde(default, deny_unknown_fields, expecting = "a table")]
            pub struct $name { $(pub $key: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    Self { $($key: $default,)* }
                }
            }
        )*
    };
}

sections! {
    server: Server {
        listen: SocketAddr = (Ipv4Addr::LOCALHOST, 8080).into(),
        ops_listen: SocketAddr = (Ipv4Addr::LOCALHOST, 9464).into(),
        tls_cert: String = String::new(),
        tls_key: String = String::new(),
        workers: usize = 0,
        max_connections: usize = 20_000,
        header_timeout_secs: Seconds = Period(10.0),
        body_timeout_secs: Seconds = Period(10.0),
        idle_timeout_secs: Seconds = Period(75.0),
        drain_delay_secs: Seconds = Period(0.0),
        allowed_origins: Vec<WebOrigin> = vec![],
    }
    store: Store {
        url: String = "sqlite://data/toolgate.db".into(),
        max_connections: usize = 8,
    }
    egress: Egress {
        allow: Vec<Cidr> = vec![],
        allow_orgs: Vec<String> = vec!["default".into()],
        deny: Vec<Cidr> = vec![],
        allow_hosts: Vec<HostPattern> = vec![],
        deny_hosts: Vec<HostPattern> = vec![],
        own_hosts: Vec<HostPattern> = vec![],
        allow_http: bool = false,
        ca_files: Vec<String> = vec![],
        pin_headers_to_origin: bool = false,
        nat64_prefixes: Vec<Cidr> = vec![],
        proxy: ProxySetting = ProxySetting(None),
        no_proxy: Vec<NoProxy> = vec![NoProxy::Allow],
    }
    dns: Dns {
        nameservers: Vec<SocketAddr> = vec![],
    }
    pool: Pool {
        max_idle: usize = 2048,
        max_idle_per_origin: usize = 256,
        idle_timeout_secs: Seconds = Period(300.0),
        max_age_secs: Seconds = Period(300.0),
        wide_connections: usize = 512,
        org_wide_connections: usize = 32,
    }
    limits: Limits {
        org_tools: usize = 1000,
        org_agents: usize = 10_000,
        org_integrations: usize = 200,
        org_grants: usize = 2_000_000,
        org_counted_calls: u32 = 2_000_000,
        agent_tools: usize = 128,
        result_max_bytes: usize = 16_384,
        request_max_bytes: usize = 1 << 20,
        response_max_bytes: usize = 2 << 20,
        tests_per_minute: usize = 10,
        api_requests_per_minute: u32 = 6000,
        calls_per_second: u32 = 0,
        runtime_writes_per_second: u32 = 1000,
        warms_per_minute: u32 = 300,
        in_flight: usize = 10_000,
        org_in_flight: usize = 1000,
        buffered_bytes: usize = 512 << 20,
        org_buffered_bytes: usize = 128 << 20,
        schema_bytes: usize = 256 << 20,
        org_schema_bytes: usize = 64 << 20,
        grant_cache_bytes: usize = 128 << 20,
        org_grant_cache_bytes: usize = 32 << 20,
        remote_cache_bytes: usize = 128 << 20,
        org_remote_cache_bytes: usize = 32 << 20,
        replay_max_bytes: usize = 64 << 20,
    }
    breaker: Breaker {
        failures: u32 = 5,
        open_secs: Seconds = Period(10.0),
    }
    background: Background {
        retry_schedule_secs: Vec<Seconds> = [5.0, 300.0, 1800.0, 7200.0, 18_000.0, 36_000.0, 36_000.0].map(Period).into(),
        retry_after_max_secs: Seconds = Period(3600.0),
        org_backlog: u32 = 100_000,
        concurrency: usize = 256,
        org_concurrency: usize = 64,
        lease_grace_secs: Seconds = Period(15.0),
        keep_hours: Hours = Period(168.0),
    }
    app: App {
        token_ttl_minutes: Minutes = Period(60.0),
        ping_every_secs: Seconds = Period(20.0),
        org_sockets: usize = 5000,
    }
    failures: Failures {
        failure_window_minutes: Minutes = Period(15.0),
        report_every_minutes: Minutes = Period(1.0),
        failures_to_mail: usize = 10,
        mail_every_hours: Hours = Period(24.0),
    }
    mail: Mail {
        smtp_url: String = String::new(),
        from: String = String::new(),
    }
    call_log: CallLog {
        enabled: bool = true,
        rows_per_tool: usize = 100,
    }
    stats: Stats {
        enabled: bool = true,
    }
    console: Console {
        enabled: bool = true,
        public_url: String = String::new(),
    }
    tracing: Tracing {
        otlp_endpoint: String = String::new(),
        sample_ratio: f64 = 1.0,
        follow_caller: bool = true,
        service_name: String = "toolgate".into(),
    }
    log: Log {
        level: LogLevel = LogLevel::Info,
        format: LogFormat = LogFormat::Json,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    #[serde(alias = "ERROR", alias = "Error")]
    Error,
    #[serde(alias = "WARN", alias = "Warn")]
    Warn,
    #[serde(alias = "INFO", alias = "Info")]
    Info,
    #[serde(alias = "DEBUG", alias = "Debug")]
    Debug,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[serde(alias = "JSON", alias = "Json")]
    Json,
    #[serde(alias = "TEXT", alias = "Text")]
    Text,
}

impl Config {
    /// The host and port of each server that the gateway itself relies on.
    pub fn remote_services(&self) -> Vec<(Host, u16)> {
        let mut services = Vec::new();
        if !self.store.url.starts_with("sqlite:")
            && let Ok(options) = self.store.url.parse::<sqlx::postgres::PgConnectOptions>()
        {
            services.extend(Host::parse(options.get_host()).map(|host| (host, options.get_port())));
        }
        if let Ok(url) = url::Url::parse(&self.mail.smtp_url) {
            let usual_ports = if url.scheme() == "smtps" { vec![465] } else { vec![25, 587] };
            let ports = url.port().map_or(usual_ports, |port| vec![port]);
            services.extend(ports.into_iter().filter_map(|port| Some((Host::parse(url.host_str()?)?, port))));
        }
        if let Some(url) = self.tracing.traces_url() {
            services.extend(url.host_str().and_then(Host::parse).zip(url.port_or_known_default()));
        }
        services
    }
}

impl Tracing {
    /// A collector's bare address gets the protocol's usual path.
    pub fn traces_url(&self) -> Option<url::Url> {
        let url = url::Url::parse(&self.otlp_endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        if url.path() == "/" { url.join("v1/traces").ok() } else { Some(url) }
    }
}

impl Console {
    /// `None` if `public_url` is empty.
    pub fn origin(&self) -> Option<WebOrigin> {
        let origin = WebOrigin::try_from(self.public_url.clone()).ok();
        origin.filter(|origin| ["https://", "http://"].iter().any(|scheme| origin.as_str().starts_with(scheme)))
    }
}

impl Server {
    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_empty() { "http" } else { "https" }
    }

    pub fn worker_count(&self) -> usize {
        if self.workers == 0 { crate::base::offload::cores() } else { self.workers }
    }
}

impl Background {
    pub fn kept(&self) -> Millis {
        clock::millis(self.keep_hours.get())
    }
}

impl Failures {
    pub fn window(&self) -> Millis {
        clock::millis(self.failure_window_minutes.get())
    }
}

/// The text of a file, in the encoding that its byte order mark names, else UTF-8.
fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_file_lists_every_key_at_its_default() {
        // The keys that would hide OpenTelemetry's variables are shipped as comments.
        let text = &include_str!("../../../config.toml").replace("\n#:", "\n");
        let defaults = toml::Table::try_from(Config::default()).unwrap();
        let parsed: Config = toml::from_str(text).unwrap();
        assert_eq!(toml::Table::try_from(parsed).unwrap(), defaults);

        let keys = |table: &toml::Table| -> std::collections::BTreeSet<String> {
            let keys_of = |(name, section): (&String, &toml::Value)| -> Vec<String> {
                section.as_table().unwrap().keys().map(|key| format!("{name}.{key}")).collect()
            };
            table.iter().flat_map(keys_of).collect()
        };
        assert_eq!(keys(&text.parse().unwrap()), keys(&defaults));
    }
}

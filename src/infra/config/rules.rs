//! What the types alone cannot say about a configuration.

use lettre::{AsyncSmtpTransport, Tokio1Executor};

use super::Config;
use crate::model::host::Host;

/// The key at fault and what is wrong with it.
pub type Fault = (&'static str, String);

const GIB: usize = 1 << 30;

impl Config {
    pub(super) fn check(&self) -> Result<(), Fault> {
        self.check_ranges()?;
        if !["sqlite:", "postgres://", "postgresql://"].iter().any(|scheme| self.store.url.starts_with(scheme)) {
            return Err(("store.url", "must start with sqlite:// or postgres://".into()));
        }
        if let Some(prefix) = self.egress.nat64_prefixes.iter().find(|prefix| prefix.0.prefix_len() != 96) {
            return Err(("egress.nat64_prefixes", format!("{} is not an IPv6 /96", prefix.0)));
        }
        self.mail.check()?;
        self.tracing.check()?;
        self.server.tls()?;
        self.egress.extra_roots().map(drop)
    }

    fn check_ranges(&self) -> Result<(), Fault> {
        let (server, limits) = (&self.server, &self.limits);
        let counts = [
            ("server.workers", server.workers, 0..=1024),
            ("server.max_connections", server.max_connections, 1..=GIB),
            ("limits.request_max_bytes", limits.request_max_bytes, 1..=GIB),
            ("limits.response_max_bytes", limits.response_max_bytes, 1..=GIB),
            ("limits.result_max_bytes", limits.result_max_bytes, 1..=limits.response_max_bytes),
            ("limits.tests_per_minute", limits.tests_per_minute, 1..=GIB),
            ("failures.failures_to_mail", self.failures.failures_to_mail, 1..=GIB),
            ("background.org_backlog", self.background.org_backlog as usize, 1..=GIB),
            ("background.concurrency", self.background.concurrency, 0..=GIB),
            ("background.org_concurrency", self.background.org_concurrency, 1..=GIB),
            ("limits.in_flight", limits.in_flight, 1..=GIB),
            ("limits.org_in_flight", limits.org_in_flight, 1..=GIB),
            ("limits.buffered_bytes", limits.buffered_bytes, 1..=1024 * GIB),
        ];
        if let Some((key, value, range)) = counts.iter().find(|(_, value, range)| !range.contains(value)) {
            return Err((key, format!("must be from {} to {}, not {value}", range.start(), range.end())));
        }
        let periods = [
            ("server.header_timeout_secs", server.header_timeout_secs.get()),
            ("server.body_timeout_secs", server.body_timeout_secs.get()),
            ("server.idle_timeout_secs", server.idle_timeout_secs.get()),
            ("background.lease_grace_secs", self.background.lease_grace_secs.get()),
            ("app.ping_every_secs", self.app.ping_every_secs.get()),
            ("failures.failure_window_minutes", self.failures.failure_window_minutes.get()),
            ("failures.report_every_minutes", self.failures.report_every_minutes.get()),
        ];
        match periods.iter().find(|(_, period)| period.as_millis() == 0) {
            Some((key, _)) => Err((key, "must be at least a millisecond".into())),
            None => Ok(()),
        }
    }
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

impl super::Tracing {
    /// A collector's bare address gets the protocol's usual path.
    pub fn traces_url(&self) -> Option<url::Url> {
        let url = url::Url::parse(&self.otlp_endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        if url.path() == "/" { url.join("v1/traces").ok() } else { Some(url) }
    }

    fn check(&self) -> Result<(), Fault> {
        if !self.otlp_endpoint.is_empty() && self.traces_url().is_none() {
            return Err(("tracing.otlp_endpoint", "must be like http://collector:4318".into()));
        }
        if !(0.0..=1.0).contains(&self.sample_ratio) {
            return Err(("tracing.sample_ratio", format!("must be from 0 to 1, not {}", self.sample_ratio)));
        }
        Ok(())
    }
}

impl super::Mail {
    pub fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, lettre::transport::smtp::Error> {
        Ok(AsyncSmtpTransport::<Tokio1Executor>::from_url(&self.smtp_url)?.build())
    }

    fn check(&self) -> Result<(), Fault> {
        if self.smtp_url.is_empty() {
            return Ok(());
        }
        self.transport().map_err(|_| ("mail.smtp_url", "must be like smtps://user:password@host".into()))?;
        let sender = self.from.parse::<lettre::message::Mailbox>();
        sender.map(drop).map_err(|_| ("mail.from", "must be a mail address when mail.smtp_url is set".into()))
    }
}

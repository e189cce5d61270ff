//! What the types alone cannot say about a configuration.

use super::certificates::{extra_roots, listener_tls};
use super::{Config, Fault, Tracing, mailbox, smtp_transport};

const GIB: usize = 1 << 30;

pub fn check(config: &Config) -> Result<(), Fault> {
    check_ranges(config)?;
    if !["sqlite:", "postgres://", "postgresql://"].iter().any(|scheme| config.store.url.starts_with(scheme)) {
        return Err(("store.url", "must start with sqlite:// or postgres://".into()));
    }
    if let Some(prefix) = config.egress.nat64_prefixes.iter().find(|prefix| prefix.0.prefix_len() != 96) {
        return Err(("egress.nat64_prefixes", format!("{} is not an IPv6 /96", prefix.0)));
    }
    if !config.console.public_url.is_empty() && config.console.origin().is_none() {
        return Err(("console.public_url", "must be an origin such as https://tools.example.com, with no path".into()));
    }
    check_tracing(&config.tracing)?;
    listener_tls(&config.server)?;
    extra_roots(&config.egress)?;
    check_mail(config)
}

fn check_ranges(config: &Config) -> Result<(), Fault> {
    let (server, limits) = (&config.server, &config.limits);
    let counts = [
        ("server.workers", server.workers, 0..=1024),
        ("server.max_connections", server.max_connections, 1..=GIB),
        ("limits.request_max_bytes", limits.request_max_bytes, 1..=GIB),
        ("limits.response_max_bytes", limits.response_max_bytes, 1..=GIB),
        ("limits.result_max_bytes", limits.result_max_bytes, 1..=limits.response_max_bytes),
        ("limits.tests_per_minute", limits.tests_per_minute, 1..=GIB),
        ("limits.warms_per_minute", limits.warms_per_minute as usize, 1..=GIB),
        ("pool.wide_connections", config.pool.wide_connections, 0..=GIB),
        ("pool.org_wide_connections", config.pool.org_wide_connections, 0..=GIB),
        ("failures.failures_to_mail", config.failures.failures_to_mail, 1..=GIB),
        ("background.org_backlog", config.background.org_backlog as usize, 1..=GIB),
        ("background.concurrency", config.background.concurrency, 0..=GIB),
        ("background.org_concurrency", config.background.org_concurrency, 1..=GIB),
        ("limits.in_flight", limits.in_flight, 1..=GIB),
        ("limits.org_in_flight", limits.org_in_flight, 1..=GIB),
        ("limits.buffered_bytes", limits.buffered_bytes, 1..=1024 * GIB),
        ("limits.org_buffered_bytes", limits.org_buffered_bytes, 1..=1024 * GIB),
        ("limits.schema_bytes", limits.schema_bytes, 1..=1024 * GIB),
        ("limits.org_schema_bytes", limits.org_schema_bytes, 1..=1024 * GIB),
        ("limits.grant_cache_bytes", limits.grant_cache_bytes, 0..=1024 * GIB),
        ("limits.org_grant_cache_bytes", limits.org_grant_cache_bytes, 0..=1024 * GIB),
        ("limits.remote_cache_bytes", limits.remote_cache_bytes, 0..=1024 * GIB),
        ("limits.org_remote_cache_bytes", limits.org_remote_cache_bytes, 0..=1024 * GIB),
        ("call_log.rows_per_tool", config.call_log.rows_per_tool, 1..=10_000),
        ("store.max_connections", config.store.max_connections, 3..=10_000),
    ];
    if let Some((key, value, range)) = counts.iter().find(|(_, value, range)| !range.contains(value)) {
        return Err((key, format!("must be from {} to {}, not {value}", range.start(), range.end())));
    }
    let periods = [
        ("server.header_timeout_secs", server.header_timeout_secs.get()),
        ("server.body_timeout_secs", server.body_timeout_secs.get()),
        ("server.idle_timeout_secs", server.idle_timeout_secs.get()),
        ("background.lease_grace_secs", config.background.lease_grace_secs.get()),
        ("app.ping_every_secs", config.app.ping_every_secs.get()),
        ("failures.failure_window_minutes", config.failures.failure_window_minutes.get()),
        ("failures.report_every_minutes", config.failures.report_every_minutes.get()),
    ];
    match periods.iter().find(|(_, period)| period.as_millis() == 0) {
        Some((key, _)) => Err((key, "must be at least a millisecond".into())),
        None => Ok(()),
    }
}

fn check_tracing(tracing: &Tracing) -> Result<(), Fault> {
    if !tracing.otlp_endpoint.is_empty() && tracing.traces_url().is_none() {
        return Err(("tracing.otlp_endpoint", "must be like http://collector:4318".into()));
    }
    if !(0.0..=1.0).contains(&tracing.sample_ratio) {
        return Err(("tracing.sample_ratio", format!("must be from 0 to 1, not {}", tracing.sample_ratio)));
    }
    Ok(())
}

fn check_mail(config: &Config) -> Result<(), Fault> {
    if config.mail.smtp_url.is_empty() {
        return Ok(());
    }
    smtp_transport(config).map_err(|_| ("mail.smtp_url", "must be like smtps://user:password@host".into()))?;
    mailbox(&config.mail.from).map(drop).ok_or(("mail.from", "must be a mail address when mail.smtp_url is set".into()))
}

//! The running process: start, listeners, background chores and drain.

mod activity;
mod chores;
mod connection;
mod doors;
mod error;
mod listener;
mod reload;
mod services;
mod socket;
mod threads;
mod turnstile;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use connection::{Connections, Handler};
pub use error::StartError;
pub use listener::Listener;
pub use reload::ConfigSource;
pub use services::Services;
pub use threads::runtime;
use threads::{PLAIN_STACK_BYTES, spawn_thread};
use workers::Workers;

use crate::dispatch::gates::Denial;
use crate::infra::config::{Config, Secrets};
use crate::infra::egress::{self, Dns, Egress, Policy, ProxyError, Rule};
use crate::infra::limits::Limit;
use crate::infra::store;
use crate::infra::telemetry::metrics::{METRICS, Metrics};
use crate::infra::telemetry::traces;
use crate::model::tool::MAX_TIMEOUT_MS;

/// The longest call, and time to record and deliver its result.
const DRAIN_DEADLINE: Duration = Duration::from_millis(MAX_TIMEOUT_MS as u64 + 5000);
const OPS_CONNECTIONS: usize = 64;

pub struct Server {
    pub services: Services,
    api: Listener,
    ops: Listener,
    source: ConfigSource,
    _lock: Option<std::fs::File>,
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Server {
    /// Does all that can fail. `config` is what `source` gave.
    pub async fn prepare(mut config: Config, secrets: Secrets, source: ConfigSource) -> Result<Self, StartError> {
        let hangup = signal(SignalKind::hangup())?;
        // Half is left for connections to endpoints.
        let open_files = usize::try_from(rlimit::increase_nofile_limit(u64::MAX)? / 2).unwrap_or(usize::MAX);
        let mut api =
            Listener::bind("server.listen", config.server.listen, config.server.max_connections.min(open_files))?;
        // Idle connections take at most half of that. Jobs and tests have a pool each, like the workers.
        config.pool.max_idle = config.pool.max_idle.min(open_files / 2 / (config.server.worker_count() + 2));
        let ops = Listener::bind("server.ops_listen", config.server.ops_listen, OPS_CONNECTIONS)?;
        (config.server.listen, config.server.ops_listen) = (api.address, ops.address);

        let tls;
        (tls, api.tls) = source.certificates(&config)?;
        let egress = Egress::new(
            Policy::new(config.egress.clone(), egress::own_services(&config, false).await?),
            tls,
            Dns::new(&config.dns).map_err(StartError)?,
        );
        if let Some(proxy) = egress.policy().proxy()
            && !proxy.resolve().await
        {
            tracing::warn!("the host of egress.proxy does not resolve; calls fail until it does");
        }
        let _lock = store::lock(&config.store.url)?;
        let store = store::open(&config.store, spawn_thread("store", PLAIN_STACK_BYTES)?).await?;
        let admin_key = secrets.admin_key.as_ref().map(ExposeSecret::expose_secret);
        let services = Services::new(config, store, secrets.keyring, admin_key, egress).await?;
        Metrics::declare(&METRICS.egress_blocked, Rule::ALL.iter().map(|rule| rule.name()));
        Metrics::declare(&METRICS.egress_reported, [Rule::OrgDenyHosts, Rule::OrgAllowHosts].map(Rule::name));
        Metrics::declare(&METRICS.proxy_failures, ProxyError::REASONS);
        Metrics::declare(&METRICS.calls_denied, Denial::ALL.iter().map(|denial| denial.name()));
        Metrics::declare(&METRICS.rate_limited, Limit::ALL.iter().map(|limit| limit.name()));
        Metrics::declare(&METRICS.log_rows_dropped, ["sampled", "store"]);
        Metrics::declare(&METRICS.jobs_ended, ["done", "dead"]);
        Metrics::declare(&METRICS.config_reloads, ["ok", "failed"]);
        Metrics::declare(&METRICS.grant_refreshes, ["ok", "denied", "failed"]);
        Metrics::declare(&METRICS.mails, ["sent", "failed"]);
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(Self { services, api, ops, source, _lock, hangup, terminate, interrupt })
    }

    pub async fn run(self) -> Result<(), StartError> {
        let Self { services, mut api, ops, source, _lock, mut hangup, mut terminate, mut interrupt } = self;
        let control = {
            let thread = spawn_thread("control", PLAIN_STACK_BYTES)?;
            let _on_it = thread.enter();
            chores::spawn(&services);
            services.control()
        };
        let mut workers = Workers::start(&services, &control)?;
        if services.keyring.current.is_none() {
            tracing::warn!("TOOL_SECRET_KEY is not set: webhook tools cannot be saved or called");
        }
        tracing::info!(api = %api.address, ops = %ops.address, version = crate::VERSION, "listening");
        tokio::spawn(
            Connections::new(services.ops(), &services.config.server, CancellationToken::new()).accept_from(ops),
        );
        spawn_thread("catalog", PLAIN_STACK_BYTES)?.spawn(Arc::clone(&services.catalog).sync_forever());
        let for_jobs = services.clone();
        let scheduling = async move { for_jobs.job_scheduler().run_forever(for_jobs.draining.clone()).await };
        spawn_thread("jobs", PLAIN_STACK_BYTES)?.spawn(scheduling);
        let mut delay_over = std::pin::pin!(async {
            terminate.recv().await;
            let _ = services.stopping.set(());
            tokio::time::sleep(services.config.server.drain_delay_secs.get()).await;
        });
        loop {
            tokio::select! {
                accepted = api.accept() => workers.assign(accepted),
                _ = hangup.recv() => source.reload(&services.egress, &mut api).await,
                () = &mut delay_over => break,
                _ = interrupt.recv() => break,
            }
        }

        let _ = services.stopping.set(());
        let connections_open = api.close();
        services.draining.cancel();
        tracing::info!(calls = services.capacity.in_flight.used(), "draining");
        let drained = async {
            while connections_open() || services.capacity.in_flight.used() + services.capacity.jobs_running.used() > 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(DRAIN_DEADLINE, drained) => {}
            // A person who presses Ctrl-C again means it.
            _ = interrupt.recv() => {}
        }
        let _ = tokio::time::timeout(Duration::from_secs(5), chores::finish(&services)).await;
        traces::flush();
        tracing::info!(abandoned_calls = services.capacity.in_flight.used(), "stopped");
        Ok(())
    }
}

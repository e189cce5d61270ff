//! The running process: start, listeners, background chores and drain.

mod activity;
mod chores;
mod connection;
mod doors;
mod listener;
mod reload;
mod socket;
mod turnstile;
mod unread;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use connection::{Connections, Handler};
pub use listener::Listener;
pub use reload::Source;
use workers::Workers;
pub use workers::runtime;

use crate::api::http::{Control, Ops};
use crate::infra::config::{Config, Secrets};
use crate::infra::egress::{self, Dns, Egress, Policy, Rule};
use crate::infra::store::Store;
use crate::infra::telemetry::metrics::{METRICS, Metrics};
use crate::model::account::KeyRecord;
use crate::model::tool::MAX_TIMEOUT_MS;
use crate::service::gateway::{Gateway, Worker};

/// The longest call, and time to record and deliver its result.
const DRAIN_DEADLINE: Duration = Duration::from_millis(MAX_TIMEOUT_MS as u64 + 5000);
const OPS_CONNECTIONS: usize = 64;

/// One line that says why the service cannot run.
#[derive(Debug)]
pub struct StartError(pub String);

impl<E: std::error::Error> From<E> for StartError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub struct Server {
    pub gateway: Arc<Gateway>,
    api: Listener,
    ops: Listener,
    source: Source,
    _lock: Option<std::fs::File>,
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Server {
    /// Does all that can fail. `config` is what `source` gave.
    pub async fn prepare(mut config: Config, secrets: Secrets, source: Source) -> Result<Self, StartError> {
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
        let _lock = Store::lock(&config.store.url)?;
        let store = Store::open(&config.store.url).await?;
        let admin_key = secrets
            .admin_key
            .map(|key| KeyRecord { id: "TOOLGATE_ADMIN_KEY".into(), ..KeyRecord::admin(key.expose_secret()) });
        let gateway = Gateway::new(config, store, secrets.keyring, admin_key, egress).await?;
        Metrics::declare(&METRICS.egress_blocked, Rule::ALL.iter().map(|rule| rule.name()));
        Metrics::declare(
            &METRICS.rate_limited,
            ["in_flight", "org_in_flight", "org_sockets", "org_backlog", "buffered_bytes"],
        );
        Metrics::declare(&METRICS.rate_limited, ["tests_per_minute", "api_requests_per_minute", "calls_per_second"]);
        Metrics::declare(&METRICS.log_rows_dropped, ["sampled", "store"]);
        Metrics::declare(&METRICS.jobs_ended, ["done", "dead"]);
        Metrics::declare(&METRICS.config_reloads, ["ok", "failed"]);
        Metrics::declare(&METRICS.mails, ["sent", "failed"]);
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(Self { gateway, api, ops, source, _lock, hangup, terminate, interrupt })
    }

    pub async fn run(self) -> Result<(), StartError> {
        let Self { gateway, mut api, ops, source, _lock, mut hangup, mut terminate, mut interrupt } = self;
        let draining = &gateway.draining;
        let mut workers = Workers::start(&gateway, &Control::new(Worker::start(Arc::clone(&gateway))), draining)?;
        if gateway.keyring.current.is_none() {
            tracing::warn!("TOOL_SECRET_KEY is not set: webhook tools cannot be saved or called");
        }
        tracing::info!(api = %api.address, ops = %ops.address, version = crate::VERSION, "listening");
        tokio::spawn(serve_ops(ops, Arc::clone(&gateway)));
        chores::spawn(&gateway);
        let for_jobs = Arc::clone(&gateway);
        workers::spawn_thread("jobs".into(), async move {
            crate::service::jobs::deliver_forever(Worker::start(for_jobs)).await
        })?;
        let mut delay_over = std::pin::pin!(async {
            terminate.recv().await;
            let _ = gateway.stopping.set(());
            tokio::time::sleep(gateway.config.server.drain_delay_secs.get()).await;
        });
        loop {
            tokio::select! {
                accepted = api.accept() => workers.assign(accepted),
                _ = hangup.recv() => source.reload(&gateway, &mut api),
                () = &mut delay_over => break,
                _ = interrupt.recv() => break,
            }
        }

        let _ = gateway.stopping.set(());
        let connections_open = api.close();
        draining.cancel();
        tracing::info!(calls = gateway.in_flight.used(), "draining");
        let drained = async {
            while connections_open() || gateway.in_flight.used() + gateway.jobs_running.used() > 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(DRAIN_DEADLINE, drained) => {}
            // A person who presses Ctrl-C again means it.
            _ = interrupt.recv() => {}
        }
        let _ = tokio::time::timeout(Duration::from_secs(5), chores::finish(&gateway)).await;
        crate::infra::telemetry::traces::flush();
        tracing::info!(abandoned_calls = gateway.in_flight.used(), "stopped");
        Ok(())
    }
}

async fn serve_ops(listener: Listener, gateway: Arc<Gateway>) {
    let ops = Ops { gateway: Arc::clone(&gateway) };
    let connections = Connections::new(ops, &gateway.config.server, CancellationToken::new());
    loop {
        connections.spawn(listener.accept().await);
    }
}

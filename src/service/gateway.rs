//! The state that every door and worker shares.

use std::sync::Arc;

use governor::Quota;
use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;

use crate::base::budget::Budget;
use crate::dispatch::app::{Relay, Sockets};
use crate::infra::config::Config;
use crate::infra::egress::{Client, Egress};
use crate::infra::limits::Rate;
use crate::infra::store::{self, Store};
use crate::model::account::KeyRecord;
use crate::model::seal::Keyring;
use crate::service::calls::Replay;
use crate::service::catalog::Catalog;
use crate::service::history::History;

pub struct Gateway {
    pub config: Config,
    pub store: Store,
    pub catalog: Catalog,
    pub keyring: Arc<Keyring>,
    pub egress: Arc<Egress>,
    /// From the environment, so never stored.
    pub admin_key: Option<Arc<KeyRecord>>,
    pub in_flight: Arc<Budget>,
    pub memory: Arc<Budget>,
    /// By key and organisation.
    pub api_rate: Rate<(String, String)>,
    pub call_rate: Rate<String>,
    pub history: History,
    pub replay: Replay,
    pub jobs_running: Arc<Budget>,
    /// Wakes this replica's leasing.
    pub jobs_changed: Notify,
    pub sockets: Sockets,
    /// `None` where there can be no other replica, or nothing can be sealed for one.
    pub relay: Option<Relay>,
    /// Seals app tokens: `keyring`, or without one a key that lasts as long as the process.
    pub token_keyring: Arc<Keyring>,
    /// Set once the process is told to stop, so that callers move to another replica.
    pub stopping: SetOnce<()>,
    /// Cancelled when the port then closes.
    pub draining: CancellationToken,
}

/// The gateway as one thread uses it: workers own connections, not state.
pub struct Worker {
    pub gateway: Arc<Gateway>,
    pub client: Client,
}

impl Gateway {
    pub async fn new(
        config: Config,
        store: Store,
        keyring: Keyring,
        admin_key: Option<KeyRecord>,
        egress: Egress,
    ) -> store::Result<Arc<Self>> {
        let keyring = Arc::new(keyring);
        Ok(Arc::new(Self {
            catalog: Catalog::load(store.clone(), Arc::clone(&keyring), config.clone()).await?,
            in_flight: Budget::new(config.limits.in_flight),
            memory: Budget::new(config.limits.buffered_bytes),
            api_rate: Rate::new("api_requests_per_minute", config.limits.api_requests_per_minute, Quota::per_minute),
            call_rate: Rate::new("calls_per_second", config.limits.calls_per_second, Quota::per_second),
            history: History::new(config.call_log.enabled),
            replay: Replay::new(config.limits.replay_max_bytes),
            jobs_running: Budget::new(config.background.concurrency),
            jobs_changed: Notify::new(),
            sockets: Sockets::default(),
            relay: (store.is_shared() && keyring.current.is_some()).then(Relay::new),
            token_keyring: if keyring.current.is_some() {
                Arc::clone(&keyring)
            } else {
                Arc::new(Keyring::ephemeral())
            },
            stopping: SetOnce::new(),
            draining: CancellationToken::new(),
            admin_key: admin_key.map(Arc::new),
            egress: Arc::new(egress),
            config,
            store,
            keyring,
        }))
    }
}

impl Worker {
    /// Call it on the runtime that will use the worker.
    pub fn start(gateway: Arc<Gateway>) -> Arc<Self> {
        let client = Client::new(Arc::clone(&gateway.egress), gateway.config.pool.clone());
        let worker = Arc::new(Self { gateway, client });
        let sweeping = Arc::clone(&worker);
        tokio::spawn(async move { sweeping.client.sweep_forever().await });
        worker
    }
}

//! Builds the services and hands each door what it needs. Nothing below `server` knows this whole.

use std::sync::Arc;

use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::doors::Doors;
use crate::api::body::BodyReader;
use crate::api::grpc::{GrpcDoor, GrpcService};
use crate::api::http::{Control, ControlState, HttpDoor};
use crate::api::mcp::{self, McpDoor};
use crate::api::ops::Ops;
use crate::base::budget::Budget;
use crate::dispatch::app::Apps;
use crate::dispatch::app::relay::{Inbox, Relay};
use crate::dispatch::attempt::Dispatcher;
use crate::infra::config::Config;
use crate::infra::egress::{Client, Egress};
use crate::infra::store::{self, Store};
use crate::model::seal::Keyring;
use crate::service::access::Access;
use crate::service::admission::Limiter;
use crate::service::app_sessions::AppSessions;
use crate::service::calls::confirm::Confirmations;
use crate::service::calls::dedup::Dedup;
use crate::service::calls::durable::DurableCalls;
use crate::service::calls::jobs::{JobRunner, JobScheduler};
use crate::service::calls::lookup::CallLookup;
use crate::service::calls::pipeline::Calls;
use crate::service::catalog::Catalog;
use crate::service::control::agents::Agents;
use crate::service::control::limits::PlatformLimits;
use crate::service::control::test_calls::TestCalls;
use crate::service::control::tools::Tools;
use crate::service::history::History;
use crate::service::history::call_log::CallLog;
use crate::service::history::failures::FailureLog;

/// What all threads share. Every field is a handle, so a clone is the same gateway.
#[derive(Clone)]
pub struct Services {
    pub config: Arc<Config>,
    pub keyring: Arc<Keyring>,
    pub catalog: Arc<Catalog>,
    pub access: Arc<Access>,
    pub(super) store: Store,
    pub(super) egress: Arc<Egress>,
    pub(super) limiter: Arc<Limiter>,
    pub(super) dedup: Arc<Dedup>,
    pub(super) history: Arc<History>,
    pub(super) apps: Arc<Apps>,
    pub(super) jobs_running: Arc<Budget>,
    /// Set once the process is told to stop, so that callers move to another replica.
    pub(super) stopping: Arc<SetOnce<()>>,
    /// Cancelled when the port then closes.
    pub(super) draining: CancellationToken,
    durable: Arc<DurableCalls>,
}

impl Services {
    pub(super) async fn new(
        config: Config,
        store: Store,
        keyring: Keyring,
        admin_key: Option<&str>,
        egress: Egress,
    ) -> store::Result<Self> {
        let (keyring, draining) = (Arc::new(keyring), CancellationToken::new());
        let catalog = Arc::new(Catalog::load(store.clone(), keyring.clone(), &config).await?);
        Ok(Self {
            access: Arc::new(Access::new(catalog.clone(), admin_key, config.limits.api_requests_per_minute)),
            limiter: Arc::new(Limiter::new(&config.limits)),
            dedup: Arc::new(Dedup::new(config.limits.replay_max_bytes)),
            durable: Arc::new(DurableCalls::new(store.clone(), keyring.clone(), config.background.clone())),
            history: Arc::new(History {
                calls: Arc::new(CallLog::new(store.clone(), config.call_log.enabled)),
                failures: Arc::new(FailureLog::new(catalog.clone(), config.failures.clone(), config.mail.clone())),
            }),
            apps: Arc::new(Apps {
                sockets: Arc::default(),
                relay: Relay::new(&store, &keyring),
                settings: config.app.clone(),
                max_frame_bytes: config.limits.response_max_bytes,
                draining: draining.clone(),
            }),
            jobs_running: Budget::new(config.background.concurrency),
            stopping: Arc::default(),
            egress: Arc::new(egress),
            config: Arc::new(config),
            store,
            keyring,
            catalog,
            draining,
        })
    }

    /// Call it on the worker that will serve them.
    pub(super) async fn doors(&self, control: Control) -> Doors {
        let Self { access, limiter, dedup, durable, store, stopping, .. } = self.clone();
        let (bodies, memory) = (self.bodies(), limiter.memory.clone());
        let calls = Arc::new(Calls {
            limiter,
            dedup,
            confirmations: Confirmations(store),
            durable,
            dispatcher: self.dispatcher(),
        });
        let mcp = Arc::new(McpDoor { access: access.clone(), bodies: bodies.clone(), calls: calls.clone() });
        let http = HttpDoor::new(calls.clone(), control, axum::routing::post(mcp::serve).with_state(mcp));
        let grpc = GrpcDoor::new(GrpcService { access, bodies, calls, lookup: self.lookup() }, stopping.clone()).await;
        Doors { http, grpc, memory, stopping }
    }

    /// Call it on the store's thread.
    pub(super) fn control(&self) -> Control {
        let Self { config, access, catalog, keyring, store, egress, limiter, history, apps, .. } = self.clone();
        let (max_tools, failure_window) = (config.limits.agent_tools, config.failures.window());
        Control::new(ControlState {
            access,
            bodies: self.bodies(),
            agents: Arc::new(Agents { catalog: catalog.clone(), max_tools, failure_window }),
            app_sessions: Arc::new(AppSessions::new(catalog.clone(), apps, keyring)),
            call_log: history.calls.clone(),
            catalog,
            limits: Arc::new(PlatformLimits::of(&config)),
            lookup: self.lookup(),
            test_calls: Arc::new(TestCalls { store, egress, limiter, dispatcher: self.dispatcher() }),
            tools: Arc::new(self.tools()),
        })
    }

    pub fn tools(&self) -> Tools {
        let Self { config, catalog, keyring, egress, .. } = self.clone();
        Tools { catalog, keyring, egress, limits: config.limits.clone(), failure_window: config.failures.window() }
    }

    pub(super) fn ops(&self) -> Ops {
        let Self { stopping, limiter, dedup, apps, catalog, .. } = self.clone();
        Ops { stopping, limiter, dedup, sockets: apps.sockets.clone(), catalog }
    }

    /// Call it on the thread that will run the jobs.
    pub(super) fn job_scheduler(&self) -> JobScheduler {
        let Self { catalog, limiter, durable, jobs_running, draining, .. } = self.clone();
        let runner = Arc::new(JobRunner { catalog, limiter, durable, dispatcher: self.dispatcher() });
        JobScheduler { runner, running: jobs_running, draining }
    }

    /// `None` where there is no relay.
    pub(super) fn relay_inbox(&self) -> Option<Inbox> {
        let catalog = self.catalog.clone();
        Some(Inbox {
            relay: self.apps.relay.clone()?,
            sockets: self.apps.sockets.clone(),
            find_org: Box::new(move |id| catalog.org(id).map(|org| org.serial)),
            in_flight: self.limiter.in_flight.clone(),
            result_max_bytes: self.config.limits.result_max_bytes,
            serving: Default::default(),
        })
    }

    /// Each has a new pool, whose connections run on the calling thread.
    fn dispatcher(&self) -> Dispatcher {
        Dispatcher {
            client: Client::start(self.egress.clone(), self.config.pool.clone()),
            apps: self.apps.clone(),
            recorder: self.history.clone(),
            breaker: self.config.breaker.clone(),
            limits: self.config.limits.clone(),
        }
    }

    fn lookup(&self) -> Arc<CallLookup> {
        Arc::new(CallLookup { dedup: self.dedup.clone(), durable: self.durable.clone() })
    }

    fn bodies(&self) -> BodyReader {
        let (max_bytes, timeout) = (self.config.limits.request_max_bytes, self.config.server.body_timeout_secs);
        BodyReader { max_bytes, timeout, memory: self.limiter.memory.clone() }
    }
}

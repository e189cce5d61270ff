//! Builds the services and hands each door what it needs. Nothing below `server` knows this whole.

use std::sync::Arc;

use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::doors::Doors;
use crate::api::body::BodyReader;
use crate::api::grpc::{GrpcDoor, GrpcService};
use crate::api::http::{Control, ControlState, HttpDoor};
use crate::api::mcp::{self, Cancels, McpDoor};
use crate::api::ops::Ops;
use crate::api::origin::PublicOrigin;
use crate::dispatch::app::Apps;
use crate::dispatch::app::relay::{Inbox, Relay};
use crate::dispatch::attempt::Dispatcher;
use crate::dispatch::gates::rate_limits::RateGate;
use crate::infra::config::Config;
use crate::infra::egress::{Client, Egress, Pools};
use crate::infra::store::{self, Store};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Capacity;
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
use crate::service::control::consent::Consents;
use crate::service::control::grants::Grants;
use crate::service::control::integrations::Integrations;
use crate::service::control::library::Libraries;
use crate::service::control::limits::PlatformLimits;
use crate::service::control::preview::Previews;
use crate::service::control::test_calls::TestCalls;
use crate::service::control::tools::Tools;
use crate::service::history::History;
use crate::service::history::call_log::CallLog;
use crate::service::history::failures::FailureLog;
use crate::service::history::stats::Stats;
use crate::service::remote_tools::RemoteTools;
use crate::service::sessions::Sessions;
use crate::service::warming::{Pace, Warmer};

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
    pub(super) warming_pace: Arc<Pace>,
    pub(super) dedup: Arc<Dedup>,
    pub(super) history: Arc<History>,
    pub(super) apps: Arc<Apps>,
    pub(super) capacity: Capacity,
    /// Set once the process is told to stop, so that callers move to another replica.
    pub(super) stopping: Arc<SetOnce<()>>,
    /// Cancelled when the port then closes.
    pub(super) draining: CancellationToken,
    durable: Arc<DurableCalls>,
    mcp_cancels: Arc<Cancels>,
}

impl Services {
    pub(super) async fn new(
        config: Config,
        store: Store,
        keyring: Keyring,
        admin_key: Option<&str>,
        egress: Egress,
    ) -> store::Result<Self> {
        let (config, keyring, draining) = (Arc::new(config), Arc::new(keyring), CancellationToken::new());
        let capacity = Capacity::new(&config);
        let catalog = Catalog::load(&store, keyring.clone(), capacity.clone(), config.limits.result_max_bytes).await?;
        let catalog = Arc::new(catalog);
        Ok(Self {
            access: Arc::new(Access::new(catalog.clone(), admin_key, config.limits.api_requests_per_minute)),
            limiter: Arc::new(Limiter::new(&config)),
            warming_pace: Arc::new(Pace::new(config.limits.warms_per_minute)),
            dedup: Arc::new(Dedup::new(config.limits.replay_max_bytes)),
            durable: Arc::new(DurableCalls::new(store.clone(), keyring.clone(), config.background.clone())),
            history: Arc::new(History {
                calls: Arc::new(CallLog::new(store.clone(), &config.call_log)),
                failures: Arc::new(FailureLog::new(catalog.clone(), &config)),
                stats: Arc::new(Stats::new(catalog.clone(), store.clone(), &config.stats)),
            }),
            apps: Arc::new(Apps {
                sockets: Arc::default(),
                relay: Relay::new(&store, &keyring),
                settings: config.app.clone(),
                max_frame_bytes: config.limits.response_max_bytes,
                draining: draining.clone(),
            }),
            capacity,
            stopping: Arc::default(),
            mcp_cancels: Arc::default(),
            egress: Arc::new(egress),
            config,
            store,
            keyring,
            catalog,
            draining,
        })
    }

    /// Call it on the worker that will serve them.
    pub(super) async fn doors(&self, control: Control, pools: Pools) -> Doors {
        let Self { access, limiter, dedup, durable, store, stopping, .. } = self.clone();
        let bodies = self.bodies();
        let calls = Arc::new(Calls {
            limiter,
            compiler: self.catalog.compiler.clone(),
            dedup,
            confirmations: Confirmations(store),
            durable,
            dispatcher: self.dispatcher(pools),
        });
        let warmer = Arc::new(Warmer {
            compiler: self.catalog.compiler.clone(),
            client: calls.dispatcher.client.clone(),
            pace: self.warming_pace.clone(),
        });
        let mcp = McpDoor {
            access: access.clone(),
            bodies: bodies.clone(),
            calls: calls.clone(),
            cancels: self.mcp_cancels.clone(),
            allowed_origins: self.config.server.allowed_origins.clone(),
            answered: METRICS.requests(mcp::ROUTE, http::StatusCode::OK),
        };
        let http = HttpDoor::new(calls.clone(), warmer.clone(), control);
        let grpc = GrpcService { access, bodies, calls, warmer, lookup: self.lookup() };
        Doors { http, grpc: GrpcDoor::new(grpc, stopping.clone()).await, mcp, stopping }
    }

    /// Call it on the control thread's runtime.
    pub(super) fn control(&self) -> Control {
        let Self { config, access, catalog, keyring, store, egress, limiter, history, apps, .. } = self.clone();
        let (max_agents, max_tools) = (config.limits.org_agents, config.limits.agent_tools);
        let (failure_window, compiler) = (config.failures.window(), catalog.compiler.clone());
        let (dispatcher, max_per_org) = (self.dispatcher(Pools::apart(&config.pool)), config.limits.org_grants);
        let grants =
            Arc::new(Grants { catalog: catalog.clone(), store: store.clone(), keyring: keyring.clone(), max_per_org });
        let integrations = Integrations {
            catalog: catalog.clone(),
            keyring: keyring.clone(),
            egress: egress.clone(),
            max_per_org: config.limits.org_integrations,
        };
        let libraries = Arc::new(Libraries {
            catalog: catalog.clone(),
            keyring: keyring.clone(),
            egress: egress.clone(),
            limits: config.limits.clone(),
        });
        let remote_tools = RemoteTools {
            catalog: catalog.clone(),
            libraries: libraries.clone(),
            limiter: limiter.clone(),
            client: dispatcher.client.clone(),
            failure_window,
        };
        let tools = Arc::new(self.tools());
        let state = ControlState {
            access,
            bodies: self.bodies(),
            agents: Arc::new(Agents { catalog: catalog.clone(), max_agents, max_tools, failure_window }),
            app_sessions: Arc::new(AppSessions::new(catalog.clone(), limiter.clone(), apps, keyring)),
            call_log: history.calls.clone(),
            catalog,
            consents: Arc::new(Consents {
                grants: grants.clone(),
                limiter: limiter.clone(),
                client: dispatcher.client.clone(),
            }),
            grants: grants.clone(),
            imports: Arc::default(),
            integrations: Arc::new(integrations),
            libraries,
            limits: Arc::new(PlatformLimits::of(&config)),
            lookup: self.lookup(),
            origin: PublicOrigin::new(&config),
            previews: Arc::new(Previews {
                compiler: compiler.clone(),
                egress: egress.clone(),
                grants,
                rate_gate: dispatcher.rate_gate.clone(),
            }),
            remote_tools: Arc::new(remote_tools),
            sessions: Arc::new(self.sessions()),
            stats: history.stats.clone(),
            store: store.clone(),
            test_calls: Arc::new(TestCalls { store, compiler, egress, limiter, dispatcher, tools: tools.clone() }),
            tools,
        };
        Control::new(state, self.capacity.platform())
    }

    pub fn tools(&self) -> Tools {
        let Self { config, catalog, store, keyring, egress, .. } = self.clone();
        Tools {
            catalog,
            store,
            keyring,
            egress,
            limits: config.limits.clone(),
            failure_window: config.failures.window(),
        }
    }

    pub fn sessions(&self) -> Sessions {
        let Self { config, access, catalog, store, .. } = self.clone();
        Sessions { access, catalog, store: store.in_own_lane(), is_console_on: config.console.enabled }
    }

    pub(super) fn ops(&self) -> Ops {
        let Self { stopping, capacity, dedup, apps, catalog, .. } = self.clone();
        Ops { stopping, capacity, dedup, sockets: apps.sockets.clone(), catalog }
    }

    /// Call it on the thread that will run the jobs.
    pub(super) fn job_scheduler(&self) -> Arc<JobScheduler> {
        let Self { catalog, limiter, durable, .. } = self.clone();
        let dispatcher = self.dispatcher(Pools::apart(&self.config.pool));
        JobScheduler::new(JobRunner { catalog, limiter, durable, dispatcher })
    }

    /// `None` where there is no relay.
    pub(super) fn relay_inbox(&self) -> Option<Inbox> {
        let catalog = self.catalog.clone();
        Some(Inbox {
            relay: self.apps.relay.clone()?,
            sockets: self.apps.sockets.clone(),
            find_org: Box::new(move |id| catalog.org(id).map(|org| org.tenant.clone())),
            result_max_bytes: self.config.limits.result_max_bytes,
            serving: Default::default(),
        })
    }

    /// The connections that it opens run on the calling thread.
    fn dispatcher(&self, pools: Pools) -> Dispatcher {
        Dispatcher {
            client: Client::start(self.egress.clone(), pools),
            apps: self.apps.clone(),
            recorder: self.history.clone(),
            rate_gate: RateGate { store: self.store.clone(), max_rows: self.config.limits.org_counted_calls },
            breaker: self.config.breaker.clone(),
            limits: self.config.limits.clone(),
        }
    }

    fn lookup(&self) -> Arc<CallLookup> {
        Arc::new(CallLookup { limiter: self.limiter.clone(), dedup: self.dedup.clone(), durable: self.durable.clone() })
    }

    fn bodies(&self) -> BodyReader {
        BodyReader { max_bytes: self.config.limits.request_max_bytes, timeout: self.config.server.body_timeout_secs }
    }
}

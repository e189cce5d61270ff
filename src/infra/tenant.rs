//! An organisation as the gateway's shared resources see it. Whatever is done for it is charged here.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::config::Config;
use super::egress::HostVerdict;
use crate::base::budget::Budget;
use crate::base::cache::Cache;
use crate::base::clock::Millis;
use crate::base::fair::LaneId;
use crate::base::offload::Lane;
use crate::model::account::HostLists;
use crate::model::host::Host;

/// One incarnation of an organisation. If its id is deleted and given out again, that is another tenant.
pub struct Tenant {
    pub id: String,
    /// With the id, names this incarnation in the store and to other replicas.
    pub created_at: Millis,
    /// Names this incarnation in this process, and is its lane at the store.
    pub serial: LaneId,
    /// For work that is linear in its input, such as parsing.
    pub lane: Lane,
    /// For compiling and checking schemas. That can take far longer, and must not hold up the rest.
    pub schema_lane: Lane,
    pub memory: Arc<Budget>,
    pub schema_memory: Arc<Budget>,
    pub grant_memory: Arc<Budget>,
    /// With MCP servers. They are apart from the next, so that no amount of browsing ends one.
    pub sessions: Cache,
    /// Those that are being read in parts, and `robots.txt` rules.
    pub pages: Cache,
    pub in_flight: Arc<Budget>,
    pub jobs_running: Arc<Budget>,
    pub app_sockets: Arc<Budget>,
    /// HTTP/2 connections with wide windows.
    pub wide_connections: Arc<Budget>,
    /// The catalog keeps them as they are stored.
    pub host_lists: ArcSwapOption<HostLists>,
}

/// What all tenants share.
#[derive(Clone)]
pub struct Capacity {
    pub memory: Arc<Budget>,
    pub schema_memory: Arc<Budget>,
    pub grant_memory: Arc<Budget>,
    pub remote_cache_memory: Arc<Budget>,
    pub in_flight: Arc<Budget>,
    pub jobs_running: Arc<Budget>,
    wide_connections: Arc<Budget>,
    config: Arc<Config>,
}

impl Tenant {
    pub fn host_rule(&self, host: &Host) -> Option<HostVerdict> {
        HostVerdict::of(self.host_lists.load().as_ref()?, host)
    }
}

impl Capacity {
    pub fn new(config: &Arc<Config>) -> Self {
        Self {
            memory: Budget::new(config.limits.buffered_bytes),
            schema_memory: Budget::new(config.limits.schema_bytes),
            grant_memory: Budget::new(config.limits.grant_cache_bytes),
            remote_cache_memory: Budget::new(config.limits.remote_cache_bytes),
            in_flight: Budget::new(config.limits.in_flight),
            jobs_running: Budget::new(config.background.concurrency),
            wide_connections: Budget::new(config.pool.wide_connections),
            config: Arc::clone(config),
        }
    }

    /// For admins' requests. Its memory is apart from the tenants', so that none of them can lock an admin out.
    pub fn platform(&self) -> Arc<Tenant> {
        Arc::new(Tenant { memory: Budget::new(self.config.limits.org_buffered_bytes), ..self.tenant("", 0) })
    }

    pub fn tenant(&self, id: &str, created_at: Millis) -> Tenant {
        let Config { limits, background, app, pool, .. } = &*self.config;
        Tenant {
            id: id.to_owned(),
            created_at,
            serial: LaneId::unique(),
            lane: Lane::default(),
            schema_lane: Lane::default(),
            memory: self.memory.part(limits.org_buffered_bytes),
            schema_memory: self.schema_memory.part(limits.org_schema_bytes),
            grant_memory: self.grant_memory.part(limits.org_grant_cache_bytes),
            sessions: Cache::new(self.remote_cache_memory.part(limits.org_remote_cache_bytes / 2)),
            pages: Cache::new(self.remote_cache_memory.part(limits.org_remote_cache_bytes / 2)),
            in_flight: self.in_flight.part(limits.org_in_flight),
            jobs_running: self.jobs_running.part(background.org_concurrency),
            app_sockets: Budget::new(app.org_sockets),
            wide_connections: self.wide_connections.part(pool.org_wide_connections),
            host_lists: ArcSwapOption::empty(),
        }
    }
}

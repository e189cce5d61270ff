//! A gateway under a memory cap that the kernel enforces, with a healthy tool to watch.

use std::ops::Deref;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Gate, Gateway, Origin, Reply, Site, Tool, eventually};

/// Up to half goes to thread stacks, which count in full.
const CAP_BYTES: usize = 400 << 20;
pub const BUFFERED_BYTES: i64 = 16 << 20;
/// For a call that should end by something other than its deadline.
pub const PATIENT_MS: u64 = 25_000;

pub struct Capped {
    pub gateway: Gateway,
    pub healthy: Tool,
    _origin: Origin,
}

impl Capped {
    pub async fn site() -> Site {
        // The tests hold the other end of every connection.
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        Site::new()
            .await
            .through(&["prlimit", &format!("--data={CAP_BYTES}"), "--core=0"])
            // The number of threads, and so of stacks, follows the number of cores.
            .through(&["taskset", "--cpu-list", &two_cores()])
            .set("limits.buffered_bytes", BUFFERED_BYTES)
            // An open breaker would spare the gateway the load.
            .set("breaker.failures", 0)
    }

    pub async fn start() -> Capped {
        Capped::on(Capped::site().await).await
    }

    pub async fn on(site: Site) -> Capped {
        let (gateway, origin) = (site.start().await, Origin::start().await);
        let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        let fields = json!({"parameters": parameters, "timeout_ms": PATIENT_MS});
        Capped { healthy: gateway.tool_with(&origin.url(), fields).await, gateway, _origin: origin }
    }

    pub async fn restart(self) -> Capped {
        let gateway = self.gateway.restart().await;
        Capped { healthy: self.healthy.via(&gateway), gateway, _origin: self._origin }
    }

    /// Healthy calls must succeed throughout `load`, and nothing may be held after it.
    pub async fn withstands<T>(&self, load: impl Future<Output = T>) -> T {
        let over = Gate::default();
        let load = async {
            let output = load.await;
            over.open();
            output
        };
        let healthy_calls = async {
            while tokio::time::timeout(Duration::from_millis(50), over.pass()).await.is_err() {
                self.healthy.call().await.outcome("ok");
                self.ops.get("/healthz").await.expect(200);
            }
        };
        let (output, ()) = tokio::join!(load, healthy_calls);
        self.recovers().await;
        output
    }

    /// Withstands `count` calls at once to a new tool.
    pub async fn withstands_calls(&self, count: usize, url: &str, fields: Value) -> Vec<Reply> {
        let tool = self.tool_with(url, fields).await;
        self.withstands(join_all((0..count).map(|_| tool.call()))).await
    }

    pub async fn recovers(&self) {
        for name in ["toolgate_calls_in_flight", "toolgate_buffered_bytes"] {
            eventually(&format!("{name} to be zero"), async || self.gauge(name).await == 0).await;
        }
        self.healthy.call().await.outcome("ok");
    }

    pub async fn gauge(&self, name: &str) -> usize {
        let metrics = self.metrics().await;
        assert!(metrics.0.contains(&format!("# TYPE {name} gauge")), "there is no gauge {name}");
        metrics.sum(name, &[]) as usize
    }
}

impl Deref for Capped {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}

/// At most two of the cores that this process may use.
fn two_cores() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    list.trim().split([',', '-']).take(2).collect::<Vec<_>>().join(",")
}

//! Calls that flow through a balancer while a test goes on. Every one must succeed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Balancer, delivered, shared_tool};
use crate::support::{Gateway, Origin, Tool, eventually};

const CALLERS: usize = 3;
const PAUSE: Duration = Duration::from_millis(30);
const MAX_CALLS: usize = 20_000;

pub struct Load {
    pub balancer: Balancer,
    origin: Origin,
    plan: Arc<Plan>,
    /// Each returns the ids of its jobs.
    callers: JoinSet<Vec<String>>,
}

struct Plan {
    tool: Tool,
    with_jobs: bool,
    started: AtomicUsize,
    stop: CancellationToken,
}

impl Load {
    pub async fn of_calls(replicas: &[Gateway]) -> Load {
        Load::start(replicas, false).await
    }

    pub async fn of_calls_and_jobs(replicas: &[Gateway]) -> Load {
        Load::start(replicas, true).await
    }

    async fn start(replicas: &[Gateway], with_jobs: bool) -> Load {
        let (origin, balancer) = (Origin::start().await, Balancer::default());
        replicas.iter().for_each(|replica| balancer.add(replica));
        let tool = shared_tool(replicas, &origin.url(), json!({"headers": {"X-Sealed": "kept"}})).await;
        let plan = Arc::new(Plan { tool, with_jobs, started: AtomicUsize::new(0), stop: CancellationToken::new() });
        let callers = (0..CALLERS).map(|_| keep_calling(plan.clone(), balancer.clone())).collect();
        let mut load = Load { balancer, origin, plan, callers };
        load.advance().await;
        load
    }

    /// Waits for a few more calls.
    pub async fn advance(&mut self) {
        let goal = self.plan.started.load(Relaxed) + 4 * CALLERS;
        eventually("more calls", async || {
            assert!(self.callers.try_join_next().is_none(), "a call of the load failed");
            self.plan.started.load(Relaxed) >= goal
        })
        .await;
    }

    /// Asserts that each call and job arrived once, signed and with its sealed header.
    pub async fn finish(mut self) {
        self.advance().await;
        self.plan.stop.cancel();
        let api = self.balancer.pick().await;
        for id in self.callers.join_all().await.concat() {
            delivered(&api, &id).await;
        }
        let mut arrivals = HashMap::new();
        for seen in self.origin.requests() {
            assert!(seen.is_signed_with(&self.plan.tool.secret));
            assert_eq!(seen.header("x-sealed"), Some("kept"));
            *arrivals.entry(seen.json()["call_id"].to_string()).or_insert(0) += 1;
        }
        assert_eq!(arrivals.len(), self.plan.started.load(Relaxed));
        assert_eq!(arrivals.iter().find(|(_, count)| **count > 1), None);
    }
}

async fn keep_calling(plan: Arc<Plan>, balancer: Balancer) -> Vec<String> {
    let mut jobs = Vec::new();
    while !plan.stop.is_cancelled() {
        let number = plan.started.fetch_add(1, Relaxed);
        assert!(number < MAX_CALLS, "the test outlasted its load");
        let tool = plan.tool.via(&balancer.pick().await);
        if plan.with_jobs && number.is_multiple_of(5) {
            let id = format!("load-{number}");
            tool.call_with(json!({"call_id": id, "background": true})).await.expect(202);
            jobs.push(id);
        } else {
            tool.call().await.outcome("ok");
        }
        tokio::time::sleep(PAUSE).await;
    }
    jobs
}

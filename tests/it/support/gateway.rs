//! A running `toolgate serve`.

use std::net::SocketAddr;
use std::ops::Deref;

use serde_json::Value;

use super::metrics::Metrics;
use super::process::Process;
use super::{ADMIN_KEY, Api, Exit, Site, eventually};

/// Dereferences to its API under the admin key.
pub struct Gateway {
    // First, so that the process is gone before its folder and database are.
    pub process: Process,
    pub site: Site,
    pub ops: Api,
    api: Api,
}

impl Gateway {
    /// A gateway on a new [`Site`].
    pub async fn start() -> Gateway {
        Site::new().await.start().await
    }

    pub(super) async fn when_listening(mut process: Process, site: Site) -> Gateway {
        eventually("the gateway to listen", async || {
            assert!(!process.has_ended(), "the gateway exited while starting");
            listening(&process).is_some()
        })
        .await;
        let line = listening(&process).unwrap();
        let addr = |name: &str| -> SocketAddr { line[name].as_str().unwrap().parse().unwrap() };
        Gateway { process, site, ops: Api::new(addr("ops")), api: Api::new(addr("api")).with_key(Some(ADMIN_KEY)) }
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics(self.ops.get("/metrics").await.expect(200).text)
    }

    /// The audit lines so far that have this action, once there are `count` of them.
    pub async fn audited(&self, action: &str, count: usize) -> Vec<Value> {
        let lines = || {
            let log = self.process.stderr();
            let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Vec::from_iter(lines.filter(|line| line["target"] == "audit" && line["action"] == action))
        };
        eventually(&format!("{count} lines of {action}"), async || lines().len() >= count).await;
        lines()
    }

    /// Lets a one-worker gateway notice what has already happened to its sockets, such as an
    /// origin's close: a request through the worker turns its event loop, however busy the machine.
    pub async fn settle(&self) {
        for _ in 0..2 {
            self.get("/no-such-route").await.expect(404);
        }
    }

    /// A new process on the same site, which knows only what is in the store.
    pub async fn restart(self) -> Gateway {
        let site = self.site.clone();
        self.stop("TERM").await;
        site.start().await
    }

    /// Sends the signal and waits for the exit.
    pub async fn stop(mut self, signal: &str) -> Exit {
        self.process.signal(signal);
        self.process.exit().await
    }
}

impl Deref for Gateway {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn listening(process: &Process) -> Option<Value> {
    process
        .stderr()
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find(|line| line["message"] == "listening")
}

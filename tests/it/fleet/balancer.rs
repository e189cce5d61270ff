//! Takes turns among the replicas whose `/readyz` says 200. It retries nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::Method;
use parking_lot::Mutex;

use crate::support::{Api, Gateway};

#[derive(Clone, Default)]
pub struct Balancer {
    backends: Arc<Mutex<Vec<Backend>>>,
    turn: Arc<AtomicUsize>,
}

#[derive(Clone)]
struct Backend {
    api: Api,
    ops: Api,
}

impl Balancer {
    pub fn add(&self, replica: &Gateway) {
        self.backends.lock().push(Backend { api: Api::clone(replica), ops: replica.ops.clone() });
    }

    /// For a replica that has exited, whose ports another test may be given.
    pub fn remove(&self, replica: &Gateway) {
        self.backends.lock().retain(|backend| backend.api.addr != replica.addr);
    }

    pub async fn pick(&self) -> Api {
        let mut backends = self.backends.lock().clone();
        let first = self.turn.fetch_add(1, Relaxed) % backends.len();
        backends.rotate_left(first);
        for Backend { api, ops } in backends {
            if ops.request(Method::GET, "/readyz").send().await.is_ok_and(|answer| answer.status() == 200) {
                return api;
            }
        }
        panic!("no replica is ready");
    }
}

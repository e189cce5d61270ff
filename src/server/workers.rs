//! The threads that serve the API, each with a runtime and a pool of its own.

use tokio::sync::mpsc;

use super::connection::Connections;
use super::error::StartError;
use super::listener::Accepted;
use super::services::Services;
use super::threads::spawn_thread;
use crate::api::http::Control;
use crate::base::offload;
use crate::infra::egress::Pools;

pub struct Workers {
    /// Bounded by the listener's slots.
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    next: usize,
}

impl Workers {
    pub fn start(services: &Services, control: &Control) -> Result<Self, StartError> {
        let pools = Pools::shared_by(services.config.server.worker_count(), &services.config.pool);
        let start = |(index, pools)| {
            let (inbox, mut connections_in) = mpsc::unbounded_channel();
            let (services, control) = (services.clone(), control.clone());
            spawn_thread(&format!("worker-{index}"), offload::STACK_BYTES)?.spawn(async move {
                let doors = services.doors(control, pools).await;
                let connections = Connections::new(doors, &services.config.server, services.draining);
                while let Some(accepted) = connections_in.recv().await {
                    connections.spawn(accepted);
                }
            });
            Ok(inbox)
        };
        Ok(Self { inboxes: pools.enumerate().map(start).collect::<Result<_, StartError>>()?, next: 0 })
    }

    /// Gives the workers connections in turn. `SO_REUSEPORT` would spread them less evenly, and let a second gateway share the port.
    pub fn assign(&mut self, accepted: Accepted) {
        self.next = (self.next + 1) % self.inboxes.len();
        let _ = self.inboxes[self.next].send(accepted);
    }
}

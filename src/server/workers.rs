//! The threads that serve the API, each with a runtime and a pool of its own.

use tokio::sync::mpsc;

use super::connection::Connections;
use super::error::StartError;
use super::listener::Accepted;
use super::services::Services;
use super::turnstile::POLLS_PER_TURN;
use crate::base::offload;

pub struct Workers {
    /// Bounded by the listener's slots.
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    next: usize,
}

impl Workers {
    /// Call it on the store's thread.
    pub fn start(services: &Services) -> Result<Self, StartError> {
        let (count, control) = (services.config.server.worker_count(), services.control());
        let start = |index| {
            let (inbox, mut connections_in) = mpsc::unbounded_channel();
            let (services, control) = (services.clone(), control.clone());
            spawn_thread(format!("worker-{index}"), async move {
                let doors = services.doors(control).await;
                let connections = Connections::new(doors, &services.config.server, services.draining);
                while let Some(accepted) = connections_in.recv().await {
                    connections.spawn(accepted);
                }
            })?;
            Ok(inbox)
        };
        Ok(Self { inboxes: (0..count).map(start).collect::<Result<_, StartError>>()?, next: 0 })
    }

    /// Gives the workers connections in turn. `SO_REUSEPORT` would spread them less evenly, and let a second gateway share the port.
    pub fn assign(&mut self, accepted: Accepted) {
        self.next = (self.next + 1) % self.inboxes.len();
        let _ = self.inboxes[self.next].send(accepted);
    }
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(offload::STACK_BYTES)
        .event_interval(POLLS_PER_TURN)
        .enable_all()
        .build()
}

pub fn spawn_thread(name: String, work: impl Future<Output = ()> + Send + 'static) -> Result<(), StartError> {
    let spawned = runtime().and_then(|runtime| {
        std::thread::Builder::new().name(name).stack_size(offload::STACK_BYTES).spawn(move || runtime.block_on(work))
    });
    spawned.map(drop).map_err(|error| StartError(format!("cannot start a thread: {error}")))
}

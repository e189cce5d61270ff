//! The threads that serve the API, each with a runtime and a pool of its own.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::StartError;
use super::connection::Connections;
use super::doors::Doors;
use super::listener::Accepted;
use super::turnstile::POLLS_PER_TURN;
use crate::api::http::Control;
use crate::base::offload;
use crate::service::gateway::{Gateway, Worker};

pub struct Workers {
    /// Bounded by the listener's slots.
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    next: usize,
}

impl Workers {
    pub fn start(gateway: &Arc<Gateway>, control: &Control, closing: &CancellationToken) -> Result<Self, StartError> {
        let count = gateway.config.server.worker_count();
        let start = |index| {
            let (inbox, mut connections_in) = mpsc::unbounded_channel();
            let (gateway, control, closing) = (Arc::clone(gateway), control.clone(), closing.clone());
            spawn_thread(format!("worker-{index}"), async move {
                let doors = Doors::new(Worker::start(Arc::clone(&gateway)), control).await;
                let connections = Connections::new(doors, &gateway.config.server, closing);
                while let Some(accepted) = connections_in.recv().await {
                    connections.spawn(accepted);
                }
            })?;
            Ok(inbox)
        };
        Ok(Self { inboxes: (0..count).map(start).collect::<Result<_, StartError>>()?, next: 0 })
    }

    /// In turn. `SO_REUSEPORT` would spread them less evenly, and let a second gateway share the port.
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

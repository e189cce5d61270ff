//! Accepts connections, up to a limit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;

use super::error::StartError;

const BACKLOG: u32 = 4096;

pub struct Listener {
    tcp: TcpListener,
    pub address: SocketAddr,
    pub tls: Option<TlsAcceptor>,
    slots: Arc<Semaphore>,
    max_connections: usize,
}

pub type Slot = OwnedSemaphorePermit;

/// Not yet tied to a runtime, so that any worker can take it.
pub struct Accepted {
    pub tcp: std::net::TcpStream,
    pub slot: Slot,
    pub tls: Option<TlsAcceptor>,
}

impl Listener {
    /// `key` is the setting that named the address.
    pub fn bind(key: &str, address: SocketAddr, max_connections: usize) -> Result<Self, StartError> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let tcp = socket.listen(BACKLOG)?;
            let slots = Arc::new(Semaphore::new(max_connections));
            std::io::Result::Ok(Self { address: tcp.local_addr()?, tls: None, tcp, slots, max_connections })
        };
        bind().map_err(|error| StartError(format!("cannot listen on {address} ({key}): {error}")))
    }

    pub async fn accept(&self) -> Accepted {
        let slot = Arc::clone(&self.slots).acquire_owned().await.expect("the semaphore is never closed");
        loop {
            match self.tcp.accept().await.and_then(|(tcp, _)| tcp.into_std()) {
                Ok(tcp) if tcp.set_nodelay(true).is_ok() => return Accepted { tcp, slot, tls: self.tls.clone() },
                Ok(_) => {}
                // Usually out of file descriptors, which only time mends.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Closes the port, and tells from then on whether any of its connections is still open.
    pub fn close(self) -> impl Fn() -> bool {
        let Self { slots, max_connections, .. } = self;
        move || slots.available_permits() < max_connections
    }
}

//! Loopback addresses that misbehave.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// Refuses connections, and keeps the port from other tests while it lives.
pub fn closed_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    socket
}

/// Listeners on the same port of two addresses, as one name with two records needs.
/// `None` if the machine lacks either address.
pub async fn twin_listeners(first: &str, second: &str) -> Option<(TcpListener, TcpListener)> {
    for _ in 0..20 {
        let first = TcpListener::bind((first, 0)).await.ok()?;
        let port = first.local_addr().unwrap().port();
        if let Ok(second) = TcpListener::bind((second, port)).await {
            return Some((first, second));
        }
    }
    None
}

/// An address that leads nowhere: with its backlog full, the kernel drops every further SYN.
pub struct BlackHole {
    pub addr: SocketAddr,
    _listener: TcpListener,
    _backlog: Vec<TcpStream>,
}

impl BlackHole {
    pub async fn new(listener: TcpListener) -> BlackHole {
        socket2::SockRef::from(&listener).listen(1).unwrap();
        let addr = listener.local_addr().unwrap();
        let mut backlog = Vec::new();
        while let Ok(stream) = tokio::time::timeout(Duration::from_millis(200), TcpStream::connect(addr)).await {
            backlog.push(stream.unwrap());
        }
        BlackHole { addr, _listener: listener, _backlog: backlog }
    }
}

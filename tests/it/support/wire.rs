//! One end of a connection, for writing bytes that no HTTP library would.

use std::net::SocketAddr;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::soon;

/// Dropping it closes the socket without a TLS close_notify.
pub struct Wire<S>(pub S);

impl Wire<TcpStream> {
    pub async fn connect(addr: SocketAddr) -> Self {
        Wire(TcpStream::connect(addr).await.unwrap())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    /// A peer that has hung up is no error: what it made of the bytes is asserted elsewhere.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.0.write_all(bytes.as_ref()).await;
        let _ = self.0.flush().await;
    }

    /// Reads an HTTP/1.1 request or response, with as much body as `Content-Length` declares.
    /// Empty if the peer closes first.
    pub async fn message(&mut self) -> String {
        soon("an HTTP message", self.try_message()).await.unwrap_or_default()
    }

    /// Waits for the peer to close, and returns what it sent until then.
    pub async fn until_closed(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = soon("the peer to close", self.0.read_to_end(&mut bytes)).await;
        String::from_utf8_lossy(&bytes).into_owned()
    }

    async fn try_message(&mut self) -> std::io::Result<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(self.0.read_u8().await?.into());
        }
        let length =
            head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body).await?;
        Ok(head + &String::from_utf8_lossy(&body))
    }
}

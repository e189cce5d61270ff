//! An accepted socket that reports its activity and closes gently.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::activity::Activity;
use super::listener::Slot;

/// Closing with unread input resets the connection, which can destroy a 413 on its way to a client
/// that is still sending. So input is discarded for a moment first.
const LINGER: Duration = Duration::from_millis(500);
const LINGER_BYTES: usize = 2 << 20;

pub struct Socket {
    tcp: TcpStream,
    activity: Arc<Activity>,
    lingering: Option<(Pin<Box<Sleep>>, usize)>,
    _slot: Slot,
}

impl Socket {
    pub fn new(tcp: TcpStream, activity: Arc<Activity>, slot: Slot) -> Self {
        Self { tcp, activity, lingering: None, _slot: slot }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.tcp).poll_read(context, buffer));
        self.activity.saw_bytes();
        Poll::Ready(read)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        crate::base::small_write::poll_write_vectored(&mut self.tcp, context, slices)
    }

    /// So that h2 copies a small gRPC answer, and sends it with its trailers in one write. HTTP/1.1 has `writev(true)`.
    fn is_write_vectored(&self) -> bool {
        false
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { tcp, lingering, .. } = &mut *self;
        if lingering.is_none() {
            ready!(Pin::new(&mut *tcp).poll_shutdown(context))?;
        }
        let (timer, discarded) = lingering.get_or_insert_with(|| (Box::pin(tokio::time::sleep(LINGER)), 0));
        let mut scratch = [0; 8192];
        while timer.as_mut().poll(context).is_pending() {
            if *discarded >= LINGER_BYTES {
                return Poll::Pending;
            }
            let mut buffer = ReadBuf::new(&mut scratch);
            if ready!(Pin::new(&mut *tcp).poll_read(context, &mut buffer)).is_err() || buffer.filled().is_empty() {
                break;
            }
            *discarded += buffer.filled().len();
        }
        Poll::Ready(Ok(()))
    }
}

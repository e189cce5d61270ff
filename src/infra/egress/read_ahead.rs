//! The socket under TLS. It reads a whole record in one system call, where rustls would ask for 4 KiB at a time.
//!
//! That saves 3% of a call with a 16 KiB answer. A `BufReader` would too, but every waiting call would hold its buffer.

use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Holds the largest TLS record, and what usually comes before it.
const READ_BYTES: usize = 20 << 10;

pub(super) struct ReadAhead {
    tcp: TcpStream,
    ahead: Bytes,
}

impl ReadAhead {
    pub fn new(tcp: TcpStream) -> Self {
        Self { tcp, ahead: Bytes::new() }
    }

    /// Reads what the peer sent just before it reset the connection, which tokio does not yet know to be readable.
    pub fn read_after_reset(&mut self) {
        let mut unread = [0; 1024];
        if let Ok(length) = (&*SockRef::from(&self.tcp)).read(&mut unread) {
            self.ahead = [&self.ahead[..], &unread[..length]].concat().into();
        }
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if !self.ahead.is_empty() {
            let wanted = self.ahead.len().min(buffer.remaining());
            buffer.put_slice(&self.ahead[..wanted]);
            self.ahead.advance(wanted);
            if self.ahead.is_empty() {
                self.ahead = Bytes::new();
            }
            return Poll::Ready(Ok(()));
        }
        let mut scratch = [MaybeUninit::uninit(); READ_BYTES];
        let mut read = ReadBuf::uninit(&mut scratch);
        ready!(Pin::new(&mut self.tcp).poll_read(context, &mut read))?;
        let (wanted, ahead) = read.filled().split_at(read.filled().len().min(buffer.remaining()));
        buffer.put_slice(wanted);
        self.ahead = Bytes::copy_from_slice(ahead);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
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

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}

//! The socket under TLS, with fewer and cheaper system calls.
//!
//! rustls asks for 4 KiB at a time. A `BufReader` would mend that too, but costs every waiting call its buffer.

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

pub(super) struct Wire {
    tcp: TcpStream,
    ahead: Bytes,
}

impl Wire {
    pub fn new(tcp: TcpStream) -> Self {
        Self { tcp, ahead: Bytes::new() }
    }

    /// Takes what a peer sent before it reset the connection, though the runtime has not yet heard of it.
    pub fn salvage(&mut self) {
        let mut last_words = [0; 1024];
        if let Ok(length) = (&*SockRef::from(&self.tcp)).read(&mut last_words) {
            self.ahead = [&self.ahead[..], &last_words[..length]].concat().into();
        }
    }
}

impl AsyncRead for Wire {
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

impl AsyncWrite for Wire {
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

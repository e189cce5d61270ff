//! Looks at the head of an HTTP/1.1 answer on its way to hyper. A long one is charged to the organisation that called,
//! and one whose [framing](super::framing) is uncertain fails the read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::framing::{Framing, Uncertain};
use super::tls::Stream;
use crate::base::budget::Share;

/// As much as curl takes.
pub const MAX_HEAD_BYTES: usize = 300 << 10;
/// hyper's buffer and our copy of an unfinished line each grow by doubling.
const LONG_HEAD_MEMORY: usize = 2 * MAX_HEAD_BYTES.next_power_of_two();
/// Any connection may buffer this much.
const FREE_BYTES: usize = 64 << 10;
/// hyper doubles its buffer whenever a read fills it. Shorter reads keep a long body from growing it past `FREE_BYTES`.
const MAX_READ_BYTES: u64 = FREE_BYTES as u64 / 2;

#[derive(Default)]
pub struct HeadMeter(Mutex<Option<Head>>);

struct Head {
    framing: Framing,
    bytes: usize,
    /// It is empty until the head proves long.
    memory: Share,
}

pub struct MeteredStream {
    pub stream: Box<dyn Stream>,
    pub meter: Arc<HeadMeter>,
}

impl HeadMeter {
    /// `memory` is an empty share.
    pub fn start(&self, memory: Share) {
        *self.0.lock() = Some(Head { framing: Framing::default(), bytes: 0, memory });
    }

    /// Says whether the connection may be used again. After a long head it may not, since its buffer stays large. That
    /// buffer stays charged until the connection closes.
    pub fn finish(&self) -> bool {
        self.0.lock().take_if(|head| head.bytes <= FREE_BYTES && !head.framing.is_given_twice()).is_some()
    }

    fn watch(&self, read: &[u8]) -> io::Result<()> {
        let Some(head) = &mut *self.0.lock() else { return Ok(()) };
        let was_long = head.bytes > FREE_BYTES;
        head.bytes += head.framing.read(read).map_err(|Uncertain| io::ErrorKind::InvalidInput)?;
        if !was_long && head.bytes > FREE_BYTES {
            head.memory.grow_if_plenty(LONG_HEAD_MEMORY).map_err(|_| io::ErrorKind::OutOfMemory)?;
        }
        Ok(())
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut (&mut self.stream).take(MAX_READ_BYTES)).poll_read(context, buffer))?;
        Poll::Ready(self.meter.watch(&buffer.filled()[before..]))
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

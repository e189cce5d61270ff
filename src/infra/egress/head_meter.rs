//! Counts the head of an HTTP/1.1 answer as it arrives, so that a long one is charged to the organisation that called.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::tls::Stream;
use crate::base::budget::Share;

/// As much as curl takes.
pub const MAX_HEAD_BYTES: usize = 300 << 10;
/// Any connection may buffer this much.
const FREE_BYTES: usize = 64 << 10;
/// hyper doubles its buffer whenever a read fills it. Shorter reads keep a long body from growing it past `FREE_BYTES`.
const MAX_READ_BYTES: u64 = FREE_BYTES as u64 / 2;

#[derive(Default)]
pub struct HeadMeter(Mutex<Head>);

#[derive(Default)]
enum Head {
    #[default]
    NotExpected,
    Arriving {
        bytes: usize,
        memory: Share,
    },
    /// The connection's buffer stays large, so it is paid for until the connection closes.
    Long {
        _memory: Share,
    },
}

pub struct MeteredStream {
    pub stream: Box<dyn Stream>,
    pub meter: Arc<HeadMeter>,
}

impl HeadMeter {
    /// `memory` is an empty share, which grows if the head is long.
    pub fn start(&self, memory: Share) {
        *self.0.lock() = Head::Arriving { bytes: 0, memory };
    }

    /// Says whether the head was long.
    pub fn finish(&self) -> bool {
        let mut head = self.0.lock();
        let is_long = matches!(*head, Head::Long { .. });
        if !is_long {
            *head = Head::NotExpected;
        }
        is_long
    }

    fn count(&self, read: usize) -> io::Result<()> {
        let mut head = self.0.lock();
        let Head::Arriving { bytes, memory } = &mut *head else { return Ok(()) };
        *bytes += read;
        if *bytes > FREE_BYTES {
            let mut buffer = memory.empty();
            buffer.grow_if_plenty(MAX_HEAD_BYTES.next_power_of_two()).map_err(|_| io::ErrorKind::OutOfMemory)?;
            *head = Head::Long { _memory: buffer };
        }
        Ok(())
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut (&mut self.stream).take(MAX_READ_BYTES)).poll_read(context, buffer))?;
        Poll::Ready(self.meter.count(buffer.filled().len() - before))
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

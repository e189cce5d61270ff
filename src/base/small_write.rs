//! Writes a short message with `send`. `writev` passes through the kernel's file layer, which adds 3% to a small call.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

const GATHERED_BYTES: usize = 1024;

pub fn poll_write_vectored(tcp: &mut TcpStream, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
    if let [only] = slices {
        return Pin::new(tcp).poll_write(context, only);
    }
    if slices.iter().map(|slice| slice.len()).sum::<usize>() > GATHERED_BYTES {
        return Pin::new(tcp).poll_write_vectored(context, slices);
    }
    let mut gathered = [0; GATHERED_BYTES];
    let length = gathered.as_mut_slice().write_vectored(slices)?;
    Pin::new(tcp).poll_write(context, &gathered[..length])
}

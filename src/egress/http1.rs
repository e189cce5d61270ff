//! An HTTP/1.1 connection that has no task of its own: the call that uses it moves its bytes.
//!
//! Handing a request and its answer between two tasks would take two more turns in the run queue.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::{Body as _, Frame, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::connection::MAX_HEADER_BYTES;
use super::tls::Stream;
use super::{Outbound, SendError};
use crate::sleeper::Sleeper;

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

pub(super) struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    /// Dropped when it ends, which tells hyper's channels so.
    driver: Option<Driver>,
    sleeper: Sleeper,
}

impl Http1 {
    pub async fn open(stream: Box<dyn Stream>) -> Result<Box<Self>, SendError> {
        let mut builder = http1::Builder::new();
        let handshake = builder.title_case_headers(true).max_buf_size(MAX_HEADER_BYTES).handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(|_| SendError::Unprocessed)?;
        Ok(Box::new(Self { sender, driver: Some(driver), sleeper: Sleeper::new() }))
    }

    /// Notices what happened to it while it was idle.
    pub fn is_closed(&mut self) -> bool {
        self.drive();
        self.driver.is_none()
    }

    pub fn is_ready(&mut self) -> bool {
        self.sender.is_ready() || (!self.is_closed() && self.sender.is_ready())
    }

    /// `outbound` can be sent again only after [`SendError::Unprocessed`].
    pub async fn send(&mut self, outbound: &mut Outbound<'_>) -> Result<Response<Incoming>, SendError> {
        // Sending wakes the driver, which must not wake the last call's task.
        self.sleeper.forget_task();
        let mut sending = pin!(self.sender.try_send_request(request(outbound)));
        let sent = poll_fn(|context| self.drive_until(context, |nobody| sending.as_mut().poll(nobody))).await;
        sent.map_err(|mut error| {
            // hyper hands a request back only if it wrote none of it.
            let Some(unsent) = error.take_message() else { return SendError::http1(error.error()) };
            outbound.headers = unsent.into_parts().0.headers;
            outbound.headers.remove(HOST);
            SendError::Unprocessed
        })
    }

    pub fn poll_frame(&mut self, context: &Context, body: &mut Incoming) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if body.is_end_stream() {
            return Poll::Ready(None);
        }
        self.drive_until(context, |nobody| Pin::new(&mut *body).poll_frame(nobody))
    }

    /// Only the driver can make `poll` ready, so `poll` is given no waker.
    fn drive_until<T>(&mut self, context: &Context, mut poll: impl FnMut(&mut Context) -> Poll<T>) -> Poll<T> {
        self.drive();
        let polled = poll(&mut Context::from_waker(Waker::noop()));
        if polled.is_pending() {
            self.sleeper.wake_task_later(context);
        }
        polled
    }

    fn drive(&mut self) {
        if self.driver.as_mut().is_some_and(|driver| self.sleeper.poll_once(driver).is_ready()) {
            self.driver = None;
        }
    }
}

fn request(outbound: &mut Outbound) -> Request<Full<Bytes>> {
    let mut request = Request::new(Full::new(outbound.body.clone().unwrap_or_default()));
    *request.method_mut() = outbound.method.clone();
    *request.uri_mut() = outbound.target.clone().into();
    *request.headers_mut() = std::mem::take(&mut outbound.headers);
    request.headers_mut().insert(HOST, outbound.origin.host_header.clone());
    request
}

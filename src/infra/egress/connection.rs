//! One open connection to an endpoint, in either HTTP version.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::Scheme;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;

use super::tls::Transport;
use super::{Outbound, Permit, SendError};

const MAX_HEADER_BYTES: usize = 64 << 10;
/// One lost connection should not take more calls than this with it.
const MAX_STREAMS: usize = 100;

pub(super) struct Connection {
    pub permit: Permit,
    pub opened: Instant,
    pub last_used: Instant,
    sender: Sender,
    driver: Arc<Driver>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(h2::client::SendRequest<Bytes>),
}

/// The task that moves a connection's bytes. It ends with the last handle, whatever the peer does.
struct Driver(JoinHandle<()>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) enum Body {
    Http1(Incoming),
    Http2(h2::RecvStream),
}

impl Connection {
    pub async fn open(permit: Permit, transport: Transport) -> Result<Self, SendError> {
        let (sender, driver) = if transport.http2 {
            // One stream until the peer's settings say how many it takes.
            let (sender, connection) = h2::client::Builder::new()
                .initial_max_send_streams(1)
                .enable_push(false)
                .max_header_list_size(MAX_HEADER_BYTES as u32)
                .initial_connection_window_size(1 << 20)
                .handshake(transport.stream)
                .await
                .map_err(|error| SendError::http2_unsent(&error))?;
            (Sender::Http2(sender), tokio::spawn(async { drop(connection.await) }))
        } else {
            let (sender, connection) = http1::Builder::new()
                .title_case_headers(true)
                .max_buf_size(MAX_HEADER_BYTES)
                .handshake(TokioIo::new(transport.stream))
                .await
                .map_err(|_| SendError::Unprocessed)?;
            (Sender::Http1(sender), tokio::spawn(async { drop(connection.await) }))
        };
        let now = Instant::now();
        Ok(Self { permit, opened: now, last_used: now, sender, driver: Arc::new(Driver(driver)) })
    }

    /// A second handle on an HTTP/2 connection, for one more stream.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone()), driver: Arc::clone(&self.driver), ..*self })
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.driver, &other.driver)
    }

    pub fn is_closed(&self) -> bool {
        self.driver.0.is_finished()
    }

    /// Whether it can take another request. Each HTTP/2 stream holds a handle, and the pool holds one more.
    pub fn has_room(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => {
                Arc::strong_count(&self.driver) <= sender.current_max_send_streams().min(MAX_STREAMS)
            }
        }
    }

    /// `outbound` can be sent again only after [`SendError::Unprocessed`].
    pub async fn send(&mut self, outbound: &mut Outbound<'_>) -> Result<Response<Body>, SendError> {
        // hyper adds this header itself, but only over HTTP/1.1 and for a body that is not empty.
        if let Some(body) = outbound.body.as_ref().filter(|body| body.is_empty() || self.is_shared()) {
            outbound.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        match &mut self.sender {
            Sender::Http1(sender) => {
                let sending = sender.try_send_request(http1_request(outbound));
                sending.await.map(|response| response.map(Body::Http1)).map_err(|mut error| {
                    // hyper hands a request back only if it wrote none of it.
                    let Some(unsent) = error.take_message() else { return SendError::http1(error.error()) };
                    outbound.headers = unsent.into_parts().0.headers;
                    outbound.headers.remove(HOST);
                    SendError::Unprocessed
                })
            }
            Sender::Http2(sender) => send_http2(sender, outbound).await,
        }
    }
}

fn http1_request(outbound: &mut Outbound) -> Request<Full<Bytes>> {
    let mut request = Request::new(Full::new(outbound.body.clone().unwrap_or_default()));
    *request.method_mut() = outbound.method.clone();
    *request.uri_mut() = outbound.target.clone().into();
    *request.headers_mut() = std::mem::take(&mut outbound.headers);
    request.headers_mut().insert(HOST, outbound.origin.host_header.clone());
    request
}

async fn send_http2(
    sender: &mut h2::client::SendRequest<Bytes>,
    outbound: &Outbound<'_>,
) -> Result<Response<Body>, SendError> {
    let mut request = Request::new(());
    *request.method_mut() = outbound.method.clone();
    *request.headers_mut() = outbound.headers.clone();
    let uri = Uri::builder().scheme(Scheme::HTTPS).authority(outbound.origin.authority.clone());
    *request.uri_mut() = uri.path_and_query(outbound.target.clone()).build().expect("all three parts are parsed");
    let (response, mut upload) =
        sender.send_request(request, outbound.body.is_none()).map_err(|error| SendError::http2_unsent(&error))?;
    if let Some(body) = &outbound.body {
        // If the stream is already reset, the response says why.
        let _ = upload.send_data(body.clone(), true);
    }
    response.await.map(|response| response.map(Body::Http2)).map_err(|error| SendError::http2(&error))
}

//! One open connection to an endpoint, in either HTTP version.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use hyper::body::{Frame, Incoming};
use tokio::task::JoinHandle;

use super::http1::Http1;
use super::tls::Transport;
use super::{Outbound, Permit, SendError};

pub(super) const MAX_HEADER_BYTES: usize = 64 << 10;
/// One lost connection should not take more calls than this with it.
const MAX_STREAMS: usize = 100;

pub(super) struct Connection {
    pub permit: Permit,
    pub opened: Instant,
    pub last_used: Instant,
    sender: Sender,
}

enum Sender {
    Http1(Box<Http1>),
    Http2(h2::client::SendRequest<Bytes>, Arc<Driver>),
}

/// The task that moves an HTTP/2 connection's bytes. It ends with the last handle, whatever the peer does.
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
        let sender = if transport.http2 {
            // One stream until the peer's settings say how many it takes.
            let (sender, connection) = h2::client::Builder::new()
                .initial_max_send_streams(1)
                .enable_push(false)
                .max_header_list_size(MAX_HEADER_BYTES as u32)
                .initial_connection_window_size(1 << 20)
                .handshake(transport.stream)
                .await
                .map_err(|error| SendError::http2_unsent(&error))?;
            Sender::Http2(sender, Arc::new(Driver(tokio::spawn(async { drop(connection.await) }))))
        } else {
            Sender::Http1(Http1::open(transport.stream).await?)
        };
        let now = Instant::now();
        Ok(Self { permit, opened: now, last_used: now, sender })
    }

    /// A second handle on an HTTP/2 connection, for one more stream.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender, driver) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone(), Arc::clone(driver)), ..*self })
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(..))
    }

    /// Whether both are handles on one HTTP/2 connection.
    pub fn is_same(&self, other: &Self) -> bool {
        matches!((&self.sender, &other.sender), (Sender::Http2(_, one), Sender::Http2(_, other)) if Arc::ptr_eq(one, other))
    }

    pub fn is_closed(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(connection) => connection.is_closed(),
            Sender::Http2(_, driver) => driver.0.is_finished(),
        }
    }

    /// Asked of the pool's handle, which is itself no stream.
    pub fn has_room(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(connection) => connection.is_ready(),
            Sender::Http2(sender, driver) => {
                !driver.0.is_finished()
                    && Arc::strong_count(driver) <= sender.current_max_send_streams().min(MAX_STREAMS)
            }
        }
    }

    /// `outbound` can be sent again only after [`SendError::Unprocessed`].
    pub async fn send(&mut self, outbound: &mut Outbound<'_>) -> Result<Response<Body>, SendError> {
        if let Some(body) = &outbound.body {
            outbound.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        match &mut self.sender {
            Sender::Http1(connection) => Ok(connection.send(outbound).await?.map(Body::Http1)),
            Sender::Http2(sender, _) => send_http2(sender, outbound).await,
        }
    }

    pub fn poll_frame(&mut self, context: &Context, body: &mut Incoming) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Sender::Http1(connection) = &mut self.sender else { unreachable!("only HTTP/1.1 has such a body") };
        connection.poll_frame(context, body)
    }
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

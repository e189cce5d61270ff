//! One open connection to an endpoint, in either HTTP version.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::{self, JoinHandle};

use super::head_meter::{HeadMeter, MAX_HEAD_BYTES, MeteredStream};
use super::tls::Transport;
use super::{Outbound, Permit, SendError};
use crate::base::budget::{Budget, Share};

const MAX_HEADERS: usize = 1000;
/// Less than over HTTP/1.1, because a shared connection's buffer can be charged to no organisation.
const MAX_HTTP2_HEAD_BYTES: u32 = 128 << 10;
const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
/// One lost connection should not take more calls than this with it.
const MAX_STREAMS: usize = 100;
/// How much an HTTP/2 server may send before it has to wait a round trip: on one stream, and on the whole connection.
/// All of it may lie unread in memory, so only so many connections get the wide ones.
const WIDE_WINDOWS: (u32, u32) = (1280 << 10, 2 << 20);
const NARROW_WINDOWS: (u32, u32) = (64 << 10, 1 << 20);

pub(super) struct Connection {
    pub permit: Permit,
    /// Which thread's pool it belongs to.
    pub home: usize,
    /// It was put in the pool for no call to a tool's own endpoint.
    pub is_spare: bool,
    pub opened: Instant,
    pub last_used: Instant,
    /// How long it may stand idle and still be used, going by the last answer.
    idle_limit: Duration,
    sender: Sender,
    driver: Arc<Driver>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>, Arc<HeadMeter>),
    Http2(h2::client::SendRequest<Bytes>),
}

/// The task that moves a connection's bytes. It ends with the last handle, whatever the peer does.
struct Driver {
    task: JoinHandle<()>,
    /// The organisation whose request opened the connection.
    opener: Box<str>,
    _wide: Option<Share>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) enum Body {
    Http1(Incoming),
    Http2(h2::RecvStream),
}

impl Connection {
    /// An HTTP/2 connection gets wide windows if `wide_connections` has a place for it.
    pub async fn open(
        (permit, transport): (Permit, Transport),
        home: usize,
        opener: &str,
        wide_connections: Option<&Arc<Budget>>,
    ) -> Result<Self, SendError> {
        let wide = wide_connections.filter(|_| transport.http2).and_then(|places| places.take(1).ok());
        let (sender, task) = if transport.http2 {
            let (stream_window, connection_window) = if wide.is_some() { WIDE_WINDOWS } else { NARROW_WINDOWS };
            // One stream until the peer's settings say how many it takes.
            let (sender, connection) = h2::client::Builder::new()
                .initial_max_send_streams(1)
                .enable_push(false)
                .max_header_list_size(MAX_HTTP2_HEAD_BYTES)
                .initial_window_size(stream_window)
                .initial_connection_window_size(connection_window)
                .handshake(transport.stream)
                .await
                .map_err(|error| SendError::http2_unsent(&error))?;
            (Sender::Http2(sender), tokio::spawn(async { drop(connection.await) }))
        } else {
            let meter = Arc::<HeadMeter>::default();
            let (sender, connection) = http1::Builder::new()
                .title_case_headers(true)
                .allow_obsolete_multiline_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true)
                .ignore_invalid_headers_in_responses(true)
                .max_headers(MAX_HEADERS)
                .max_buf_size(MAX_HEAD_BYTES)
                .handshake(TokioIo::new(MeteredStream { stream: transport.stream, meter: Arc::clone(&meter) }))
                .await
                .map_err(|_| SendError::Unprocessed)?;
            (Sender::Http1(sender, meter), tokio::spawn(async { drop(connection.await) }))
        };
        let (now, driver) = (Instant::now(), Arc::new(Driver { task, opener: opener.into(), _wide: wide }));
        Ok(Self {
            permit,
            home,
            is_spare: false,
            opened: now,
            last_used: now,
            idle_limit: Duration::MAX,
            sender,
            driver,
        })
    }

    /// A second handle on an HTTP/2 connection, for one more stream.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone()), driver: Arc::clone(&self.driver), ..*self })
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    /// The same for all handles on one connection.
    pub fn id(&self) -> task::Id {
        self.driver.task.id()
    }

    pub fn opener(&self) -> &str {
        &self.driver.opener
    }

    /// False once it has closed, or its server is about to close it.
    pub fn is_usable(&self, now: Instant) -> bool {
        !self.driver.task.is_finished() && now.saturating_duration_since(self.last_used) < self.idle_limit
    }

    /// Whether it is usable, and has been neither idle nor open for too long.
    pub fn is_within(&self, idle_timeout: Duration, max_age: Duration) -> bool {
        let now = Instant::now();
        self.is_usable(now) && now - self.last_used < idle_timeout && now - self.opened < max_age
    }

    /// Whether it can take another request. Each HTTP/2 stream holds a handle, and the pool holds one more.
    pub fn has_room(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender, _) => sender.is_ready(),
            Sender::Http2(sender) => {
                Arc::strong_count(&self.driver) <= sender.current_max_send_streams().min(MAX_STREAMS)
            }
        }
    }

    /// A long head is charged to the budget of `memory`. After an error, `outbound` can be sent again if it is safe, or
    /// was not processed.
    pub async fn send(&mut self, outbound: &mut Outbound<'_>, memory: &Share) -> Result<Response<Body>, SendError> {
        // hyper adds this header itself, but only over HTTP/1.1 and for a body that is not empty.
        if let Some(body) = outbound.body.as_ref().filter(|body| body.is_empty() || self.is_shared()) {
            outbound.headers.insert(CONTENT_LENGTH, body.len().into());
        } else if outbound.body.is_none() && matches!(outbound.method, Method::POST | Method::PUT | Method::PATCH) {
            // Some servers answer these methods with 411 if no length is given.
            outbound.headers.insert(CONTENT_LENGTH, 0.into());
        }
        match &mut self.sender {
            Sender::Http1(sender, meter) => {
                meter.start(memory.empty());
                let response = sender.try_send_request(http1_request(outbound)).await.map_err(|mut error| {
                    // hyper hands a request back only if it wrote none of it.
                    let Some(unsent) = error.take_message() else { return SendError::http1(error.error()) };
                    outbound.headers = unsent.into_parts().0.headers;
                    outbound.headers.remove(HOST);
                    SendError::Unprocessed
                })?;
                self.idle_limit = if meter.finish() { idle_limit(response.headers()) } else { Duration::ZERO };
                Ok(response.map(Body::Http1))
            }
            Sender::Http2(sender) => send_http2(sender, outbound).await,
        }
    }
}

/// A second less than `Keep-Alive: timeout=` allows, so that a request cannot cross the server's close on its way.
fn idle_limit(headers: &HeaderMap) -> Duration {
    let lines = headers.get_all(KEEP_ALIVE).into_iter().filter_map(|line| line.to_str().ok());
    let timeout = lines.flat_map(|line| line.split([',', ';'])).find_map(|parameter| {
        let (_, secs) = parameter.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
        Duration::try_from_secs_f64(secs.trim_matches([' ', '\t', '"']).parse().ok()?).ok()
    });
    timeout.map_or(Duration::MAX, |timeout| timeout - (timeout / 2).min(Duration::from_secs(1)))
}

fn http1_request(outbound: &mut Outbound) -> Request<Full<Bytes>> {
    let mut request = Request::new(Full::new(outbound.body.clone().unwrap_or_default()));
    *request.method_mut() = outbound.method.clone();
    *request.uri_mut() = outbound.target.clone().into();
    *request.headers_mut() =
        if outbound.is_safe { outbound.headers.clone() } else { std::mem::take(&mut outbound.headers) };
    if let Some(case) = outbound.header_case {
        request.extensions_mut().clone_from(&case.0);
    }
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

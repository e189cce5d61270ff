//! Sends one request over a pooled or new connection, and resends it only where that can do no harm.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::Stream;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Response, StatusCode};
use hyper::body::Body as _;
use parking_lot::Mutex;

use super::connection::{Body, Connection};
use super::pool::{Destination, Pool};
use super::{Egress, HeaderCase, Identity, Origin, SendError, ToolUrl, dial};
use crate::base::budget::Share;
use crate::infra::config;
use crate::infra::telemetry::metrics::METRICS;

const MAX_SENDS: usize = 5;
/// After this many pooled connections turned a request away, it gets one of its own.
const MAX_POOLED_SENDS: usize = 2;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// One thread's HTTP client. It connects only to addresses that the policy permits.
pub struct Client {
    egress: Arc<Egress>,
    pool: Mutex<Pool>,
}

/// A request to an endpoint.
#[derive(Clone)]
pub struct Outbound<'a> {
    pub org: &'a str,
    pub origin: &'a Arc<Origin>,
    pub identity: Option<&'a Identity>,
    pub method: Method,
    pub target: PathAndQuery,
    pub headers: HeaderMap,
    pub header_case: Option<&'a HeaderCase>,
    pub body: Option<Bytes>,
    /// Sending it twice does no harm, so it is sent again if a reused connection closes under it.
    pub is_safe: bool,
    /// It may not go to an address that only `egress.allow` admits.
    pub public_only: bool,
    /// A model chose its origin, and can choose any number. Such connections must not fill the pool.
    pub is_one_off: bool,
}

impl<'a> Outbound<'a> {
    /// Without a body or a certificate.
    pub fn new(org: &'a str, method: Method, url: &'a ToolUrl, headers: HeaderMap) -> Self {
        Self {
            org,
            origin: &url.origin,
            identity: None,
            is_safe: method == Method::GET,
            method,
            target: url.target.clone(),
            headers,
            header_case: None,
            body: None,
            public_only: false,
            is_one_off: false,
        }
    }

    pub(super) fn org_for_allow(&self) -> Option<&str> {
        (!self.public_only).then_some(self.org)
    }
}

impl Client {
    /// Call it on the runtime that will use the client.
    pub fn start(egress: Arc<Egress>, limits: config::Pool) -> Arc<Self> {
        let client = Arc::new(Self { egress, pool: Mutex::new(Pool::new(limits)) });
        tokio::spawn(Arc::clone(&client).sweep_forever());
        client
    }

    /// `in_doubt` is true whenever the endpoint may have the request, so that a caller who gives
    /// up on this future knows what to tell the model. A long head is charged to the budget of `memory`.
    /// The caller gives up at `deadline`.
    pub async fn send(
        self: &Arc<Self>,
        request: &mut Outbound<'_>,
        in_doubt: &AtomicBool,
        memory: &Share,
        deadline: tokio::time::Instant,
    ) -> Result<Response<AnswerBody>, SendError> {
        let destination = Destination {
            origin: Arc::clone(request.origin),
            identity: request.identity.map(|identity| identity.serial),
        };
        let (mut may_reuse, mut was_lost, mut error) = (true, false, SendError::Unprocessed);
        for sends in 0..MAX_SENDS {
            let pooled = if may_reuse && sends < MAX_POOLED_SENDS {
                self.pooled(&destination, request.org_for_allow())
            } else {
                None
            };
            let resends_if_closed = pooled.is_some() && request.is_safe;
            let connection = match pooled {
                Some(connection) => connection,
                // Boxed, so that a call on a warm connection does not carry a handshake's state.
                None => {
                    Box::pin(self.open(&destination, request, deadline)).await.map_err(|error| error.after(was_lost))?
                }
            };
            let mut lease = Lease {
                client: Arc::clone(self),
                destination: destination.clone(),
                connection: Some(connection),
                stage: Stage::Waiting,
                is_one_off: request.is_one_off,
                _span: crate::infra::telemetry::traces::step("response"),
            };
            let was_in_doubt = in_doubt.swap(true, Relaxed);
            error = match lease.connection.as_mut().expect("set above").send(request, memory).await {
                // Some servers write this as they close an idle connection.
                Ok(response) if resends_if_closed && response.status() == StatusCode::REQUEST_TIMEOUT => {
                    SendError::Lost
                }
                Ok(response) => {
                    lease.stage = Stage::Reading;
                    return Ok(response.map(|body| AnswerBody { body, lease }));
                }
                Err(error) => error,
            };
            lease.stage = Stage::Failed;
            in_doubt.store(was_in_doubt || error.may_have_been_processed(), Relaxed);
            match error {
                SendError::Unprocessed => continue,
                SendError::Http1Required => self.give_up_http2(&destination),
                SendError::Lost if resends_if_closed => was_lost = true,
                _ => break,
            }
            may_reuse = false;
        }
        Err(error.after(was_lost))
    }

    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    fn give_up_http2(&self, destination: &Destination) {
        self.egress.http1_only.insert(&destination.origin);
        self.pool.lock().evict(destination, Connection::is_shared);
    }

    async fn sweep_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.pool.lock().sweep(&self.egress);
        }
    }

    fn pooled(&self, destination: &Destination, org: Option<&str>) -> Option<Connection> {
        let connection = self.pool.lock().take(destination, &self.egress, org)?;
        METRICS.connections_reused.inc();
        Some(connection)
    }

    async fn open(
        &self,
        destination: &Destination,
        request: &Outbound<'_>,
        deadline: tokio::time::Instant,
    ) -> Result<Connection, SendError> {
        // A refused name is not even looked up.
        let checked = self.egress.policy.load().check_origin(request.origin, request.org_for_allow());
        let dialled = match checked {
            Ok(()) => dial::dial(&self.egress, request, deadline).await,
            Err(rule) => Err(SendError::Blocked(rule)),
        };
        match dialled {
            Err(SendError::Blocked(rule)) => METRICS.egress_blocked.with_label_values(&[rule.name()]).inc(),
            Err(SendError::Proxy(error)) => METRICS.proxy_failures.with_label_values(&[error.reason()]).inc(),
            _ => {}
        }
        let (permit, transport) = dialled?;
        let connection = Connection::open(permit, transport).await?;
        METRICS.connections_opened.inc();
        if let Some(shared) = connection.share() {
            self.pool.lock().put(destination, shared, request.is_one_off);
        }
        Ok(connection)
    }
}

/// A connection in use. Dropping it settles what becomes of the connection.
struct Lease {
    client: Arc<Client>,
    destination: Destination,
    connection: Option<Connection>,
    stage: Stage,
    is_one_off: bool,
    /// From the request's first byte to the answer's last.
    _span: tracing::Span,
}

enum Stage {
    Waiting,
    Failed,
    Reading,
    Done,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let mut pool = self.client.pool.lock();
        match self.stage {
            // An endpoint that never answered may be behind a dead network path, as may the connections that have been
            // idle for as long.
            Stage::Waiting => pool.evict(&self.destination, |other| {
                other.is_same(&connection) || other.last_used <= connection.last_used
            }),
            Stage::Failed => pool.evict(&self.destination, |other| other.is_same(&connection)),
            Stage::Done if !connection.is_shared() => {
                connection.last_used = Instant::now();
                if connection.is_usable(connection.last_used) {
                    pool.put(&self.destination, connection, self.is_one_off);
                }
            }
            Stage::Reading | Stage::Done => {}
        }
    }
}

/// The bytes of an answer as they are on the wire.
pub struct AnswerBody {
    body: Body,
    lease: Lease,
}

impl Stream for AnswerBody {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        let cut_short = || io::Error::from(io::ErrorKind::ConnectionAborted);
        let chunk = match &mut self.body {
            Body::Http1(body) if body.is_end_stream() => None,
            // Trailers count as an empty chunk.
            Body::Http1(body) => ready!(Pin::new(body).poll_frame(context))
                .map(|frame| frame.map(|frame| frame.into_data().unwrap_or_default()).map_err(|_| cut_short())),
            Body::Http2(body) => ready!(body.poll_data(context)).map(|data| {
                let data = data.map_err(|_| cut_short())?;
                body.flow_control().release_capacity(data.len()).map_err(|_| cut_short())?;
                Ok(data)
            }),
        };
        match &chunk {
            None if matches!(self.lease.stage, Stage::Reading) => self.lease.stage = Stage::Done,
            Some(Err(_)) => self.lease.stage = Stage::Failed,
            _ => {}
        }
        Poll::Ready(chunk)
    }
}

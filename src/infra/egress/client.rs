//! Sends one request over a pooled or new connection, and resends it only where that can do no harm.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::Stream;
use http::{Response, StatusCode};
use hyper::body::Body as _;

use super::connection::{Body, Connection};
use super::{ConnectTo, Destination, Egress, Outbound, Pools, Priority, SendError, dial};
use crate::base::budget::{Budget, Share};
use crate::infra::telemetry::metrics::METRICS;

const MAX_SENDS: usize = 5;
/// After this many pooled connections turned a request away, it gets one of its own.
const MAX_POOLED_SENDS: usize = 2;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// One thread's HTTP client. It connects only to addresses that the policy permits.
pub struct Client {
    egress: Arc<Egress>,
    pools: Pools,
}

impl Client {
    /// Call it on the runtime that will use the client.
    pub fn start(egress: Arc<Egress>, pools: Pools) -> Arc<Self> {
        let client = Arc::new(Self { egress, pools });
        tokio::spawn(Arc::clone(&client).sweep_forever());
        client
    }

    /// `in_doubt` is true whenever the endpoint may have the request, so that a caller who gives
    /// up on this future knows what to tell the model. A long head is charged to the budget of `memory`, and a new
    /// HTTP/2 connection to `wide_connections`. The caller gives up at `deadline`.
    pub async fn send(
        self: &Arc<Self>,
        request: &mut Outbound<'_>,
        in_doubt: &AtomicBool,
        memory: &Share,
        wide_connections: &Arc<Budget>,
        deadline: tokio::time::Instant,
    ) -> Result<Response<AnswerBody>, SendError> {
        let (mut may_reuse, mut was_lost, mut error) = (true, false, SendError::Unprocessed);
        for sends in 0..MAX_SENDS {
            let destination = request.connect_to().destination();
            let pooled = if may_reuse && sends < MAX_POOLED_SENDS {
                self.pooled(&destination, request.connect_to().org_for_allow())
            } else {
                None
            };
            let resends_if_closed = pooled.is_some() && request.is_safe;
            let connection = match pooled {
                Some(connection) => connection,
                None => {
                    let wide_connections = (request.priority == Priority::Call).then_some(wide_connections);
                    // Boxed, so that a call on a warm connection does not carry a handshake's state.
                    let opening = Box::pin(self.open(request.connect_to(), wide_connections, deadline));
                    let connection = opening.await.map_err(|error| error.after(was_lost))?;
                    if let Some(shared) = connection.share() {
                        self.pools.own().put(destination.clone(), shared, request.priority);
                    }
                    connection
                }
            };
            let silence =
                Silence { pools: &self.pools, to: request.connect_to(), since: connection.last_used, deadline };
            let mut lease = Lease {
                client: Arc::clone(self),
                held: Some((destination, connection)),
                stage: Stage::Unanswered,
                priority: request.priority,
                _span: crate::infra::telemetry::traces::step("response"),
            };
            let was_in_doubt = in_doubt.swap(true, Relaxed);
            let sent = lease.held.as_mut().expect("set above").1.send(request, memory).await;
            std::mem::forget(silence);
            error = match sent {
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
            in_doubt.store(was_in_doubt || error.may_have_been_processed(), Relaxed);
            match error {
                SendError::Unprocessed => continue,
                SendError::Http1Required => self.give_up_http2(&request.connect_to().destination()),
                SendError::Lost if resends_if_closed => was_lost = true,
                _ => break,
            }
            may_reuse = false;
        }
        Err(error.after(was_lost))
    }

    /// False if a connection is open that will last for a while, or if a new one could not be kept.
    pub fn needs_warming(&self, to: ConnectTo) -> bool {
        let destination = to.destination();
        let is_warm = self.pools.each().any(|pool| pool.has_lasting(&destination, &self.egress, to.org_for_allow()));
        !is_warm && self.pools.own().has_spare_room_for(to.org)
    }

    /// Opens a connection for later requests, and sends none on it.
    pub async fn warm(
        &self,
        to: ConnectTo<'_>,
        wide_connections: &Arc<Budget>,
        deadline: tokio::time::Instant,
    ) -> Result<(), SendError> {
        let connection = self.open(to, Some(wide_connections), deadline).await?;
        self.pools.own().put(to.destination(), connection, Priority::Spare);
        Ok(())
    }

    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    fn give_up_http2(&self, destination: &Destination) {
        self.egress.http1_only.insert(&destination.origin);
        self.pools.each().for_each(|mut pool| pool.evict(destination, Connection::is_shared));
    }

    async fn sweep_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.pools.sweep(&self.egress);
        }
    }

    fn pooled(&self, destination: &Destination, org: Option<&str>) -> Option<Connection> {
        let connection = self.pools.take(destination, &self.egress, org)?;
        METRICS.connections_reused.inc();
        Some(connection)
    }

    async fn open(
        &self,
        to: ConnectTo<'_>,
        wide_connections: Option<&Arc<Budget>>,
        deadline: tokio::time::Instant,
    ) -> Result<Connection, SendError> {
        // A refused name is not even looked up.
        let checked = self.egress.policy.load().check_origin(to.origin, to.org_for_allow());
        let dialled = match checked {
            Ok(()) => dial::dial(&self.egress, to, deadline).await,
            Err(rule) => Err(SendError::Blocked(rule)),
        };
        match dialled {
            Err(SendError::Blocked(rule)) => METRICS.egress_blocked.with_label_values(&[rule.name()]).inc(),
            Err(SendError::Proxy(error)) => METRICS.proxy_failures.with_label_values(&[error.reason()]).inc(),
            _ => {}
        }
        let connection = Connection::open(dialled?, self.pools.own, to.org, wide_connections).await?;
        METRICS.connections_opened.inc();
        Ok(connection)
    }
}

/// The wait for an answer's head. If that lasts until the deadline, the connections that have been idle for as long may be
/// dead too. Only the caller's own are closed, or any tenant could close another's with a short timeout.
struct Silence<'a> {
    pools: &'a Pools,
    to: ConnectTo<'a>,
    since: Instant,
    deadline: tokio::time::Instant,
}

impl Drop for Silence<'_> {
    fn drop(&mut self) {
        if tokio::time::Instant::now() >= self.deadline {
            let is_suspect = |other: &Connection| other.opener() == self.to.org && other.last_used <= self.since;
            self.pools.each().for_each(|mut pool| pool.evict(&self.to.destination(), is_suspect));
        }
    }
}

/// A connection in use. Dropping it settles what becomes of the connection.
struct Lease {
    client: Arc<Client>,
    held: Option<(Destination, Connection)>,
    stage: Stage,
    priority: Priority,
    /// From the request's first byte to the answer's last.
    _span: tracing::Span,
}

enum Stage {
    /// Also if its answer broke off.
    Unanswered,
    Reading,
    Done,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some((destination, mut connection)), pools) = (self.held.take(), &self.client.pools) else { return };
        match self.stage {
            // An endpoint that never answered may be behind a dead network path.
            Stage::Unanswered => {
                pools.home_of(&connection).evict(&destination, |other| other.id() == connection.id());
            }
            Stage::Done if !connection.is_shared() => {
                connection.last_used = Instant::now();
                if connection.is_usable(connection.last_used) {
                    pools.home_of(&connection).put(destination, connection, self.priority);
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
            Some(Err(_)) => self.lease.stage = Stage::Unanswered,
            _ => {}
        }
        Poll::Ready(chunk)
    }
}

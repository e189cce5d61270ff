//! The one place that opens connections: happy eyeballs over the addresses that the policy permits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::proxy::Proxy;
use super::tls::Transport;
use super::{ConnectTo, Egress, Origin, Permit, ProxyError, SendError};
use crate::infra::telemetry::metrics::METRICS;

/// How long an address may take to connect before the next is tried beside it (RFC 8305).
const CONNECT_HEAD_START: Duration = Duration::from_millis(250);
/// The same for its handshake, which is where a path that drops large packets stalls.
const HANDSHAKE_HEAD_START: Duration = Duration::from_secs(1);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A silent proxy is given up after this long, or just before the deadline, so that it is not taken for a slow endpoint.
const PROXY_TIMEOUT: Duration = Duration::from_secs(8);
const BEFORE_DEADLINE: Duration = Duration::from_millis(5);

enum Step {
    Connected(TcpStream),
    Ready(Transport),
}

pub(super) async fn dial(
    egress: &Egress,
    to: ConnectTo<'_>,
    deadline: Instant,
) -> Result<(Permit, Transport), SendError> {
    let origin = to.origin;
    // One policy judges every address, so that each permit's route is there when it is dialled.
    let (policy, tls) = (egress.policy(), egress.tls.load_full());
    let proxy_deadline = (deadline - BEFORE_DEADLINE).min(Instant::now() + PROXY_TIMEOUT);
    let mut lookups = egress.dns.lookups(&origin.host);
    let mut untried = Untried::default();
    let mut attempts: FuturesUnordered<BoxFuture<(Permit, Result<Step, SendError>)>> = FuturesUnordered::new();
    let mut next_start = Instant::now();
    let mut failure = SendError::NoSuchHost;
    loop {
        if (attempts.is_empty() || Instant::now() >= next_start)
            && let Some(permit) = untried.take_next()
        {
            let proxy = policy.proxy().filter(|_| permit.is_proxied());
            attempts.push(
                connect(origin, permit, proxy.map(|proxy| (&**proxy, proxy_deadline)))
                    .map(move |step| (permit, step))
                    .boxed(),
            );
            next_start = Instant::now() + CONNECT_HEAD_START;
        }
        tokio::select! {
            Some(answer) = lookups.next() => match answer {
                Err(error) => failure = furthest(failure, error),
                Ok(addresses) => for address in addresses {
                    match policy.permit(origin, address, to.org_for_allow()) {
                        Ok(permit) => untried.permits.push(permit),
                        Err(rule) => failure = furthest(failure, SendError::Blocked(rule)),
                    }
                },
            },
            Some((permit, step)) = attempts.next() => match step {
                Ok(Step::Ready(transport)) => return Ok((permit, transport)),
                Ok(Step::Connected(tcp)) if origin.secure => {
                    next_start = Instant::now() + HANDSHAKE_HEAD_START;
                    let handshake = tls.handshake(&origin.host, to.identity, egress.http1_only.contains(origin), tcp);
                    attempts.push(handshake.map(move |done| (permit, done.map(Step::Ready))).boxed());
                }
                Ok(Step::Connected(tcp)) => return Ok((permit, Transport { stream: Box::new(tcp), http2: false })),
                Err(error) => {
                    failure = furthest(failure, error);
                    next_start = Instant::now();
                }
            },
            () = sleep_until(next_start), if !untried.permits.is_empty() => {}
            else => return Err(failure),
        }
    }
}

#[derive(Default)]
struct Untried {
    permits: Vec<Permit>,
    last_was_ipv6: bool,
}

impl Untried {
    /// Alternates between the families, so that a broken one costs a single head start.
    fn take_next(&mut self) -> Option<Permit> {
        let other_family = self.permits.iter().position(|permit| permit.address().is_ipv6() != self.last_was_ipv6);
        let permit = (!self.permits.is_empty()).then(|| self.permits.remove(other_family.unwrap_or(0)))?;
        self.last_was_ipv6 = permit.address().is_ipv6();
        Some(permit)
    }
}

/// `through` is the proxy, if the permit's route has one, and when to give it up.
async fn connect(origin: &Arc<Origin>, permit: Permit, through: Option<(&Proxy, Instant)>) -> Result<Step, SendError> {
    let (started, _span) = (Instant::now(), crate::infra::telemetry::traces::step("connect"));
    let tcp = match through {
        None => connect_to_any(&[permit.address()]).await?,
        Some((proxy, deadline)) => {
            let _awaited = proxy.await_tunnel(origin);
            timeout_at(deadline, tunnel(proxy, permit)).await.unwrap_or(Err(SendError::Proxy(ProxyError::Late)))?
        }
    };
    METRICS.connect_duration.observe(started.elapsed().as_secs_f64());
    Ok(Step::Connected(tcp))
}

async fn tunnel(proxy: &Proxy, permit: Permit) -> Result<TcpStream, SendError> {
    match connect_to_any(&proxy.addresses()).await {
        Ok(tcp) => proxy.tunnel(tcp, permit.address()).await,
        Err(error) if error.is_own_fault() => Err(error),
        Err(_) => Err(SendError::Proxy(ProxyError::Unreachable)),
    }
}

async fn connect_to_any(addresses: &[SocketAddr]) -> Result<TcpStream, SendError> {
    #[expect(clippy::disallowed_methods, reason = "the address is one that the policy judged, or the operator's proxy")]
    let tcp = TcpStream::connect(addresses).await.map_err(|error| SendError::connecting(&error))?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
    let tuned = tcp.set_nodelay(true).and_then(|()| SockRef::from(&tcp).set_tcp_keepalive(&keepalive));
    tuned.map(|()| tcp).map_err(|error| SendError::connecting(&error))
}

/// The failure that came at the later step says more about the cause.
fn furthest(earlier: SendError, later: SendError) -> SendError {
    let progress = |error| match error {
        SendError::NoSuchHost => 0,
        SendError::DnsFailed => 1,
        SendError::Blocked(_) => 2,
        SendError::NoRoute | SendError::NoRouteFromProxy => 3,
        SendError::Refused => 4,
        SendError::Proxy(_) => 5,
        _ => 6,
    };
    if progress(later) > progress(earlier) { later } else { earlier }
}

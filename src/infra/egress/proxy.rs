//! The operator's proxy. It is asked only for tunnels to addresses that the policy has judged, and never sees a name.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arc_swap::ArcSwap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::Origin;
use super::error::{ProxyError, SendError};
use super::own::{addresses_of, fixed_addresses};
use crate::infra::config::ProxyUrl;

const MAX_HEAD_BYTES: usize = 16 << 10;
/// How Squid, and RFC 9209, say that it was the destination that failed.
const DESTINATION_FAULTS: [(&str, &str); 4] = [
    ("x-squid-error", "ERR_CONNECT_FAIL"),
    ("proxy-status", "error=connection_refused"),
    ("proxy-status", "error=connection_timeout"),
    ("proxy-status", "error=destination_ip_unroutable"),
];

pub struct Proxy {
    pub(super) url: ProxyUrl,
    /// The guard refuses the very addresses that are dialled.
    addresses: ArcSwap<Vec<IpAddr>>,
    /// How many tunnels to each origin have been asked for and not yet opened.
    awaited: Mutex<HashMap<Arc<Origin>, usize>>,
}

/// Counts a tunnel as awaited, until it is dropped.
pub(super) struct Awaited<'a>(&'a Proxy, &'a Arc<Origin>);

impl Proxy {
    /// One that is known by name has no address until [`Self::resolve`].
    pub(super) fn new(url: ProxyUrl) -> Self {
        Self {
            addresses: ArcSwap::from_pointee(fixed_addresses(&url.host).unwrap_or_default()),
            url,
            awaited: Mutex::default(),
        }
    }

    /// A lookup that finds nothing leaves the earlier addresses. Says whether there are any.
    pub async fn resolve(&self) -> bool {
        let found = addresses_of(&self.url.host, false).await;
        if !found.is_empty() {
            self.addresses.store(Arc::new(found));
        }
        !self.addresses.load().is_empty()
    }

    /// Whether a request to `origin` is waiting for the proxy at this moment.
    pub fn is_holding_up(&self, origin: &Origin) -> bool {
        self.awaited.lock().contains_key(origin)
    }

    pub(super) fn await_tunnel<'a>(&'a self, origin: &'a Arc<Origin>) -> Awaited<'a> {
        *self.awaited.lock().entry(Arc::clone(origin)).or_default() += 1;
        Awaited(self, origin)
    }

    pub(super) fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses.load().iter().map(|address| SocketAddr::new(*address, self.url.port)).collect()
    }

    /// Turns a connection to the proxy into one to `destination`.
    pub(super) async fn tunnel(&self, tcp: TcpStream, destination: SocketAddr) -> Result<TcpStream, SendError> {
        let broken = |_| SendError::Proxy(ProxyError::Broken);
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true).max_buf_size(MAX_HEAD_BYTES);
        let (mut sender, connection) = builder.handshake(TokioIo::new(tcp)).await.map_err(broken)?;
        let asking = async {
            let response = sender.send_request(self.request(destination)).await.map_err(broken)?;
            if !response.status().is_success() {
                return Err(refusal(response.status(), response.headers()));
            }
            hyper::upgrade::on(response).await.map_err(broken)
        };
        // `asking` learns of any error of the connection.
        let driving = async { Ok::<_, SendError>(connection.with_upgrades().await.is_ok()) };
        let (upgraded, _) = tokio::try_join!(biased; asking, driving)?;
        // The endpoint has been sent nothing, so it cannot have answered yet.
        let parts = upgraded.downcast::<TokioIo<TcpStream>>().ok().filter(|parts| parts.read_buf.is_empty());
        parts.map(|parts| parts.io.into_inner()).ok_or(SendError::Proxy(ProxyError::Broken))
    }

    fn request(&self, destination: SocketAddr) -> Request<Empty<Bytes>> {
        let authority = destination.to_string();
        let mut request = Request::connect(&authority).header(HOST, &authority);
        if let Some(credentials) = &self.url.credentials {
            let mut value =
                HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(credentials))).expect("it is ASCII");
            value.set_sensitive(true);
            request = request.header(PROXY_AUTHORIZATION, value);
        }
        request.body(Empty::new()).expect("an address is a valid authority")
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        let mut awaited = self.0.awaited.lock();
        if let Some(count @ 2..) = awaited.remove(self.1) {
            awaited.insert(Arc::clone(self.1), count - 1);
        }
    }
}

fn refusal(status: StatusCode, headers: &HeaderMap) -> SendError {
    let says = |(name, word): &(&str, &str)| {
        headers.get_all(*name).iter().any(|value| value.to_str().is_ok_and(|value| value.contains(word)))
    };
    match status {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => SendError::Proxy(ProxyError::Credentials),
        _ if !status.is_server_error() => SendError::Proxy(ProxyError::Refused(status.as_u16())),
        _ if DESTINATION_FAULTS.iter().any(says) => SendError::NoRouteFromProxy,
        _ => SendError::Proxy(ProxyError::Failed(status.as_u16())),
    }
}

//! The endpoint that a tool points at: an in-process server that records what reaches it.

use std::future::{pending, ready};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::server::WebPkiClientVerifier;
use rustls::{HandshakeKind, ServerConfig, SupportedProtocolVersion};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::reply::{self, Response};
use super::{Ca, Gate, Identity, Seen, Wire, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
    /// HTTP/1.1 without TLS.
    Plain,
}

impl Protocol {
    pub const TLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];
}

pub type Stream = Either<TlsStream<TcpStream>, TcpStream>;

pub struct Origin {
    pub addr: SocketAddr,
    protocol: Protocol,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

pub struct Builder {
    protocol: Protocol,
    identity: Identity,
    versions: &'static [&'static SupportedProtocolVersion],
    groups: Vec<&'static dyn SupportedKxGroup>,
    listener: Option<TcpListener>,
    max_streams: u32,
    asks_for_certificates: bool,
    state: Arc<State>,
}

struct State {
    requests: Mutex<Vec<Seen>>,
    accepted: AtomicUsize,
    closed: AtomicUsize,
    orders: broadcast::Sender<Order>,
}

#[derive(Clone, Copy)]
enum Order {
    Close,
    Freeze,
}

impl Origin {
    /// An HTTP/1.1 origin that gives [`reply::fine`] to everything.
    pub async fn start() -> Origin {
        Origin::on(Protocol::Http1).start().await
    }

    /// By default on `127.0.0.1`, with a trusted certificate for it and for `*.example.test`.
    pub fn on(protocol: Protocol) -> Builder {
        Builder {
            protocol,
            identity: Ca::trusted().issue(&["127.0.0.1", "::1", "localhost", "*.example.test"]),
            versions: rustls::ALL_VERSIONS,
            groups: aws_lc_rs::DEFAULT_KX_GROUPS.to_vec(),
            listener: None,
            max_streams: 200,
            asks_for_certificates: false,
            state: Arc::new(State {
                requests: Mutex::default(),
                accepted: AtomicUsize::new(0),
                closed: AtomicUsize::new(0),
                orders: broadcast::Sender::new(16),
            }),
        }
    }

    pub fn url(&self) -> String {
        let scheme = if self.protocol == Protocol::Plain { "http" } else { "https" };
        format!("{scheme}://{}/hook", self.addr)
    }

    /// Its URL with the host written another way.
    pub fn url_at(&self, host: &str) -> String {
        self.url().replace(&self.addr.to_string(), &format!("{host}:{}", self.addr.port()))
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.state.requests.lock().clone()
    }

    #[track_caller]
    pub fn last_request(&self) -> Seen {
        self.requests().pop().expect("a request")
    }

    pub async fn wait_for_requests(&self, count: usize) {
        let what = format!("{count} requests at the origin");
        eventually(&what, async || self.state.requests.lock().len() >= count).await;
    }

    /// TCP connections accepted so far.
    pub fn connections(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        let closed = self.state.closed.load(SeqCst);
        self.connections() - closed
    }

    /// Has each open connection finish its requests and close; HTTP/2 sends GOAWAY.
    pub fn retire_connections(&self) {
        let _ = self.state.orders.send(Order::Close);
    }

    /// Retires the open connections and waits until none is left.
    pub async fn close_connections(&self) {
        self.retire_connections();
        self.wait_for_no_connections().await;
    }

    pub async fn wait_for_no_connections(&self) {
        eventually("the origin's connections to close", async || self.state.closed.load(SeqCst) == self.connections())
            .await;
    }

    /// Leaves each open connection open, but never reads or writes on it again.
    pub fn freeze_connections(&self) {
        let _ = self.state.orders.send(Order::Freeze);
    }
}

impl Builder {
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Takes clients with a certificate of the trusted authority, and those with none.
    pub fn asking_for_certificates(self) -> Self {
        Self { asks_for_certificates: true, ..self }
    }

    pub fn tls12_only(self) -> Self {
        static TLS12: [&SupportedProtocolVersion; 1] = [&rustls::version::TLS12];
        Self { versions: &TLS12, ..self }
    }

    pub fn only_key_exchange(self, group: &'static dyn SupportedKxGroup) -> Self {
        Self { groups: vec![group], ..self }
    }

    pub fn listener(self, listener: TcpListener) -> Self {
        Self { listener: Some(listener), ..self }
    }

    pub fn max_streams(self, max_streams: u32) -> Self {
        Self { max_streams, ..self }
    }

    pub async fn start(self) -> Origin {
        self.reply(|_| reply::fine()).await
    }

    pub async fn reply(self, reply: impl Fn(Seen) -> Response + Send + Sync + 'static) -> Origin {
        self.serve(move |seen| ready(reply(seen))).await
    }

    /// Records each request at once, and answers it when the gate is open.
    pub async fn behind(self, gate: &Gate) -> Origin {
        self.reply_behind(gate, reply::fine).await
    }

    pub async fn reply_behind(
        self,
        gate: &Gate,
        reply: impl Fn() -> Response + Copy + Send + Sync + 'static,
    ) -> Origin {
        let gate = gate.clone();
        self.serve(move |_| {
            let gate = gate.clone();
            async move {
                gate.pass().await;
                reply()
            }
        })
        .await
    }

    pub async fn serve<F>(self, handler: impl Fn(Seen) -> F + Send + Sync + 'static) -> Origin
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let (handler, state, max_streams) = (Arc::new(handler), self.state.clone(), self.max_streams);
        self.script(move |Wire(stream), _| serve_http(stream, max_streams, state.clone(), handler.clone())).await
    }

    /// Reads one request on each connection, writes these bytes, and drops the socket.
    pub async fn raw(self, response: impl Into<Vec<u8>>) -> Origin {
        let response = response.into();
        self.script(move |mut wire, _| {
            let response = response.clone();
            async move {
                wire.message().await;
                wire.send(response).await;
            }
        })
        .await
    }

    /// Hands over each connection after the TLS handshake, with its number from 0.
    /// No requests are recorded.
    pub async fn script<F>(self, script: impl Fn(Wire<Stream>, usize) -> F + Send + Sync + 'static) -> Origin
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let tls = self.acceptor();
        let listener = match self.listener {
            Some(listener) => listener,
            None => TcpListener::bind("127.0.0.1:0").await.unwrap(),
        };
        let addr = listener.local_addr().unwrap();
        let (script, state) = (Arc::new(script), self.state.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let number = state.accepted.fetch_add(1, SeqCst);
                let (tls, script, state) = (tls.clone(), script.clone(), state.clone());
                connections.spawn(async move {
                    let _ = tcp.set_nodelay(true);
                    let stream = match tls {
                        Some(tls) => tls.accept(tcp).await.map(Either::Left),
                        None => Ok(Either::Right(tcp)),
                    };
                    if let Ok(stream) = stream {
                        script(Wire(stream), number).await;
                    }
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        Origin { addr, protocol: self.protocol, state: self.state, _server: AbortOnDropHandle::new(server) }
    }

    fn acceptor(&self) -> Option<TlsAcceptor> {
        let alpn = match self.protocol {
            Protocol::Http1 => "http/1.1",
            Protocol::Http2 => "h2",
            Protocol::Plain => return None,
        };
        let provider = Arc::new(CryptoProvider { kx_groups: self.groups.clone(), ..aws_lc_rs::default_provider() });
        let clients = if self.asks_for_certificates {
            let verifier = WebPkiClientVerifier::builder_with_provider(Ca::trusted().roots().into(), provider.clone());
            verifier.allow_unauthenticated().build().unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(self.versions)
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![self.identity.certificate.clone()], self.identity.key.clone_key())
            .unwrap();
        config.alpn_protocols = vec![alpn.into()];
        Some(Arc::new(config).into())
    }
}

async fn serve_http<H, F>(stream: Stream, max_streams: u32, state: Arc<State>, handler: Arc<H>)
where
    H: Fn(Seen) -> F + Send + Sync + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let session = match &stream {
        Either::Left(tls) => Some(tls.get_ref().1),
        Either::Right(_) => None,
    };
    let server_name = session.and_then(|tls| tls.server_name()).map(str::to_owned);
    let resumed = session.and_then(|tls| tls.handshake_kind()) == Some(HandshakeKind::Resumed);
    let client_certificate = session.and_then(|tls| Some(tls.peer_certificates()?.first()?.to_vec()));
    let mut orders = state.orders.subscribe();

    let service = service_fn(move |request: http::Request<Incoming>| {
        let (state, handler, server_name) = (state.clone(), handler.clone(), server_name.clone());
        let client_certificate = client_certificate.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            let seen = Seen { head, body, server_name, resumed, client_certificate };
            state.requests.lock().push(seen.clone());
            Ok::<_, hyper::Error>(handler(seen).await)
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(max_streams);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    loop {
        tokio::select! {
            // Orders first: a request sent after a freeze must never be served.
            biased;
            Ok(order) = orders.recv() => match order {
                Order::Close => connection.as_mut().graceful_shutdown(),
                Order::Freeze => pending().await,
            },
            _ = connection.as_mut() => return,
        }
    }
}

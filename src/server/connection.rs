//! Serves one connection, in either HTTP version.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::Duration;

use axum::response::Response;
use http::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::activity::{Activity, Overdue};
use super::listener::{Accepted, Listener};
use super::socket::Socket;
use super::turnstile::Turnstile;
use crate::infra::config;

const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 1000;

pub trait Handler: Send + Sync + 'static {
    /// The request is boxed because every `async fn` that it passes through keeps a copy of its own.
    fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> impl Future<Output = Response> + Send;
}

/// What the connections of one listener on one thread share.
pub struct Connections<H> {
    handler: Arc<H>,
    builder: auto::Builder<TokioExecutor>,
    header_timeout: Duration,
    idle_timeout: Duration,
    closing: CancellationToken,
    turnstile: Turnstile,
}

impl<H: Handler> Connections<H> {
    pub fn new(handler: H, settings: &config::Server, closing: CancellationToken) -> Arc<Self> {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(MAX_HEADER_BYTES).header_read_timeout(None).writev(true);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(30))
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES as u32);
        Arc::new(Self {
            handler: Arc::new(handler),
            builder,
            header_timeout: settings.header_timeout_secs.get(),
            idle_timeout: settings.idle_timeout_secs.get(),
            closing,
            turnstile: Turnstile::start(),
        })
    }

    /// For a listener whose connections all stay on this thread.
    pub async fn accept_from(self: Arc<Self>, listener: Listener) {
        loop {
            self.spawn(listener.accept().await);
        }
    }

    pub fn spawn(self: &Arc<Self>, accepted: Accepted) {
        let Ok(tcp) = tokio::net::TcpStream::from_std(accepted.tcp) else { return };
        let (this, activity) = (Arc::clone(self), Arc::<Activity>::default());
        let socket = Socket::new(tcp, Arc::clone(&activity), accepted.slot);
        match accepted.tls {
            None => tokio::spawn(this.serve(socket, activity)),
            Some(tls) => tokio::spawn(async move {
                let handshake = tokio::time::timeout(this.header_timeout, tls.accept(socket));
                if let Some(Ok(Ok(stream))) = this.closing.run_until_cancelled(handshake).await {
                    this.serve(stream, activity).await;
                }
            }),
        };
    }

    /// `None` if the listener is closing.
    async fn watch(self: Arc<Self>, activity: Arc<Activity>) -> Option<Overdue> {
        self.closing.run_until_cancelled(activity.overdue(self.header_timeout, self.idle_timeout)).await
    }

    async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        activity: Arc<Activity>,
    ) {
        let service = service_fn(|request: Request<Incoming>| {
            let (busy, handler) = (activity.begin(request.version()), Arc::clone(&self.handler));
            let request = Box::new(request);
            async move {
                let _busy = busy;
                Ok::<_, Infallible>(handler.handle(request).await)
            }
        });
        let mut connection = pin!(self.builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        // A task of its own, or its timer would be polled several times for each request.
        let watching = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self).watch(Arc::clone(&activity))));
        let (mut turnstile, mut awaits_request) = (self.turnstile.clone(), true);
        let serving = poll_fn(|context| {
            if awaits_request {
                ready!(turnstile.poll_pass(context));
            }
            let polled = connection.as_mut().poll(context);
            awaits_request = !activity.is_busy();
            polled
        });
        tokio::select! {
            biased;
            _ = serving => return,
            overdue = watching => if matches!(overdue, Ok(Some(Overdue::Headers))) {
                return;
            },
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            _ = activity.overdue(self.header_timeout, self.header_timeout) => {}
        }
    }
}

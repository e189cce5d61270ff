//! TLS towards endpoints: always verified, with sessions resumed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use rustls::ClientConfig;
use rustls::client::{KeyShareSelection, KeyShareSelector, Resumption};
use rustls::crypto::SupportedKxGroup;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::error::{CERTIFICATE_REFUSED, refuses_our_certificate};
use super::read_ahead::ReadAhead;
use super::verifier::Verifier;
use super::{Identity, SendError};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tls;
use crate::model::host::Host;

pub struct Tls {
    anonymous: Arc<ClientConfig>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// An older connection may have been verified by a root that is no longer trusted.
    pub(super) trusted_since: Instant,
}

impl Tls {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        let builder = tls::client_builder();
        let verifier = Verifier::new(extra_roots.clone(), Arc::clone(builder.crypto_provider()))
            .map_err(|error| format!("cannot load the trusted roots ({error}); see egress.ca_files"))?;
        // "Dangerous" is rustls' name for any verifier but its own.
        let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        config.alpn_protocols = tls::http_protocols();
        config.kx_selector = &EveryKeyShare;
        config.resumption = Resumption::in_memory_sessions(4096);
        Ok(Self { anonymous: Arc::new(config), extra_roots, trusted_since: Instant::now() })
    }

    pub(super) fn following(self, earlier: &Self) -> Self {
        let keeps_every_root = earlier.extra_roots.iter().all(|root| self.extra_roots.contains(root));
        Self { trusted_since: if keeps_every_root { earlier.trusted_since } else { Instant::now() }, ..self }
    }

    pub(super) async fn handshake(
        &self,
        host: &Host,
        identity: Option<&Identity>,
        http1_only: bool,
        tcp: TcpStream,
    ) -> Result<Transport, SendError> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.clone()).expect("a `Host` holds a valid DNS name"),
            Host::Address(address) => ServerName::from(address.to_canonical()),
        };
        let (started, _span) = (Instant::now(), crate::infra::telemetry::traces::step("tls"));
        let mut config =
            identity.map_or_else(|| Arc::clone(&self.anonymous), |identity| identity.apply_to(&self.anonymous).into());
        if http1_only {
            Arc::make_mut(&mut config).alpn_protocols.retain(|protocol| protocol != b"h2");
        }
        let connecting = TlsConnector::from(config).connect(name, ReadAhead::new(tcp));
        let stream = connecting.await.map_err(|error| SendError::handshaking(&error))?;
        METRICS.tls_duration.observe(started.elapsed().as_secs_f64());
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Transport { stream: Box::new(TlsConnection { tls: stream, refused: false }), http2 })
    }
}

/// Offers a new host a key share of every group, since asking for another would cost it a round trip. rustls would
/// leave out X25519 and P-256, and many servers take only one of those.
#[derive(Debug)]
struct EveryKeyShare;

impl KeyShareSelector for EveryKeyShare {
    fn select_key_shares(&self, last_used: Option<usize>, groups: &[&dyn SupportedKxGroup]) -> KeyShareSelection {
        let offered = last_used.map_or(0..groups.len(), |group| group..group + 1);
        offered.fold(KeyShareSelection::new(), KeyShareSelection::with)
    }
}

pub(super) struct Transport {
    pub stream: Box<dyn Stream>,
    pub http2: bool,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A TLS stream that tells a refused client certificate from the other ways in which a connection ends.
struct TlsConnection {
    tls: TlsStream<ReadAhead>,
    refused: bool,
}

impl TlsConnection {
    /// A write can meet the reset that followed an alert before anyone has read the alert.
    /// It is then left to the next read, since h2 tells its streams the cause only of a failed read.
    fn explain<T>(&mut self, written: io::Result<T>, context: &mut Context) -> Poll<io::Result<T>> {
        if written.is_ok() || self.refused {
            return Poll::Ready(written);
        }
        self.tls.get_mut().0.read_after_reset();
        let read = Pin::new(&mut *self).poll_read(context, &mut ReadBuf::new(&mut [0]));
        self.refused = matches!(read, Poll::Ready(Err(error)) if error.kind() == CERTIFICATE_REFUSED);
        if !self.refused {
            return Poll::Ready(written);
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl AsyncRead for TlsConnection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.refused {
            return Poll::Ready(Err(CERTIFICATE_REFUSED.into()));
        }
        Poll::Ready(match ready!(Pin::new(&mut self.tls).poll_read(context, buffer)) {
            // Many servers close without `close_notify`. HTTP's own framing still catches a short body.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            Err(error) if refuses_our_certificate(&error) => Err(CERTIFICATE_REFUSED.into()),
            other => other,
        })
    }
}

impl AsyncWrite for TlsConnection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.tls).poll_write(context, bytes));
        self.explain(written, context)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.tls).poll_flush(context));
        self.explain(flushed, context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tls).poll_shutdown(context)
    }
}

//! Why a request got no answer, and whether the endpoint may have acted on it.

use std::error::Error;
use std::io;

use rustls::{AlertDescription, CertificateError, PeerIncompatible};

use super::Rule;

/// The same on Linux and macOS, and without an `ErrorKind`.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

/// Each message continues a subject such as "The tool's endpoint", and names no address.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("is not allowed: its URL {} (rule {})", .0.explanation(), .0.name())]
    Blocked(Rule),
    #[error("has a host name that does not resolve")]
    NoSuchHost,
    #[error("has a host name whose DNS lookup failed")]
    DnsFailed,
    #[error("refused the connection")]
    Refused,
    #[error("could not be connected to")]
    NoRoute,
    #[error("could not be connected to through the gateway's proxy")]
    NoRouteFromProxy,
    #[error("could not be connected to, because the gateway's proxy {0}")]
    Proxy(ProxyError),
    #[error("could not be connected to, because the gateway has too many files open")]
    NoDescriptors,
    #[error("failed the TLS handshake: {0}")]
    Tls(&'static str),
    /// The connection ended before the request was written, or HTTP/2 said it was not processed.
    #[error("kept turning the request away unprocessed")]
    Unprocessed,
    #[error("asked for HTTP/1.1, and could not be reached with it")]
    Http1Required,
    #[error("closed the connection without answering")]
    Lost,
    #[error("sent something that is not a valid HTTP answer")]
    Malformed,
    #[error("sent more headers, or longer ones, than the gateway reads")]
    HeadTooLong,
    #[error("sent headers that could not be held, because the gateway is short of memory")]
    NoMemory,
}

/// Each message continues "The gateway's proxy", and names neither its address nor its credentials.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ProxyError {
    #[error("could not be reached")]
    Unreachable,
    #[error("did not accept the gateway's credentials (HTTP 407)")]
    Credentials,
    #[error("refused to connect there (HTTP {0})")]
    Refused(u16),
    #[error("failed (HTTP {0})")]
    Failed(u16),
    #[error("closed the connection, or did not answer as a proxy does")]
    Broken,
    #[error("did not open a connection in time")]
    Late,
}

impl ProxyError {
    pub const REASONS: [&str; 6] = ["unreachable", "credentials", "refused", "failed", "broken", "late"];

    /// Its label in the metrics.
    pub fn reason(self) -> &'static str {
        let [unreachable, credentials, refused, failed, broken, late] = Self::REASONS;
        match self {
            Self::Unreachable => unreachable,
            Self::Credentials => credentials,
            Self::Refused(_) => refused,
            Self::Failed(_) => failed,
            Self::Broken => broken,
            Self::Late => late,
        }
    }

    /// Whether the proxy would say the same a moment later.
    pub fn is_a_refusal(self) -> bool {
        matches!(self, Self::Credentials | Self::Refused(_))
    }
}

impl SendError {
    pub const CLOSED_IN_HANDSHAKE: Self = Self::Tls("it closed the connection");

    pub fn may_have_been_processed(self) -> bool {
        matches!(self, Self::Lost | Self::Malformed | Self::HeadTooLong | Self::NoMemory)
    }

    pub fn is_own_fault(self) -> bool {
        matches!(self, Self::NoDescriptors | Self::NoMemory | Self::Proxy(_))
    }

    /// An error that says that nothing was sent must not hide an earlier send that was lost.
    pub(super) fn after(self, was_lost: bool) -> Self {
        if was_lost && !self.may_have_been_processed() { Self::Lost } else { self }
    }

    pub(super) fn connecting(error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(ENFILE | EMFILE) => Self::NoDescriptors,
            _ if error.kind() == io::ErrorKind::ConnectionRefused => Self::Refused,
            _ => Self::NoRoute,
        }
    }

    pub(super) fn handshaking(error: &io::Error) -> Self {
        tls_cause(error).map_or(Self::CLOSED_IN_HANDSHAKE, |cause| Self::Tls(explain_handshake(cause)))
    }

    pub(super) fn http1(error: &hyper::Error) -> Self {
        if error.is_parse() {
            return if error.is_parse_too_large() { Self::HeadTooLong } else { Self::Malformed };
        }
        error.source().and_then(|source| source.downcast_ref()).map_or(Self::Lost, Self::transport)
    }

    pub(super) fn http2(error: &h2::Error) -> Self {
        match (error.get_io(), error.reason()) {
            (Some(error), _) => Self::transport(error),
            _ if error.is_library() => Self::Malformed,
            _ if !error.is_remote() => Self::Lost,
            // A server says this in place of handling the request, and curl too resends any method after it.
            (_, Some(h2::Reason::HTTP_1_1_REQUIRED)) => Self::Http1Required,
            (_, Some(h2::Reason::REFUSED_STREAM)) => Self::Unprocessed,
            // Whatever its reason, h2 gives a GOAWAY only to the streams past the last one that the peer will process.
            _ if error.is_go_away() => Self::Unprocessed,
            _ => Self::Lost,
        }
    }

    /// For an HTTP/2 connection that failed before it took the request.
    pub(super) fn http2_unsent(error: &h2::Error) -> Self {
        Some(Self::http2(error)).filter(|error| !error.may_have_been_processed()).unwrap_or(Self::Unprocessed)
    }

    fn transport(error: &io::Error) -> Self {
        match error.kind() {
            CERTIFICATE_REFUSED => Self::Tls(WANTS_CERTIFICATE),
            // `head_meter` gives these two.
            io::ErrorKind::OutOfMemory => Self::NoMemory,
            io::ErrorKind::InvalidInput => Self::Malformed,
            _ => Self::Lost,
        }
    }
}

const WANTS_CERTIFICATE: &str = "it wants a client certificate that it trusts";

/// Says what the endpoint's owner has to change.
fn explain_handshake(cause: &rustls::Error) -> &'static str {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion, UnrecognisedName};
    use PeerIncompatible::{ServerDoesNotSupportTls12Or13, ServerTlsVersionIsDisabledByOurConfig};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    match cause {
        InvalidCertificate(fault) => explain_certificate(fault),
        InvalidMessage(_) => "it does not speak TLS",
        AlertReceived(ProtocolVersion)
        | rustls::Error::PeerIncompatible(ServerDoesNotSupportTls12Or13 | ServerTlsVersionIsDisabledByOurConfig) => {
            "its TLS version is too old; its owner must turn on TLS 1.2 or 1.3"
        }
        // Under TLS 1.2, this alert also stands for a missing client certificate.
        AlertReceived(HandshakeFailure | InsufficientSecurity) => {
            "it has no cipher in common with the gateway, or wants a client certificate; its owner must turn on TLS 1.3, \
             or ECDHE with AES-GCM or ChaCha20, since CBC ciphers are not offered"
        }
        AlertReceived(UnrecognisedName) => "it does not serve this host name",
        AlertReceived(alert) if is_about_our_certificate(*alert) => WANTS_CERTIFICATE,
        _ => "the two sides could not agree",
    }
}

fn explain_certificate(fault: &CertificateError) -> &'static str {
    use CertificateError::*;
    match fault {
        Expired | ExpiredContext { .. } => "its certificate has expired; its owner must renew it",
        NotValidYet | NotValidYetContext { .. } => "its certificate is not valid yet",
        NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "its certificate lists no host name; its owner must add a subject alternative name"
        }
        NotValidForName | NotValidForNameContext { .. } => "its certificate is for another host name",
        UnknownIssuer => {
            "its certificate is not trusted, because its issuer is unknown; its owner must serve the full chain, with \
             each intermediate certificate, from a trusted authority"
        }
        UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "its certificate is not trusted, because it is signed with an outdated algorithm; its owner must replace it"
        }
        _ => "its certificate is not trusted; its owner must serve one that a trusted authority issued for a server",
    }
}

/// h2 keeps only the kind of an error, so this one, which no socket gives, stands for the alert.
pub(super) const CERTIFICATE_REFUSED: io::ErrorKind = io::ErrorKind::ReadOnlyFilesystem;

/// Under TLS 1.3 a server's verdict on our certificate arrives in place of the first answer.
pub(super) fn refuses_our_certificate(error: &io::Error) -> bool {
    matches!(tls_cause(error), Some(rustls::Error::AlertReceived(alert)) if is_about_our_certificate(*alert))
}

fn is_about_our_certificate(alert: AlertDescription) -> bool {
    use AlertDescription::{BadCertificate, CertificateExpired, CertificateRequired, UnknownCA};
    matches!(alert, CertificateRequired | BadCertificate | CertificateExpired | UnknownCA)
}

fn tls_cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

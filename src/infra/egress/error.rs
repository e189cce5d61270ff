//! Why a request got no answer, and whether the endpoint may have acted on it.

use std::error::Error;
use std::io;

use rustls::{AlertDescription, CertificateError};

use super::Rule;

/// The same on Linux and macOS, and without an `ErrorKind`.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

/// Each message continues "The tool's endpoint", and names no address.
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
    #[error("could not be connected to, because the gateway has too many files open")]
    NoDescriptors,
    #[error("failed the TLS handshake: {0}")]
    Tls(&'static str),
    /// The connection ended before the request was written, or HTTP/2 said it was not processed.
    #[error("kept turning the request away unprocessed")]
    Unprocessed,
    #[error("closed the connection without answering")]
    Lost,
    #[error("sent something that is not a valid HTTP answer")]
    Malformed,
}

impl SendError {
    pub const CLOSED_IN_HANDSHAKE: Self = Self::Tls("it closed the connection");

    pub fn may_have_been_processed(self) -> bool {
        matches!(self, Self::Lost | Self::Malformed)
    }

    pub(super) fn connecting(error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(ENFILE | EMFILE) => Self::NoDescriptors,
            _ if error.kind() == io::ErrorKind::ConnectionRefused => Self::Refused,
            _ => Self::NoRoute,
        }
    }

    pub(super) fn handshaking(error: &io::Error) -> Self {
        Self::Tls(match tls_cause(error) {
            Some(rustls::Error::InvalidCertificate(fault)) => match fault {
                CertificateError::Expired | CertificateError::ExpiredContext { .. } => "its certificate has expired",
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                    "its certificate is for another host name"
                }
                _ => "its certificate is not trusted",
            },
            Some(rustls::Error::InvalidMessage(_)) => "it does not speak TLS",
            Some(_) => "the two sides could not agree",
            None => return Self::CLOSED_IN_HANDSHAKE,
        })
    }

    pub(super) fn http1(error: &hyper::Error) -> Self {
        if error.is_parse() {
            return Self::Malformed;
        }
        error.source().and_then(|source| source.downcast_ref()).map_or(Self::Lost, Self::transport)
    }

    pub(super) fn http2(error: &h2::Error) -> Self {
        let turned_away = match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => true,
            // h2 gives this to the streams past the last one that the peer will process.
            Some(h2::Reason::NO_ERROR) => error.is_go_away(),
            _ => false,
        };
        match error.get_io() {
            Some(error) => Self::transport(error),
            None if turned_away && error.is_remote() => Self::Unprocessed,
            None if error.is_library() => Self::Malformed,
            None => Self::Lost,
        }
    }

    /// For an HTTP/2 connection that failed before it took the request.
    pub(super) fn http2_unsent(error: &h2::Error) -> Self {
        error.get_io().map(Self::transport).filter(|error| *error != Self::Lost).unwrap_or(Self::Unprocessed)
    }

    fn transport(error: &io::Error) -> Self {
        if error.kind() == CERTIFICATE_REFUSED {
            Self::Tls("it wants a client certificate that it trusts")
        } else {
            Self::Lost
        }
    }
}

/// h2 keeps only the kind of an error, so this one, which no socket gives, stands for the alert.
pub(super) const CERTIFICATE_REFUSED: io::ErrorKind = io::ErrorKind::ReadOnlyFilesystem;

/// Under TLS 1.3 a server's verdict on our certificate arrives in place of the first answer.
pub(super) fn refuses_our_certificate(error: &io::Error) -> bool {
    use AlertDescription::{BadCertificate, CertificateExpired, CertificateRequired, UnknownCA};
    matches!(
        tls_cause(error),
        Some(rustls::Error::AlertReceived(CertificateRequired | BadCertificate | CertificateExpired | UnknownCA))
    )
}

fn tls_cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

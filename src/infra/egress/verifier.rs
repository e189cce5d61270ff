//! Decides whether an endpoint's certificate is trusted: by the platform's rules, or because the operator listed it.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug)]
pub struct Verifier {
    platform: rustls_platform_verifier::Verifier,
    /// From `egress.ca_files`.
    listed: Vec<CertificateDer<'static>>,
}

impl Verifier {
    pub fn new(listed: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        Ok(Self {
            platform: rustls_platform_verifier::Verifier::new_with_extra_roots(listed.clone(), provider)?,
            listed,
        })
    }
}

/// `openssl req -x509` marks its certificate as an authority's, which the platform's rules refuse for a server. It also
/// names the host only in the common name, unless told otherwise. curl takes both.
fn verify_listed(certificate: &CertificateDer, host: &ServerName, now: UnixTime) -> Result<(), Error> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    match now.as_secs() as i64 {
        now if now < parsed.validity().not_before.timestamp() => return Err(CertificateError::NotValidYet.into()),
        now if now > parsed.validity().not_after.timestamp() => return Err(CertificateError::Expired.into()),
        _ => {}
    }
    if !matches!(parsed.subject_alternative_name(), Ok(None)) {
        return verify_server_name(&ParsedCertificate::try_from(certificate)?, host);
    }
    let (host, name) = (host.to_str(), parsed.subject().iter_common_name().last().and_then(|name| name.as_str().ok()));
    let wildcard = host.split_once('.').filter(|_| host.parse::<std::net::IpAddr>().is_err());
    let names_host = |name: &str| {
        name.eq_ignore_ascii_case(&host)
            || wildcard.is_some_and(|(_, parent)| name.eq_ignore_ascii_case(&format!("*.{parent}")))
    };
    if name.is_some_and(names_host) { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.listed.iter().any(|listed| listed == certificate) {
            return verify_listed(certificate, host, now).map(|()| ServerCertVerified::assertion());
        }
        self.platform.verify_server_cert(certificate, intermediates, host, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.platform.supported_verify_schemes()
    }
}

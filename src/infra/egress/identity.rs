//! A tool's client certificate.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::infra::tls;
use crate::model::refusal::Refusal;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

/// Neither connections nor TLS sessions are shared between two of these.
pub struct Identity {
    pub(super) serial: NonZero<u64>,
    key: Arc<CertifiedKey>,
    resolver: Arc<SingleCertAndKey>,
    sessions: Resumption,
}

impl Identity {
    pub fn parse(certificate: &str, private_key: &str) -> Result<Self, Refusal> {
        let bad_certificate = || Refusal::invalid("auth.certificate", "must hold X.509 version 3 certificates in PEM");
        let bad_key = |problem| Refusal::invalid("auth.private_key", problem);
        let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(certificate.as_bytes()).map(Result::ok).collect();
        let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(bad_certificate)?;
        let unusable = "must be an RSA (2048 bits or more), ECDSA or Ed25519 key in PEM, without a passphrase";
        let key = PrivateKeyDer::from_pem_slice(private_key.as_bytes()).map_err(|_| bad_key(unusable))?;
        let key = Arc::new(CertifiedKey::from_der(chain, key, &tls::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => bad_key("does not belong to the first certificate"),
            rustls::Error::InvalidCertificate(_) => bad_certificate(),
            _ => bad_key(unusable),
        })?);
        Ok(Self {
            serial: NonZero::new(NEXT_SERIAL.fetch_add(1, Relaxed)).expect("it starts at one"),
            resolver: Arc::new(Arc::clone(&key).into()),
            key,
            sessions: Resumption::in_memory_sessions(16),
        })
    }

    pub fn certificate_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        self.key
            .cert
            .iter()
            .map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config))
            .collect()
    }

    pub(super) fn apply_to(&self, anonymous: &ClientConfig) -> ClientConfig {
        let mut config = anonymous.clone();
        config.client_auth_cert_resolver = Arc::clone(&self.resolver) as _;
        config.resumption = self.sessions.clone();
        config
    }
}

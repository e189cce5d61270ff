//! The settings that name PEM files.

use std::fmt::Display;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::{Egress, Fault, Server, read_text};
use crate::infra::tls;

pub fn extra_roots(settings: &Egress) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let files = settings.ca_files.iter().map(|path| read_certificates("egress.ca_files", path));
    Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
}

/// `None` if the API is served in the clear.
pub fn listener_tls(settings: &Server) -> Result<Option<TlsAcceptor>, Fault> {
    const CERT: &str = "server.tls_cert";
    const KEY: &str = "server.tls_key";
    let (cert_path, key_path) = match (settings.tls_cert.as_str(), settings.tls_key.as_str()) {
        ("", "") => return Ok(None),
        ("", _) => return Err((KEY, format!("needs {CERT} too"))),
        (_, "") => return Err((CERT, format!("needs {KEY} too"))),
        paths => paths,
    };
    let chain = read_certificates(CERT, cert_path)?;
    let text = read_text(key_path.as_ref()).map_err(|error| unusable(KEY, key_path, error))?;
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| unusable(KEY, key_path, "it holds no PEM private key without a passphrase"))?;
    let config = tls::server(chain, key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => unusable(KEY, key_path, "it is not the first certificate's key"),
        rustls::Error::InvalidCertificate(_) => unusable(CERT, cert_path, error),
        _ => unusable(KEY, key_path, error),
    })?;
    Ok(Some(config.into()))
}

fn read_certificates(key: &'static str, path: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let text = read_text(path.as_ref()).map_err(|error| unusable(key, path, error))?;
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    match certificates {
        Ok(certificates) if certificates.is_empty() => Err(unusable(key, path, "it holds no PEM certificate")),
        other => other.map_err(|error| unusable(key, path, error)),
    }
}

fn unusable(key: &'static str, path: &str, why: impl Display) -> Fault {
    (key, format!("cannot use {path}: {why}"))
}

//! The settings that SIGHUP reads again: the egress policy and the certificates.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::error::StartError;
use super::listener::Listener;
use crate::infra::config::{Config, ConfigError, extra_roots, listener_tls};
use crate::infra::egress::{Egress, Tls};
use crate::infra::telemetry::metrics::METRICS;

/// No connection is accepted meanwhile.
const PROXY_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the settings come from, at the start and at each reload.
pub struct ConfigSource {
    pub load: Box<dyn Fn() -> Result<Config, ConfigError>>,
    /// Trusted beside the configured roots.
    pub more_roots: Vec<CertificateDer<'static>>,
}

impl ConfigSource {
    /// TLS towards endpoints, and for the API's listener.
    pub(super) fn certificates(&self, config: &Config) -> Result<(Tls, Option<TlsAcceptor>), StartError> {
        let unusable = |(key, problem)| StartError(format!("{key}: {problem}"));
        let roots = [extra_roots(&config.egress).map_err(unusable)?, self.more_roots.clone()].concat();
        Ok((Tls::new(roots).map_err(StartError)?, listener_tls(&config.server).map_err(unusable)?))
    }

    pub(super) async fn reload(&self, egress: &Egress, api: &mut Listener) {
        let reloaded = self.apply(egress, api).await;
        METRICS.config_reloads.with_label_values(&[if reloaded.is_ok() { "ok" } else { "failed" }]).inc();
        match reloaded {
            Ok(()) => tracing::info!("reloaded the egress policy and the certificates"),
            Err(StartError(error)) => tracing::error!(error, "cannot reload; the old settings stay"),
        }
    }

    /// Changes everything or nothing.
    async fn apply(&self, egress: &Egress, api: &mut Listener) -> Result<(), StartError> {
        let config = (self.load)()?;
        let (outward, inward) = self.certificates(&config)?;
        // A file that was caught half written must not send the next caller's key in the clear.
        if inward.is_some() != api.tls.is_some() {
            return Err(StartError("server.tls_cert: turning TLS on or off takes a restart".into()));
        }
        let before = egress.policy();
        let policy = before.with_settings(config.egress);
        if let Some(proxy) = policy.proxy().filter(|proxy| !before.proxy().is_some_and(|old| Arc::ptr_eq(old, proxy)))
            && timeout(PROXY_LOOKUP_TIMEOUT, proxy.resolve()).await != Ok(true)
        {
            return Err(StartError("egress.proxy: its host does not resolve".into()));
        }
        api.tls = inward;
        egress.change_tls(outward);
        egress.set_policy(policy);
        Ok(())
    }
}

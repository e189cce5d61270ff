//! The settings that SIGHUP reads again: the egress policy and the certificates.

use rustls::pki_types::CertificateDer;
use tokio_rustls::TlsAcceptor;

use super::{Listener, StartError};
use crate::infra::config::{Config, ConfigError};
use crate::infra::egress::Tls;
use crate::infra::telemetry::metrics::METRICS;
use crate::service::gateway::Gateway;

/// Where the settings come from, at the start and at each reload.
pub struct Source {
    pub load: Box<dyn Fn() -> Result<Config, ConfigError>>,
    /// Trusted beside the configured roots.
    pub more_roots: Vec<CertificateDer<'static>>,
}

impl Source {
    /// TLS towards endpoints, and for the API's listener.
    pub(super) fn certificates(&self, config: &Config) -> Result<(Tls, Option<TlsAcceptor>), StartError> {
        let unusable = |(key, problem)| StartError(format!("{key}: {problem}"));
        let roots = [config.egress.extra_roots().map_err(unusable)?, self.more_roots.clone()].concat();
        Ok((Tls::new(roots).map_err(StartError)?, config.server.tls().map_err(unusable)?))
    }

    pub(super) fn reload(&self, gateway: &Gateway, api: &mut Listener) {
        let reloaded = self.apply(gateway, api);
        METRICS.config_reloads.with_label_values(&[if reloaded.is_ok() { "ok" } else { "failed" }]).inc();
        match reloaded {
            Ok(()) => tracing::info!("reloaded the egress policy and the certificates"),
            Err(StartError(error)) => tracing::error!(error, "cannot reload; the old settings stay"),
        }
    }

    /// Changes everything or nothing.
    fn apply(&self, gateway: &Gateway, api: &mut Listener) -> Result<(), StartError> {
        let config = (self.load)()?;
        let (outward, inward) = self.certificates(&config)?;
        // A file that was caught half written must not send the next caller's key in the clear.
        if inward.is_some() != api.tls.is_some() {
            return Err(StartError("server.tls_cert: turning TLS on or off takes a restart".into()));
        }
        api.tls = inward;
        gateway.egress.change_tls(outward);
        gateway.egress.change_policy(|policy| policy.with_settings(config.egress));
        Ok(())
    }
}

//! The origin at which browsers reach the gateway.

use http::header::HOST;
use http::{HeaderMap, Uri};

use crate::infra::config::{Config, WebOrigin};
use crate::model::refusal::{Code, Refusal};

#[derive(Clone)]
pub struct PublicOrigin {
    configured: Option<WebOrigin>,
    own_scheme: &'static str,
}

impl PublicOrigin {
    pub fn new(config: &Config) -> Self {
        Self { configured: config.console.origin(), own_scheme: config.server.scheme() }
    }

    /// `console.public_url`, or else the one that the request was sent to.
    pub fn of(&self, uri: &Uri, headers: &HeaderMap) -> Result<String, Refusal> {
        let origin = self.configured.clone().or_else(|| requested(self.own_scheme, uri, headers));
        let unknown =
            || Refusal::new(Code::Validation, "The request names no valid host, and console.public_url is not set.");
        origin.map(|origin| origin.as_str().to_owned()).ok_or_else(unknown)
    }

    /// Whether a page at `origin` is the gateway's own. A proxy may end TLS, so the request does not tell the scheme.
    pub fn is_own(&self, origin: &str, uri: &Uri, headers: &HeaderMap) -> bool {
        let requested = ["https", "http"].map(|scheme| requested(scheme, uri, headers));
        requested.iter().chain([&self.configured]).flatten().any(|own| own.as_str() == origin)
    }
}

fn requested(scheme: &str, uri: &Uri, headers: &HeaderMap) -> Option<WebOrigin> {
    let host = uri.authority().map(|authority| authority.as_str()).or_else(|| headers.get(HOST)?.to_str().ok())?;
    format!("{scheme}://{host}").try_into().ok()
}

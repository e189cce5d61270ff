//! Webhook tools: build the request, sign it, send it, shape the answer.

mod breaker;
mod exchange;
mod mapped;
mod media;
mod oauth;
pub mod read;
pub mod sign;
mod taken_names;
mod template;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

pub use exchange::{Exchange, status_problem};
use mapped::Filled;
use oauth::OAuth;
use sign::Signer;
pub use template::{Template, placeholders};

use crate::base::clock;
use crate::infra::egress::{Identity, Origins, Outbound, ToolUrl};
use crate::model::call::{CallKey, Invocation};
use crate::model::id;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::{Keyring, SealError};
use crate::model::tool::auth::Auth;
use crate::model::tool::headers::{self, Headers, Sending};
use crate::model::tool::{Delivery, ToolRecord};

pub const CALLER_NUMBER: &str = "caller_number";
pub const CALLED_NUMBER: &str = "called_number";
pub const SIGNATURE: HeaderName = HeaderName::from_static("x-tool-signature");
const REQUEST_SIGNATURE: HeaderName = HeaderName::from_static("x-tool-request-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TEST: HeaderName = HeaderName::from_static("x-tool-test");
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const OUR_USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

/// All that sending to one tool needs, prepared when the tool is loaded.
pub struct Endpoint {
    url: ToolUrl,
    own_headers: Vec<(HeaderName, HeaderValue)>,
    /// Without one, the envelope is sent.
    template: Option<Box<Template>>,
    signer: Option<Signer>,
    identity: Option<Box<Identity>>,
    oauth: Option<Box<OAuth>>,
    at_most_once: bool,
    pub breaker: breaker::Breaker,
}

impl Endpoint {
    pub fn new(tool: &ToolRecord, keyring: &Keyring) -> Result<Self, Refusal> {
        let secrets = keyring.open(tool.secret_place(), tool.sealed_secret.as_ref().ok_or(SealError::Unreadable)?)?;
        let own_headers: Option<Headers> =
            tool.sealed_headers.as_ref().map(|sealed| keyring.open(tool.headers_place(), sealed)).transpose()?;
        let definition = &tool.definition;
        let written = definition.url.as_deref().unwrap_or_default();
        let url = parse_url("url", written)?;
        let template = definition.request.as_ref().map(|map| Template::new(map, &url, written)).transpose()?;
        let mut endpoint = Self {
            signer: Some(Signer::new(&secrets, definition.signature_scheme)),
            at_most_once: definition.delivery == Delivery::AtMostOnce,
            ..Self::unsigned(url, &headers::parse(&own_headers.unwrap_or_default(), Sending::Mapped)?, template)
        };
        let auth_secret = || keyring.open::<String>(tool.auth_place(), tool.sealed_auth.as_deref().unwrap_or_default());
        match definition.auth.as_deref() {
            None => {}
            Some(Auth::Mtls { certificate }) => {
                endpoint.identity = Some(Box::new(Identity::parse(certificate, &auth_secret()?)?))
            }
            Some(Auth::Oauth2ClientCredentials { token_url, client_id, scope }) => {
                let url = parse_url("auth.token_url", token_url)?;
                endpoint.oauth = Some(Box::new(OAuth::new(url, client_id, &auth_secret()?, scope.as_deref())));
            }
        }
        Ok(endpoint)
    }

    /// For a tool that is not saved, and so has no secret yet.
    pub fn unsigned(url: ToolUrl, own_headers: &HeaderMap, template: Option<Template>) -> Self {
        Self {
            url,
            own_headers: listed(own_headers),
            template: template.map(Box::new),
            signer: None,
            identity: None,
            oauth: None,
            at_most_once: false,
            breaker: Default::default(),
        }
    }

    pub fn sharing_origin(mut self, origins: &Origins) -> Self {
        self.url.origin = origins.share(self.url.origin);
        self
    }

    /// Whether a request could be made of the call. The error is a sentence for the model, without its full stop.
    pub fn check(&self, invocation: &Invocation) -> Result<(), String> {
        self.template.as_ref().map_or(Ok(()), |template| template.fill(invocation, &mut HeaderMap::new()).map(drop))
    }

    pub fn request<'a>(&'a self, org: &'a str, invocation: &Invocation, key: CallKey) -> Result<Outbound<'a>, String> {
        let mut headers = common_headers();
        headers.insert(IDEMPOTENCY_KEY, id::unique_header(key.to_hex()));
        if invocation.test {
            headers.insert(TEST, HeaderValue::from_static("true"));
        }
        for (name, value) in &self.own_headers {
            headers.insert(name, value.clone());
        }
        let Filled { method, target, body } = match &self.template {
            Some(template) => template.fill(invocation, &mut headers)?,
            None => {
                headers.insert(CONTENT_TYPE, JSON);
                Filled { method: Method::POST, target: self.url.target.clone(), body: Some(invocation.envelope()) }
            }
        };
        let mut request = Outbound {
            org,
            origin: &self.url.origin,
            identity: self.identity.as_deref(),
            method,
            target,
            headers,
            body,
        };
        self.sign(&mut request);
        Ok(request)
    }

    fn sign(&self, request: &mut Outbound) {
        let Some(signer) = &self.signer else { return };
        let body = request.body.as_deref().unwrap_or_default();
        let now = clock::now();
        request.headers.insert(SIGNATURE, signer.sign(now, &[body]));
        if self.template.is_some() {
            let line = format!("{} {}\n", request.method, request.target);
            request.headers.insert(REQUEST_SIGNATURE, signer.sign(now, &[line.as_bytes(), body]));
        }
        if let Some(standard) = &signer.standard_webhooks {
            let id = request.headers[IDEMPOTENCY_KEY].clone();
            request.headers.extend(standard.headers(now, id, body));
        }
    }
}

pub fn parse_url(field: &str, text: &str) -> Result<ToolUrl, Refusal> {
    ToolUrl::parse(text).map_err(|error| Refusal::at(Code::InvalidToolUrl, field, error))
}

/// A list is a fraction of a `HeaderMap`'s size, and every tool is held in memory.
fn listed(headers: &HeaderMap) -> Vec<(HeaderName, HeaderValue)> {
    headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn common_headers() -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(12);
    headers.insert(USER_AGENT, const { HeaderValue::from_static(OUR_USER_AGENT) });
    headers.insert(ACCEPT, const { HeaderValue::from_static("application/json, */*;q=0.8") });
    headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip, deflate") });
    headers
}

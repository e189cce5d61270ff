//! The transport of webhook tools: build the request, sign it and send it.

mod mapped;
pub mod sign;
mod taken_names;
mod template;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use self::mapped::Filled;
pub use self::mapped::{CALLED_NUMBER, CALLER_NUMBER};
use self::sign::Signer;
pub use self::template::{Template, placeholders};
use super::answer::Answer;
use super::credentials::Credential;
use super::http::{Exchange, JSON, common_headers};
use crate::base::{clock, json};
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::call::{CallKey, Invocation};
use crate::model::failure::Failure;
use crate::model::id;
use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, SealError};
use crate::model::tool::headers::{self, Headers, Sending};
use crate::model::tool::{ToolRecord, Webhook};

pub const SIGNATURE: HeaderName = HeaderName::from_static("x-tool-signature");
const REQUEST_SIGNATURE: HeaderName = HeaderName::from_static("x-tool-request-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TEST: HeaderName = HeaderName::from_static("x-tool-test");

pub struct Endpoint {
    url: ToolUrl,
    /// A list is a fraction of a `HeaderMap`'s size, and every tool is held in memory.
    own_headers: Vec<(HeaderName, HeaderValue)>,
    /// Without one, the envelope is sent.
    template: Option<Box<Template>>,
    signer: Option<Signer>,
}

impl Endpoint {
    pub fn new(tool: &ToolRecord, webhook: &Webhook, keyring: &Keyring) -> Result<Self, Refusal> {
        let secrets = keyring.open(tool.secret_place(), tool.sealed_secret.as_ref().ok_or(SealError::Unreadable)?)?;
        let own_headers: Option<Headers> =
            tool.sealed_headers.as_ref().map(|sealed| keyring.open(tool.headers_place(), sealed)).transpose()?;
        let url = ToolUrl::parse_field("url", &webhook.url)?;
        let template = webhook.request.as_ref().map(|map| Template::new(map, &url, &webhook.url)).transpose()?;
        Ok(Self {
            signer: Some(Signer::new(&secrets, webhook.signature_scheme)),
            ..Self::unsigned(url, &headers::parse(&own_headers.unwrap_or_default(), Sending::Mapped)?, template)
        })
    }

    /// For a tool that is not saved, and so has no secret yet.
    pub fn unsigned(url: ToolUrl, own_headers: &HeaderMap, template: Option<Template>) -> Self {
        let own_headers = own_headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { url, own_headers, template: template.map(Box::new), signer: None }
    }

    pub(super) async fn send(&self, exchange: &mut Exchange<'_>, credential: &Credential, key: CallKey) -> Answer {
        let mut request = match self.request(exchange.org_id, exchange.invocation, key) {
            Ok(request) => request,
            Err(fault) => return Failure::invalid_arguments(fault).into(),
        };
        credential.send(exchange, &mut request).await.map_or_else(Answer::Final, Answer::Http)
    }

    /// Whether [`Self::request`] would succeed.
    pub(super) fn check(&self, invocation: &Invocation) -> Result<(), String> {
        let Some(template) = &self.template else { return Ok(()) };
        mapped::fill(template, invocation, &mut HeaderMap::new()).map(drop)
    }

    /// The error is a clause for the model, on why its arguments cannot be placed.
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
            Some(template) => mapped::fill(template, invocation, &mut headers)?,
            None => {
                headers.insert(CONTENT_TYPE, JSON);
                let envelope = json::to_bytes(invocation, invocation.size() + 256);
                Filled { method: Method::POST, target: self.url.target.clone(), body: Some(envelope) }
            }
        };
        let mut request = Outbound { org, origin: &self.url.origin, identity: None, method, target, headers, body };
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

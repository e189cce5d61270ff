//! The transport of webhook tools: build the request, sign it and send it.

mod mapped;
pub mod sign;
mod taken_names;
mod template;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use tokio::time::timeout_at;

pub use self::mapped::{CALLED_NUMBER, CALLER_NUMBER};
use self::sign::Signer;
pub use self::template::{Template, placeholders};
use super::answer::Answer;
use super::credentials::Credential;
use super::http::{Exchange, JSON, common_headers};
use crate::base::offload::{Cost, INLINE_BYTES, Lane};
use crate::base::{clock, json};
use crate::infra::egress::{HeaderCase, Outbound, ToolUrl};
use crate::model::call::{CallKey, Invocation};
use crate::model::failure::Failure;
use crate::model::id;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, SealError};
use crate::model::tool::headers::{self, Headers, Sending};
use crate::model::tool::{Delivery, ToolRecord, Webhook};

pub const SIGNATURE: HeaderName = HeaderName::from_static("x-tool-signature");
const REQUEST_SIGNATURE: HeaderName = HeaderName::from_static("x-tool-request-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TEST: HeaderName = HeaderName::from_static("x-tool-test");

pub struct Endpoint {
    url: ToolUrl,
    /// A list is a fraction of a `HeaderMap`'s size, and every tool is held in memory.
    own_headers: Vec<(HeaderName, HeaderValue)>,
    header_case: Option<HeaderCase>,
    /// Without one, the envelope is sent.
    template: Option<Box<Template>>,
    signer: Option<Signer>,
}

/// A signed request that is not yet addressed.
pub struct Built {
    filled: mapped::Filled,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new(tool: &ToolRecord, webhook: &Webhook, keyring: &Keyring) -> Result<Self, Refusal> {
        let secrets = keyring.open(tool.secret_place(), tool.sealed_secret.as_ref().ok_or(SealError::Unreadable)?)?;
        let own_headers: Option<Headers> =
            tool.sealed_headers.as_ref().map(|sealed| keyring.open(tool.headers_place(), sealed)).transpose()?;
        let url = ToolUrl::parse_field("url", &webhook.url)?;
        let template = webhook.request.as_ref().map(|map| Template::new(map, &url, &webhook.url)).transpose()?;
        let signer = Some(Signer::new(&secrets, webhook.signature_scheme));
        Ok(Self { signer, ..Self::unsigned(url, &own_headers.unwrap_or_default(), template)? })
    }

    /// For a tool that is not saved, and so has no secret yet.
    pub fn unsigned(url: ToolUrl, saved: &Headers, template: Option<Template>) -> Result<Self, Refusal> {
        let parsed = headers::parse(saved, Sending::Mapped)?;
        let own_headers = parsed.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let names = saved.keys().chain(template.iter().flat_map(|template| template.map.headers.keys()));
        let header_case = HeaderCase::of(names.map(|name| name.trim()));
        Ok(Self { url, own_headers, header_case, template: template.map(Box::new), signer: None })
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        exchange: &mut Exchange<'_>,
        credential: &Credential,
        key: CallKey,
    ) -> Answer {
        let (invocation, lane) = (exchange.invocation, exchange.limits.lane);
        let built =
            match lane.inline(self.bytes_to_read(invocation), self.cost()).map(|_inline| self.build(invocation, key)) {
                Some(built) => built.map_err(Failure::invalid_arguments),
                None => Box::pin(self.build_elsewhere(exchange, key)).await,
            };
        let mut request = match built {
            Ok(built) => self.address(exchange.org_id, built),
            Err(failure) => return failure.into(),
        };
        request.is_safe = request.method == Method::GET && exchange.delivery != Delivery::AtMostOnce;
        // A mapping can make a large body of a small call.
        let body_bytes = request.body.as_ref().map_or(0, Bytes::len);
        let Ok(_memory) = (body_bytes > INLINE_BYTES).then(|| exchange.limits.memory.another(body_bytes)).transpose()
        else {
            let clause = "The request could not be held, because the gateway is short of memory";
            return Failure { own_fault: true, ..Failure::not_sent(Outcome::Unreachable, clause) }.into();
        };
        credential.send(exchange, &mut request).await.map_or_else(Answer::Final, Answer::Http)
    }

    /// Whether [`Self::build`] would succeed.
    pub(super) async fn check(self: &Arc<Self>, lane: &Lane, invocation: &Invocation) -> Result<(), String> {
        let fill = |this: &Self, invocation: &Invocation| {
            this.template
                .iter()
                .try_for_each(|template| mapped::fill(template, invocation, &mut HeaderMap::new()).map(drop))
        };
        if let Some(_inline) =
            lane.inline(if self.template.is_some() { self.bytes_to_read(invocation) } else { 0 }, self.cost())
        {
            return fill(self, invocation);
        }
        let (this, invocation) = (Arc::clone(self), invocation.clone());
        lane.heavy(move || fill(&this, &invocation)).await
    }

    /// The error is a clause for the model, on why its arguments cannot be placed.
    pub fn build(&self, invocation: &Invocation, key: CallKey) -> Result<Built, String> {
        let mut headers = common_headers();
        headers.insert(IDEMPOTENCY_KEY, id::unique_header(key.to_hex()));
        if invocation.test {
            headers.insert(TEST, HeaderValue::from_static("true"));
        }
        for (name, value) in &self.own_headers {
            headers.insert(name, value.clone());
        }
        let filled = match &self.template {
            Some(template) => mapped::fill(template, invocation, &mut headers)?,
            None => {
                headers.insert(CONTENT_TYPE, JSON);
                let envelope = json::to_bytes(invocation, invocation.size() + 256);
                mapped::Filled { method: Method::POST, target: self.url.target.clone(), body: Some(envelope) }
            }
        };
        self.sign(&filled, &mut headers);
        Ok(Built { filled, headers })
    }

    pub fn address<'a>(&'a self, org: &'a str, Built { filled, headers }: Built) -> Outbound<'a> {
        let mapped::Filled { method, target, body } = filled;
        let (origin, header_case) = (&self.url.origin, self.header_case.as_ref());
        Outbound { org, origin, identity: None, method, target, headers, header_case, body, is_safe: false }
    }

    async fn build_elsewhere(self: &Arc<Self>, exchange: &mut Exchange<'_>, key: CallKey) -> Result<Built, Failure> {
        let (this, invocation) = (Arc::clone(self), exchange.invocation.clone());
        let building = exchange.limits.own_delay.heavy(exchange.limits.lane, move || this.build(&invocation, key));
        let built = timeout_at(exchange.deadline, building).await.map_err(|_| Failure::too_busy(Reach::NotSent))?;
        built.map_err(Failure::invalid_arguments)
    }

    pub(super) fn sends_variable(&self, name: &str) -> bool {
        self.template.as_ref().is_none_or(|template| mapped::is_sent(template, name))
    }

    /// At most how many bytes [`Self::build`] reads.
    pub fn bytes_to_read(&self, invocation: &Invocation) -> usize {
        invocation.size() * self.template.as_ref().map_or(1, |template| template.fan_out)
    }

    fn cost(&self) -> Cost {
        if self.template.is_some() { Cost::Uneven } else { Cost::Linear }
    }

    fn sign(&self, request: &mapped::Filled, headers: &mut HeaderMap) {
        let Some(signer) = &self.signer else { return };
        let body = request.body.as_deref().unwrap_or_default();
        let now = clock::now();
        headers.insert(SIGNATURE, signer.sign(now, &[body]));
        if self.template.is_some() {
            let line = format!("{} {}\n", request.method, request.target);
            headers.insert(REQUEST_SIGNATURE, signer.sign(now, &[line.as_bytes(), body]));
        }
        if let Some(standard) = &signer.standard_webhooks {
            let id = headers[IDEMPOTENCY_KEY].clone();
            headers.extend(standard.headers(now, id, body));
        }
    }
}

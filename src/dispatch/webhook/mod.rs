//! The transport of webhook tools: build the request, sign it and send it.

mod base_url;
mod body;
mod envelope;
mod form;
mod mapped;
mod mapping_rules;
pub mod sign;
mod taken_names;
mod template;
mod values;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use tokio::time::timeout_at;

pub use self::base_url::BaseUrl;
use self::envelope::Envelope;
pub use self::envelope::Withheld;
use self::sign::Signer;
pub use self::taken_names::TakenNames;
pub use self::template::{CALLED_NUMBER, CALLER_NUMBER, Template, placeholders};
use super::answer::Answer;
use super::credentials::{ApiKey, Credential};
use super::http::{Exchange, JSON, common_headers};
use super::preview::RequestPreview;
use crate::base::clock;
use crate::base::offload::{Cost, INLINE_BYTES, Lane};
use crate::infra::egress::{HeaderCase, Origin, Outbound, Priority, ToolUrl};
use crate::model::call::{CallKey, Invocation};
use crate::model::failure::Failure;
use crate::model::id;
use crate::model::outcome::Reach;
use crate::model::refusal::Refusal;
use crate::model::seal::SealError;
use crate::model::tool::auth::KeyPlace;
use crate::model::tool::headers::{self, Headers, Sending};
use crate::model::tool::{Delivery, SigningSecrets, Webhook};

pub const SIGNATURE: HeaderName = HeaderName::from_static("x-tool-signature");
const REQUEST_SIGNATURE: HeaderName = HeaderName::from_static("x-tool-request-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TEST: HeaderName = HeaderName::from_static("x-tool-test");
const STANDARD_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

pub struct Endpoint {
    url: ToolUrl,
    /// A list is a fraction of a `HeaderMap`'s size, and every tool is held in memory.
    saved_headers: Vec<(HeaderName, HeaderValue)>,
    header_case: Option<HeaderCase>,
    shape: Shape,
    /// It is added here, since the request's signature covers the query.
    key_in_query: Option<Arc<ApiKey>>,
    signer: Option<Signer>,
}

enum Shape {
    Envelope(Envelope),
    Mapped(Box<Template>),
}

/// What an endpoint is made of beside its tool's definition.
pub struct Setup<'a> {
    pub base_url: Option<&'a BaseUrl>,
    /// The integration's and then the tool's, which replace those of the same name.
    pub headers: [&'a Headers; 2],
    pub credential: &'a Credential,
    /// A tool that is not saved has none yet.
    pub signing_secrets: Option<&'a SigningSecrets>,
}

/// One call, as an endpoint needs to know it.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub invocation: &'a Invocation,
    pub key: CallKey,
    pub withheld: &'a Withheld,
}

/// A signed request that is not yet addressed.
pub struct Built {
    filled: mapped::Filled,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new(webhook: &Webhook, setup: Setup) -> Result<Self, Refusal> {
        let Setup { base_url, headers: saved, credential, signing_secrets } = setup;
        let written = base_url.map_or_else(|| Ok(webhook.url.clone()), |base| base.join(&webhook.url))?;
        let url = ToolUrl::parse_field("url", &written)?;
        let key_in = |place| credential.api_key().filter(|key| key.place == place);
        let (header_key, query_key) = (key_in(KeyPlace::Header), key_in(KeyPlace::Query));
        let shape = match &webhook.request {
            Some(map) => {
                let template = Template::new(map, &url, &written).map_err(|error| error.under("request"))?;
                Shape::Mapped(Box::new(template.confined(base_url, credential.api_key().map(|key| &key.name))))
            }
            None => Shape::Envelope(Envelope { send_variables: webhook.send_variables.clone().map(Into::into) }),
        };
        let mut parsed = HeaderMap::new();
        saved.iter().try_for_each(|saved| headers::parse(saved, Sending::Mapped).map(|more| parsed.extend(more)))?;
        let mapped_names = webhook.request.iter().flat_map(|map| map.headers.keys());
        let names = saved.iter().rev().flat_map(|saved| saved.keys()).chain(mapped_names);
        let signer = |secrets| Signer::new(secrets, webhook.signature_scheme).ok_or(SealError::Unreadable);
        Ok(Self {
            url,
            saved_headers: parsed.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
            header_case: HeaderCase::of(names.chain(header_key.map(|key| &key.name)).map(|name| name.trim())),
            shape,
            key_in_query: query_key.cloned(),
            signer: signing_secrets.map(signer).transpose()?,
        })
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.url.origin
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        exchange: &mut Exchange<'_>,
        credential: &Credential,
        call: Outgoing<'_>,
    ) -> Answer {
        let inline = exchange.limits.lane.inline(self.bytes_to_read(call.invocation), self.cost());
        let built = match inline.map(|_inline| self.build(call)) {
            Some(built) => built.map_err(Failure::invalid_arguments),
            None => Box::pin(self.build_elsewhere(exchange, call)).await,
        };
        let mut request = match built {
            Ok(built) => self.address(exchange.org_id(), built),
            Err(failure) => return failure.into(),
        };
        request.is_safe = request.method == Method::GET && exchange.delivery != Delivery::AtMostOnce;
        // A mapping can make a large body of a small call.
        let body_bytes = request.body.as_ref().map_or(0, Bytes::len);
        let Ok(_memory) = (body_bytes > INLINE_BYTES).then(|| exchange.limits.memory.another(body_bytes)).transpose()
        else {
            return Failure::no_memory_for_request().into();
        };
        credential.send(exchange, &mut request).await.map_or_else(Answer::Final, Answer::Http)
    }

    /// Whether [`Self::build`] would succeed.
    pub(super) async fn check(self: &Arc<Self>, lane: &Lane, invocation: &Invocation) -> Result<(), String> {
        let fill = |this: &Self, invocation: &Invocation| match &this.shape {
            Shape::Mapped(template) => mapped::fill(template, invocation, &mut HeaderMap::new()).map(drop),
            Shape::Envelope(_) => Ok(()),
        };
        let bytes = if let Shape::Mapped(_) = self.shape { self.bytes_to_read(invocation) } else { 0 };
        if let Some(_inline) = lane.inline(bytes, self.cost()) {
            return fill(self, invocation);
        }
        let (this, invocation) = (Arc::clone(self), invocation.clone());
        lane.heavy(move || fill(&this, &invocation)).await
    }

    /// The error is a clause for the model, on why its arguments cannot be placed.
    pub fn build(&self, Outgoing { invocation, key, withheld }: Outgoing) -> Result<Built, String> {
        let mut headers = common_headers();
        headers.insert(IDEMPOTENCY_KEY, id::unique_header(key.to_hex()));
        if invocation.test {
            headers.insert(TEST, HeaderValue::from_static("true"));
        }
        for (name, value) in &self.saved_headers {
            headers.insert(name, value.clone());
        }
        let mut filled = match &self.shape {
            Shape::Mapped(template) => mapped::fill(template, invocation, &mut headers)?,
            Shape::Envelope(envelope) => {
                headers.insert(CONTENT_TYPE, JSON);
                let body = Some(envelope.encode(invocation, withheld));
                mapped::Filled { method: Method::POST, target: self.url.target.clone(), body }
            }
        };
        if let Some(key) = &self.key_in_query {
            filled.target = key.added_to(&filled.target);
        }
        self.sign(&filled, &mut headers);
        Ok(Built { filled, headers })
    }

    /// The same request, for a person to read.
    pub fn preview(&self, credential: &Credential, call: Outgoing) -> Result<RequestPreview, String> {
        let is_secret = |name: &HeaderName, value: &HeaderValue| {
            [SIGNATURE, REQUEST_SIGNATURE, STANDARD_SIGNATURE].contains(name)
                || self.saved_headers.iter().any(|saved| (&saved.0, &saved.1) == (name, value))
        };
        Ok(RequestPreview::of(&self.address("", self.build(call)?), credential, is_secret))
    }

    pub fn address<'a>(&'a self, org: &'a str, Built { filled, headers }: Built) -> Outbound<'a> {
        let mapped::Filled { method, target, body } = filled;
        Outbound {
            org,
            origin: &self.url.origin,
            identity: None,
            method,
            target,
            headers,
            header_case: self.header_case.as_ref(),
            body,
            is_safe: false,
            public_only: false,
            priority: Priority::Call,
        }
    }

    async fn build_elsewhere(
        self: &Arc<Self>,
        exchange: &mut Exchange<'_>,
        call: Outgoing<'_>,
    ) -> Result<Built, Failure> {
        let (this, invocation, key, withheld) =
            (Arc::clone(self), call.invocation.clone(), call.key, call.withheld.clone());
        let build = move || this.build(Outgoing { invocation: &invocation, key, withheld: &withheld });
        let building = exchange.limits.own_delay.heavy(exchange.limits.lane, build);
        let built = timeout_at(exchange.deadline, building).await.map_err(|_| Failure::too_busy(Reach::NotSent))?;
        built.map_err(Failure::invalid_arguments)
    }

    pub(super) fn sends_variable(&self, name: &str, withheld: &Withheld) -> bool {
        match &self.shape {
            Shape::Mapped(template) => template.sends_variable(name),
            Shape::Envelope(envelope) => envelope.carries(name, withheld),
        }
    }

    /// At most how many bytes [`Self::build`] reads.
    pub fn bytes_to_read(&self, invocation: &Invocation) -> usize {
        invocation.size() * if let Shape::Mapped(template) = &self.shape { template.fan_out } else { 1 }
    }

    fn cost(&self) -> Cost {
        if let Shape::Mapped(_) = self.shape { Cost::Uneven } else { Cost::Linear }
    }

    fn sign(&self, request: &mapped::Filled, headers: &mut HeaderMap) {
        let Some(signer) = &self.signer else { return };
        let body = request.body.as_deref().unwrap_or_default();
        let now = clock::now();
        headers.insert(SIGNATURE, signer.sign(now, &[body]));
        if let Shape::Mapped(_) = self.shape {
            let line = format!("{} {}\n", request.method, request.target);
            headers.insert(REQUEST_SIGNATURE, signer.sign(now, &[line.as_bytes(), body]));
        }
        if let Some(standard) = &signer.standard_webhooks {
            let id = headers[IDEMPOTENCY_KEY].clone();
            headers.extend(standard.headers(now, id, body));
        }
    }
}

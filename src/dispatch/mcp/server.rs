//! One version of an MCP integration: where its requests go, and how they sign in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::message::{Params, Request, Session};
use super::param_headers;
use crate::dispatch::answer::{HttpAnswer, Unread};
use crate::dispatch::credentials::Credential;
use crate::dispatch::credentials::challenge::Challenge;
use crate::dispatch::http::{Exchange, IDENTITY, JSON, common_headers};
use crate::dispatch::preview::RequestPreview;
use crate::dispatch::redact::Secrets;
use crate::infra::egress::{HeaderCase, Origin, Outbound, ToolUrl};
use crate::model::id;
use crate::model::outcome::Reach;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::tool::Delivery;
use crate::model::tool::auth::KeyPlace;
use crate::model::tool::headers::{self, Headers, Sending};

pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

pub struct Server {
    /// Its sessions are cached under this, so another version of the integration opens its own.
    pub(super) key: String,
    /// What it last said of itself. Both are false until then.
    pub(super) is_stateless: AtomicBool,
    pub(super) needs_handshake: AtomicBool,
    pub(super) secrets: Secrets,
    url: ToolUrl,
    saved_headers: HeaderMap,
    header_case: Option<HeaderCase>,
    credential: Credential,
    last_id: AtomicU32,
}

impl Server {
    pub fn new(base_url: &str, saved: &Headers, credential: &Credential, secrets: &Secrets) -> Result<Self, Refusal> {
        let mut url = Self::parse_url(base_url)?;
        let key_in = |place| credential.api_key().filter(|key| key.place == place);
        key_in(KeyPlace::Query).into_iter().for_each(|key| url.target = key.added_to(&url.target));
        let names = saved.keys().chain(key_in(KeyPlace::Header).map(|key| &key.name));
        Ok(Self {
            key: id::generate("mcp "),
            is_stateless: AtomicBool::new(false),
            needs_handshake: AtomicBool::new(false),
            secrets: secrets.clone(),
            url,
            saved_headers: headers::parse(saved, Sending::Mapped)?,
            header_case: HeaderCase::of(names.map(|name| name.trim())),
            credential: credential.clone(),
            // A server without sessions cannot tell the replicas apart, so their ids should differ.
            last_id: AtomicU32::new(rand::random_range(0..1 << 30)),
        })
    }

    /// Unlike an API's, it may have a query, in which some servers take their settings.
    pub fn parse_url(base_url: &str) -> Result<ToolUrl, Refusal> {
        if base_url.contains(['#', '{']) {
            return Err(Refusal::at(Code::InvalidToolUrl, "base_url", "must have no fragment and no placeholder"));
        }
        ToolUrl::parse_field("base_url", base_url)
    }

    /// A request without a token, whose 401 says where to get one.
    pub(super) fn probe<'a>(&'a self, org: &'a str) -> Outbound<'a> {
        let request = Request::new("server/discover", Params::default());
        self.post(org, &Session::STATELESS, &request, Some(self.next_id()))
    }

    /// Some servers read an id as a 32-bit integer with a sign.
    pub(super) fn next_id(&self) -> u32 {
        self.last_id.fetch_add(1, Relaxed) % i32::MAX as u32 + 1
    }

    pub(super) fn post<'a>(
        &'a self,
        org: &'a str,
        session: &Session,
        request: &Request,
        id: Option<u32>,
    ) -> Outbound<'a> {
        let mut outbound = self.address(org, session, Some(request.encode(session, id)));
        if session.is_stateless() {
            outbound.headers.insert(METHOD, HeaderValue::from_static(request.method));
            outbound.headers.extend(request.params.name.map(|name| (NAME, param_headers::encoded(name))));
            outbound
                .headers
                .extend(request.headers.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())));
        }
        Outbound { is_safe: request.is_safe, ..outbound }
    }

    pub(super) fn origin(&self) -> &Arc<Origin> {
        &self.url.origin
    }

    /// A POST if it has a body, and else a GET.
    pub(super) fn address<'a>(&'a self, org: &'a str, session: &Session, body: Option<Bytes>) -> Outbound<'a> {
        let mut headers = common_headers();
        self.saved_headers.iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
        headers.insert(ACCEPT, const { HeaderValue::from_static("application/json, text/event-stream") });
        // A compressor would hold events back.
        headers.insert(ACCEPT_ENCODING, IDENTITY);
        headers.extend(body.as_ref().map(|_| (CONTENT_TYPE, JSON)));
        headers.extend(session.revision.map(|revision| (PROTOCOL_VERSION, HeaderValue::from_static(revision))));
        headers.extend(session.id.clone().map(|id| (SESSION_ID, id)));
        let request = Outbound::new(org, if body.is_some() { Method::POST } else { Method::GET }, &self.url, headers);
        Outbound { body, header_case: self.header_case.as_ref(), is_safe: true, ..request }
    }

    /// Gives the answer's head. If only a new consent can get the request taken, the error says so.
    pub(super) async fn send<'a>(
        &'a self,
        exchange: &mut Exchange<'_>,
        mut request: Outbound<'a>,
    ) -> Result<(HttpAnswer, Unread), Report> {
        let mut answer = self.credential.send(exchange, &mut request).await?;
        let unread = *answer.unread.take().expect("an MCP server's answer is left unread");
        let Some(tokens) = self.credential.user_tokens().filter(|tokens| tokens.endpoint.is_some()) else {
            return Ok((answer, unread));
        };
        match (answer.status, Challenge::of(&unread.headers)) {
            (StatusCode::FORBIDDEN, Challenge { lacks_scope: true, scope: Some(scope), .. })
                if !tokens.has_fixed_scope =>
            {
                Box::pin(tokens.want_scope(exchange, scope)).await;
            }
            // Even a new token was refused, as when the server has changed its issuer.
            (StatusCode::UNAUTHORIZED, _) if exchange.delivery != Delivery::AtMostOnce => {}
            _ => return Ok((answer, unread)),
        }
        let mut report = Report { status: Some(answer.status.as_u16()), ..tokens.needs_authorization(true) };
        if let (Delivery::AtMostOnce, Some(failure)) = (exchange.delivery, &mut report.failure) {
            failure.reach = Reach::Answered;
        }
        Err(report)
    }

    pub(super) fn preview(&self, session: &Session, request: &Request) -> (RequestPreview, &Arc<Origin>) {
        let is_secret = |name: &HeaderName, value: &HeaderValue| self.saved_headers.get(name) == Some(value);
        (RequestPreview::of(&self.post("", session, request, Some(1)), &self.credential, is_secret), &self.url.origin)
    }
}

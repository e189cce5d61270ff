//! Webhook tools: build the request, sign it, send it, shape the answer.

mod exchange;
mod media;
mod read;
pub mod sign;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

pub use exchange::Exchange;
use sign::Signer;

use crate::clock;
use crate::egress::{Outbound, ToolUrl};
use crate::invocation::{CallKey, Invocation};
use crate::refusal::{Code, Refusal};
use crate::seal::{Keyring, SealError};
use crate::tool::ToolRecord;
use crate::tool::headers::{self, Headers, Sending};

pub const SIGNATURE: HeaderName = HeaderName::from_static("x-tool-signature");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TEST: HeaderName = HeaderName::from_static("x-tool-test");
const OUR_USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

/// All that sending to one tool needs, prepared when the tool is loaded.
pub struct Endpoint {
    url: ToolUrl,
    own_headers: Vec<(HeaderName, HeaderValue)>,
    signer: Signer,
}

impl Endpoint {
    pub fn new(tool: &ToolRecord, keyring: &Keyring) -> Result<Self, Refusal> {
        let secrets = keyring.open(tool.secret_place(), tool.sealed_secret.as_ref().ok_or(SealError::Unreadable)?)?;
        let own_headers: Option<Headers> =
            tool.sealed_headers.as_ref().map(|sealed| keyring.open(tool.headers_place(), sealed)).transpose()?;
        let own_headers = headers::parse(&own_headers.unwrap_or_default(), Sending::Mapped)?;
        Ok(Self {
            url: parse_url("url", tool.definition.url.as_deref().unwrap_or_default())?,
            own_headers: own_headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
            signer: Signer::new(&secrets),
        })
    }

    pub fn request<'a>(&'a self, org: &'a str, invocation: &Invocation, key: CallKey) -> Outbound<'a> {
        let body = invocation.envelope();
        let mut headers = common_headers(invocation.test);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(IDEMPOTENCY_KEY, key.to_hex().parse().expect("hex digits"));
        headers.insert(SIGNATURE, self.signer.sign(clock::now(), &[&body]));
        for (name, value) in &self.own_headers {
            headers.insert(name, value.clone());
        }
        Outbound {
            org,
            origin: &self.url.origin,
            method: Method::POST,
            target: self.url.target.clone(),
            headers,
            body: Some(body),
        }
    }
}

pub fn parse_url(field: &str, text: &str) -> Result<ToolUrl, Refusal> {
    ToolUrl::parse(text).map_err(|error| Refusal::at(Code::InvalidToolUrl, field, error))
}

fn common_headers(test: bool) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(12);
    headers.insert(USER_AGENT, HeaderValue::from_static(OUR_USER_AGENT));
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*;q=0.8"));
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip, deflate"));
    if test {
        headers.insert(TEST, HeaderValue::from_static("true"));
    }
    headers
}

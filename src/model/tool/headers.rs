//! The headers that a tenant may have sent with each call.

use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;

use super::request_map::RequestMap;
use crate::base::json::quoted;
use crate::model::refusal::{Code, Refusal};

/// Sealed as this JSON.
pub type Headers = IndexMap<String, String>;

pub const MAX_HEADERS: usize = 10;
const MAX_NAME_BYTES: usize = 128;
pub const MAX_VALUE_BYTES: usize = 8192;

const RESERVED: [&str; 16] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "idempotency-key",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-caller-id",
    "x-conversation-id",
];
const RESERVED_PREFIXES: [&str; 3] = ["proxy-", "webhook-", "x-tool-"];
const ENVELOPE_ONLY: [&str; 2] = ["content-type", "user-agent"];

/// The envelope fixes `Content-Type` and `User-Agent`; a mapped request may set them.
#[derive(Clone, Copy, PartialEq)]
pub enum Sending {
    Envelope,
    Mapped,
}

impl Sending {
    pub fn of(request: Option<&RequestMap>) -> Self {
        if request.is_some() { Self::Mapped } else { Self::Envelope }
    }
}

pub fn parse(headers: &Headers, sending: Sending) -> Result<HeaderMap, Refusal> {
    let refuse = |problem| Refusal::at(Code::InvalidToolHeaders, "headers", problem);
    if headers.len() > MAX_HEADERS {
        return Err(refuse(format!("must hold at most {MAX_HEADERS} headers, not {}", headers.len())));
    }
    let mut parsed = HeaderMap::new();
    for (given, value) in headers {
        let name = parse_name(given, sending).map_err(refuse)?;
        let Some(value) = parse_secret(value.trim()) else {
            let rule = format!("at most {MAX_VALUE_BYTES} bytes, without line breaks or control characters");
            return Err(refuse(format!("must give {} a value of {rule}", quoted(given))));
        };
        if parsed.insert(name, value).is_some() {
            return Err(refuse(format!("names {} twice; header names ignore letter case", quoted(given))));
        }
    }
    Ok(parsed)
}

/// The error continues a sentence about the field that holds the name.
pub fn parse_name(given: &str, sending: Sending) -> Result<HeaderName, String> {
    let Some(name) = given.trim().parse::<HeaderName>().ok().filter(|_| given.len() <= MAX_NAME_BYTES) else {
        // Not quoted: a whole `Name: secret` line is the usual mistake.
        return Err(format!("holds a name that is not a header name of at most {MAX_NAME_BYTES} characters"));
    };
    let reserved = RESERVED.contains(&name.as_str())
        || RESERVED_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
        || (sending == Sending::Envelope && ENVELOPE_ONLY.contains(&name.as_str()));
    if reserved { Err(format!("must not set {}, which is reserved", quoted(given))) } else { Ok(name) }
}

pub fn parse_value(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).ok().filter(|value| value.len() <= MAX_VALUE_BYTES)
}

/// The same, but kept out of HTTP/2's table of headers.
pub fn parse_secret(text: &str) -> Option<HeaderValue> {
    let mut value = parse_value(text)?;
    value.set_sensitive(true);
    Some(value)
}

/// `None` for a token that no header can carry.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    parse_secret(&format!("Bearer {token}"))
}

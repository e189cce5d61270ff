//! Identifiers: those we generate and those a runtime brings.

use std::ops::Deref;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderValue;
use serde::{Deserialize, Serialize};

use crate::model::refusal::Refusal;

/// `prefix` and 128 random bits.
pub fn generate(prefix: &str) -> String {
    with_hex(prefix, rand::random())
}

/// 256 random bits, safe in a URL and in a cookie.
pub fn random_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

pub fn with_hex(prefix: &str, bytes: [u8; 16]) -> String {
    let mut digits = [0; 32];
    hex::encode_to_slice(bytes, &mut digits).expect("two digits a byte");
    String::with_capacity(prefix.len() + digits.len()) + prefix + str::from_utf8(&digits).expect("hex is ASCII")
}

/// Marked as sensitive, which keeps it out of HTTP/2's table of headers: it would only push out those that repeat.
pub fn unique_header(generated: impl Into<Vec<u8>>) -> HeaderValue {
    let mut value = HeaderValue::try_from(generated.into()).expect("ids and signatures are printable ASCII");
    value.set_sensitive(true);
    value
}

/// A call, agent, session or end-user id: safe in a header and as one path segment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeId(String);

impl RuntimeId {
    pub const MAX_LEN: usize = 256;

    pub fn parse(field: &str, text: String) -> Result<Self, Refusal> {
        let fits = (1..=Self::MAX_LEN).contains(&text.len());
        if fits && text.bytes().all(|byte| byte.is_ascii_graphic()) && text != "." && text != ".." {
            return Ok(Self(text));
        }
        let rule = format!("must be 1 to {} visible ASCII characters, and not . or ..", Self::MAX_LEN);
        Err(Refusal::invalid(field, rule))
    }

    /// An empty id is an absent one.
    pub fn optional(field: &str, text: Option<String>) -> Result<Option<Self>, Refusal> {
        text.filter(|text| !text.is_empty()).map(|text| Self::parse(field, text)).transpose()
    }

    pub fn for_call() -> Self {
        Self(generate("call_"))
    }
}

impl From<RuntimeId> for String {
    fn from(id: RuntimeId) -> Self {
        id.0
    }
}

impl Deref for RuntimeId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

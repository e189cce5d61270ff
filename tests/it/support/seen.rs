//! A request as an origin received it.

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use serde_json::Value;
use sha2::Sha256;

#[derive(Clone, Debug)]
pub struct Seen {
    pub head: Parts,
    pub body: Bytes,
    /// The TLS server name that the gateway asked for.
    pub server_name: Option<String>,
    /// Whether the connection resumed an earlier TLS session.
    pub resumed: bool,
    /// The certificate, in DER, that the connection is authenticated by.
    pub client_certificate: Option<Vec<u8>>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Checks `X-Tool-Signature` as a receiver would: the HMAC, and a time within five minutes.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        self.has_signature("x-tool-signature", "", secret)
    }

    /// Likewise `X-Tool-Request-Signature`, which covers the method and the target too.
    pub fn request_is_signed_with(&self, secret: &str) -> bool {
        let line = format!("{} {}\n", self.head.method, self.target());
        self.has_signature("x-tool-request-signature", &line, secret)
    }

    /// The path and the query.
    pub fn target(&self) -> &str {
        self.head.uri.path_and_query().unwrap().as_str()
    }

    fn has_signature(&self, name: &str, before_body: &str, secret: &str) -> bool {
        let header = self.header(name).expect("a signature");
        let mut parts = header.split(',');
        let time = parts.next().unwrap().strip_prefix("t=").expect("t= comes first");
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();

        let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        mac.update(format!("{time}.{before_body}").as_bytes());
        mac.update(&self.body);
        let expected = format!("v1={}", hex::encode(mac.finalize().into_bytes()));
        now.abs_diff(time.parse().unwrap()) <= 300 && parts.any(|part| part == expected)
    }
}

//! `X-Tool-Signature`: `t=<unix seconds>,v1=<hex HMAC-SHA256 of "<t>.<payload>">`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue};
use sha2::Sha256;

use crate::base::clock::Millis;
use crate::model::id::unique_header;
use crate::model::tool::{SignatureScheme, SigningSecrets};

/// How far a receiver lets `t` be from its own clock.
const TOLERANCE_SECS: u64 = 300;

type Keyed = Hmac<Sha256>;

pub struct Signer {
    keys: SigningKeys,
    pub standard_webhooks: Option<Box<StandardWebhooks>>,
}

/// The Standard Webhooks scheme, whose key is the secret's tail, decoded.
pub struct StandardWebhooks(SigningKeys);

struct SigningKeys {
    current: Keyed,
    /// With the end of its overlap.
    previous: Option<Box<(Keyed, Millis)>>,
}

impl Signer {
    pub fn new(secrets: &SigningSecrets, scheme: SignatureScheme) -> Self {
        let standard = || Box::new(StandardWebhooks(SigningKeys::new(secrets, SigningSecrets::decoded_tail)));
        Self {
            keys: SigningKeys::new(secrets, |secret| secret.into()),
            standard_webhooks: (scheme == SignatureScheme::StandardWebhooks).then(standard),
        }
    }

    /// Signs the concatenation of `payload`. While a rotation overlaps, with both keys, the new first.
    pub fn sign(&self, now: Millis, payload: &[&[u8]]) -> HeaderValue {
        let mut seconds = itoa::Buffer::new();
        let seconds = seconds.format(now / 1000).as_bytes();
        let mut header = Vec::with_capacity("t=".len() + seconds.len() + ",v1=".len() + 64);
        header.extend_from_slice(b"t=");
        header.extend_from_slice(seconds);
        for key in self.keys.at(now) {
            let mut digits = [0; 64];
            hex::encode_to_slice(mac(key, seconds, payload).finalize().into_bytes(), &mut digits)
                .expect("two digits a byte");
            header.extend_from_slice(b",v1=");
            header.extend_from_slice(&digits);
        }
        unique_header(header)
    }
}

impl StandardWebhooks {
    pub fn headers(&self, now: Millis, id: HeaderValue, body: &[u8]) -> [(HeaderName, HeaderValue); 3] {
        let seconds = HeaderValue::from(now / 1000);
        let sign = |key| mac(key, id.as_bytes(), &[seconds.as_bytes(), b".", body]).finalize().into_bytes();
        let signatures: Vec<_> =
            self.0.at(now).map(|key| format!("v1,{}", BASE64_STANDARD.encode(sign(key)))).collect();
        let signatures = unique_header(signatures.join(" "));
        [("webhook-id", id), ("webhook-timestamp", seconds), ("webhook-signature", signatures)]
            .map(|(name, value)| (HeaderName::from_static(name), value))
    }
}

impl SigningKeys {
    fn new(secrets: &SigningSecrets, key_of: fn(&str) -> Vec<u8>) -> Self {
        let previous =
            secrets.previous.as_ref().map(|secret| Box::new((keyed(&key_of(secret)), secrets.previous_until)));
        Self { current: keyed(&key_of(&secrets.current)), previous }
    }

    fn at(&self, now: Millis) -> impl Iterator<Item = &Keyed> {
        let previous = self.previous.iter().filter(move |previous| now < previous.1).map(|previous| &previous.0);
        std::iter::once(&self.current).chain(previous)
    }
}

/// The receiver's side.
pub fn verify(secret: &str, header: &str, body: &[u8], now: Millis) -> bool {
    let values = |name| header.split(',').filter_map(move |part: &str| part.strip_prefix(name));
    let Some(seconds) = values("t=").next() else { return false };
    let fresh = seconds.parse().is_ok_and(|seconds| (now / 1000).abs_diff(seconds) <= TOLERANCE_SECS);
    let expected = mac(&keyed(secret.as_bytes()), seconds.as_bytes(), &[body]);
    fresh && values("v1=").flat_map(hex::decode).any(|given| expected.clone().verify_slice(&given).is_ok())
}

fn keyed(key: &[u8]) -> Keyed {
    Keyed::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn mac(key: &Keyed, prefix: &[u8], payload: &[&[u8]]) -> Keyed {
    let mut mac = key.clone();
    [prefix, b"."].iter().chain(payload).for_each(|part| mac.update(part));
    mac
}

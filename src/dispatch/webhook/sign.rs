//! `X-Tool-Signature`, which is `t=<unix seconds>,v1=<hex HMAC-SHA256 of "<t>.<payload>">`, and Standard Webhooks' headers.

use aws_lc_rs::signature::Ed25519KeyPair;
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
    keys: SigningKeys<Keyed>,
    pub standard_webhooks: Option<Box<StandardWebhooks>>,
}

pub struct StandardWebhooks(SigningKeys<StandardKey>);

enum StandardKey {
    /// The secret's tail, decoded.
    Hmac(Keyed),
    Ed25519(Ed25519KeyPair),
}

struct SigningKeys<K> {
    current: K,
    /// With the end of its overlap.
    previous: Option<Box<(K, Millis)>>,
}

impl Signer {
    /// `None` if the scheme needs a key pair that `secrets` lacks.
    pub fn new(secrets: &SigningSecrets, scheme: SignatureScheme) -> Option<Self> {
        let SigningSecrets { current, previous, previous_until: until, private_key, previous_private_key } = secrets;
        let standard = match scheme {
            SignatureScheme::Tool => None,
            SignatureScheme::StandardWebhooks => Some(SigningKeys::new(current, previous, *until, |secret| {
                StandardKey::Hmac(keyed(&SigningSecrets::decoded_tail(secret)))
            })),
            SignatureScheme::StandardWebhooksEd25519 => {
                Some(SigningKeys::new(private_key.as_ref()?, previous_private_key, *until, |key| {
                    StandardKey::Ed25519(key.pair())
                }))
            }
        };
        Some(Self {
            keys: SigningKeys::new(current, previous, *until, |secret| keyed(secret.as_bytes())),
            standard_webhooks: standard.map(|keys| Box::new(StandardWebhooks(keys))),
        })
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
        let sign = |key: &StandardKey| match key {
            StandardKey::Hmac(key) => {
                let signature = mac(key, id.as_bytes(), &[seconds.as_bytes(), b".", body]).finalize().into_bytes();
                format!("v1,{}", BASE64_STANDARD.encode(signature))
            }
            StandardKey::Ed25519(pair) => {
                let signature = pair.sign(&[id.as_bytes(), seconds.as_bytes(), body].join(&b'.'));
                format!("v1a,{}", BASE64_STANDARD.encode(signature))
            }
        };
        let signatures = unique_header(self.0.at(now).map(sign).collect::<Vec<_>>().join(" "));
        [("webhook-id", id), ("webhook-timestamp", seconds), ("webhook-signature", signatures)]
            .map(|(name, value)| (HeaderName::from_static(name), value))
    }
}

impl<K> SigningKeys<K> {
    fn new<S>(current: &S, previous: &Option<S>, previous_until: Millis, key_of: fn(&S) -> K) -> Self {
        let previous = previous.as_ref().map(|secret| Box::new((key_of(secret), previous_until)));
        Self { current: key_of(current), previous }
    }

    fn at(&self, now: Millis) -> impl Iterator<Item = &K> {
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

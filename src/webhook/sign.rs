//! `X-Tool-Signature`: `t=<unix seconds>,v1=<hex HMAC-SHA256 of "<t>.<payload>">`.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderValue;
use sha2::Sha256;

use crate::clock::Millis;
use crate::tool::SigningSecrets;

/// How far a receiver lets `t` be from its own clock.
const TOLERANCE_SECS: u64 = 300;

type Keyed = Hmac<Sha256>;

pub struct Signer {
    current: Keyed,
    previous: Option<Box<(Keyed, Millis)>>,
}

impl Signer {
    pub fn new(secrets: &SigningSecrets) -> Self {
        let previous =
            secrets.previous.as_ref().map(|secret| Box::new((keyed(secret.as_bytes()), secrets.previous_until)));
        Self { current: keyed(secrets.current.as_bytes()), previous }
    }

    /// Signs the concatenation of `payload`. While a rotation overlaps, with both keys, the new first.
    pub fn sign(&self, now: Millis, payload: &[&[u8]]) -> HeaderValue {
        let mut seconds = itoa::Buffer::new();
        let seconds = seconds.format(now / 1000).as_bytes();
        let mut header = Vec::with_capacity(160);
        header.extend_from_slice(b"t=");
        header.extend_from_slice(seconds);
        for key in self.keys(now) {
            let mut digits = [0; 64];
            hex::encode_to_slice(mac(key, seconds, payload).finalize().into_bytes(), &mut digits)
                .expect("two digits a byte");
            header.extend_from_slice(b",v1=");
            header.extend_from_slice(&digits);
        }
        HeaderValue::from_bytes(&header).expect("digits and punctuation")
    }

    fn keys(&self, now: Millis) -> impl Iterator<Item = &Keyed> {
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
    payload.iter().fold(key.clone().chain_update(prefix).chain_update(b"."), Mac::chain_update)
}

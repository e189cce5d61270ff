//! The signed JWT that RFC 7523 trades for a token.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use crate::base::clock;
use crate::model::id;
use crate::model::refusal::Refusal;
use crate::model::tool::auth::Claims;

/// Those that are set here, and so cannot be among further `claims`.
pub const OWN_CLAIMS: [&str; 6] = ["iss", "sub", "aud", "iat", "exp", "jti"];
/// Some servers take no assertion that lasts over a minute.
const LIFETIME_SECS: i64 = 60;

pub struct Assertion {
    header: Header,
    key: EncodingKey,
    /// Those that stay the same.
    claims: Claims,
}

impl Assertion {
    /// The algorithm follows from the key.
    pub fn new(private_key: &str, key_id: Option<&str>, claims: Claims) -> Result<Self, Refusal> {
        let pem = private_key.as_bytes();
        let candidates = [
            (Algorithm::RS256, EncodingKey::from_rsa_pem(pem)),
            (Algorithm::ES256, EncodingKey::from_ec_pem(pem)),
            (Algorithm::ES384, EncodingKey::from_ec_pem(pem)),
            (Algorithm::EdDSA, EncodingKey::from_ed_pem(pem)),
        ];
        let mut keys = candidates.into_iter().filter_map(|(algorithm, key)| Some((algorithm, key.ok()?)));
        let usable = keys.find(|(algorithm, key)| jsonwebtoken::crypto::sign(b"", key, *algorithm).is_ok());
        let problem = "must be a key in PEM without a passphrase: RSA of 2048 bits or more, or P-256, P-384 or Ed25519 in PKCS #8";
        let (algorithm, key) = usable.ok_or_else(|| Refusal::invalid("auth.private_key", problem))?;
        Ok(Self { header: Header { kid: key_id.map(Into::into), ..Header::new(algorithm) }, key, claims })
    }

    /// It can take milliseconds.
    pub(super) fn sign(&self) -> String {
        let (mut claims, now) = (self.claims.clone(), clock::now() / 1000);
        let fresh = [("iat", json!(now)), ("exp", json!(now + LIFETIME_SECS)), ("jti", json!(id::generate("")))];
        claims.extend(fresh.map(|(name, value)| (name.to_owned(), value)));
        jsonwebtoken::encode(&self.header, &claims, &self.key).expect("the key has signed before")
    }
}

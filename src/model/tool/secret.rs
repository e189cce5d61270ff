//! A tool's signing secret and key pair, and those before them while a rotation overlaps.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::base::clock::Millis;

const PREFIX: &str = "whsec_";
const PUBLIC_KEY_PREFIX: &str = "whpk_";

/// Sealed as this JSON. It has no `Debug`, so that it cannot reach a log.
#[derive(Serialize, Deserialize)]
pub struct SigningSecrets {
    pub current: String,
    pub previous: Option<String>,
    pub previous_until: Millis,
    /// Made when the tool first signs with Ed25519.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<PrivateKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_private_key: Option<PrivateKey>,
}

/// An Ed25519 seed. It is not derived from the secret, because the receiver has that and must not be able to sign.
#[derive(Serialize, Deserialize)]
pub struct PrivateKey([u8; 32]);

impl SigningSecrets {
    pub fn generate() -> Self {
        let current = format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 33]>()));
        Self { current, previous: None, previous_until: 0, private_key: None, previous_private_key: None }
    }

    /// With the `old` ones signing beside these until then.
    pub fn overlapping(self, old: Self, until: Millis) -> Self {
        Self { previous: Some(old.current), previous_private_key: old.private_key, previous_until: until, ..self }
    }

    pub fn decoded_tail(secret: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(&secret[PREFIX.len()..]).expect("generated here, and sealed since")
    }

    pub fn hint(&self) -> String {
        self.current[self.current.len() - 4..].to_owned()
    }

    /// Makes the key pair if there is none yet.
    pub fn public_key(&mut self) -> String {
        let pair = self.private_key.get_or_insert_with(|| PrivateKey(rand::random())).pair();
        format!("{PUBLIC_KEY_PREFIX}{}", BASE64_STANDARD.encode(pair.public_key()))
    }
}

impl PrivateKey {
    pub fn pair(&self) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&self.0).expect("any 32 bytes are a seed")
    }
}

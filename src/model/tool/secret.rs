//! A tool's signing secret, and the one before it while a rotation overlaps.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::base::clock::Millis;

const PREFIX: &str = "whsec_";

/// Sealed as this JSON. It has no `Debug`, so that it cannot reach a log.
#[derive(Serialize, Deserialize)]
pub struct SigningSecrets {
    pub current: String,
    pub previous: Option<String>,
    pub previous_until: Millis,
}

impl SigningSecrets {
    pub fn generate() -> Self {
        let current = format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 33]>()));
        Self { current, previous: None, previous_until: 0 }
    }

    pub fn decoded_tail(secret: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(&secret[PREFIX.len()..]).expect("generated here, and sealed since")
    }

    pub fn hint(&self) -> String {
        self.current[self.current.len() - 4..].to_owned()
    }
}

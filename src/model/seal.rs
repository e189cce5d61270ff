//! Encryption of what the store must not show: XChaCha20-Poly1305 under `TOOL_SECRET_KEY`.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::base::json;
use crate::model::refusal::{Code, Refusal};

const NONCE_LEN: usize = 24;

/// `<key id>.<base64 of nonce and ciphertext>`, where the plaintext is JSON.
pub type Sealed = String;

pub struct Keyring {
    pub current: Option<SealingKey>,
    /// Opens only.
    pub previous: Option<SealingKey>,
}

pub struct SealingKey {
    id: String,
    cipher: XChaCha20Poly1305,
    /// Derived from the key, so that the cipher and the hash share none.
    hashing_key: [u8; 32],
}

/// Where a sealed value belongs. It is authenticated, so a value moved elsewhere does not open.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub column: &'a str,
    pub row: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SealError {
    NoKey,
    Unreadable,
}

impl SealingKey {
    pub fn generate() -> String {
        BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
    }

    /// What its sealed values start with.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn parse(encoded: &str) -> Option<Self> {
        let key = BASE64_STANDARD.decode(encoded).ok()?;
        let cipher = XChaCha20Poly1305::new_from_slice(&key).ok()?;
        let digest = Sha256::new().chain_update("toolgate key id").chain_update(&key).finalize();
        let hashing_key = Sha256::new().chain_update("toolgate hashing key").chain_update(&key).finalize().into();
        Some(Self { id: hex::encode(&digest[..4]), cipher, hashing_key })
    }
}

impl Keyring {
    pub fn ephemeral() -> Self {
        Self { current: SealingKey::parse(&SealingKey::generate()), previous: None }
    }

    pub fn sealing_key(&self) -> Result<&SealingKey, SealError> {
        self.current.as_ref().ok_or(SealError::NoKey)
    }

    pub fn seal(&self, place: Place, value: &impl Serialize) -> Result<Sealed, SealError> {
        self.encrypt(place, json::to_string(value).as_bytes())
    }

    /// Names for a row that must not give `value` away, in a fixed order. There is one for each key, so that replicas
    /// share a name at every step of a rotation.
    pub fn keyed_hashes(&self, value: &[u8]) -> Result<BTreeSet<String>, SealError> {
        self.sealing_key()?;
        let hash = |key: &SealingKey| {
            let mac = Hmac::<Sha256>::new_from_slice(&key.hashing_key).expect("HMAC takes any key");
            hex::encode(mac.chain_update(value).finalize().into_bytes())
        };
        Ok(self.current.iter().chain(&self.previous).map(hash).collect())
    }

    /// The same value under the current key.
    pub fn reseal(&self, place: Place, sealed: &str) -> Result<Sealed, SealError> {
        self.encrypt(place, &self.decrypt(place, sealed).ok_or(SealError::Unreadable)?)
    }

    fn encrypt(&self, place: Place, plaintext: &[u8]) -> Result<Sealed, SealError> {
        let key = self.sealing_key()?;
        let (nonce, aad) = (rand::random::<[u8; NONCE_LEN]>(), place.associated_data());
        let payload = Payload { msg: plaintext, aad: aad.as_bytes() };
        let ciphertext = key.cipher.encrypt(&nonce.into(), payload).expect("far below the cipher's length limit");
        Ok(format!("{}.{}", key.id, BASE64_STANDARD.encode([&nonce[..], &ciphertext].concat())))
    }

    pub fn open<T: DeserializeOwned>(&self, place: Place, sealed: &str) -> Result<T, SealError> {
        self.sealing_key()?;
        let plaintext = self.decrypt(place, sealed).ok_or(SealError::Unreadable)?;
        json::decode_own(&plaintext).map_err(|_| SealError::Unreadable)
    }

    fn decrypt(&self, place: Place, sealed: &str) -> Option<Vec<u8>> {
        let (id, encoded) = sealed.split_once('.')?;
        let key = self.current.iter().chain(&self.previous).find(|key| key.id == id)?;
        let bytes = BASE64_STANDARD.decode(encoded).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_LEN>()?;
        key.cipher.decrypt(nonce.into(), Payload { msg, aad: place.associated_data().as_bytes() }).ok()
    }
}

impl Place<'_> {
    fn associated_data(self) -> String {
        format!("{}/{}", self.column, self.row)
    }
}

impl From<SealError> for Refusal {
    fn from(error: SealError) -> Self {
        match error {
            SealError::NoKey => Self::new(
                Code::SealingUnavailable,
                "TOOL_SECRET_KEY is not set, so nothing secret can be saved or opened.",
            ),
            SealError::Unreadable => Self::new(
                Code::SecretUnreadable,
                "Stored secrets cannot be opened: TOOL_SECRET_KEY changed since they were saved. \
                 Restore the key, or rotate the tool's secret and save its headers and auth again.",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_in_its_place_and_under_its_key() {
        let (old, new) = (SealingKey::generate(), SealingKey::generate());
        let keyring = |current: &str, previous: &str| Keyring {
            current: SealingKey::parse(current),
            previous: SealingKey::parse(previous),
        };
        let place = Place { column: "tools.secret", row: "tl_1" };
        let sealed = keyring(&old, "").seal(place, &"hush").unwrap();

        assert_eq!(keyring(&new, &old).open(place, &sealed), Ok("hush".to_owned()));
        assert_eq!(keyring(&new, "").open::<String>(place, &sealed), Err(SealError::Unreadable));
        let moved = Place { row: "tl_2", ..place };
        assert_eq!(keyring(&old, "").open::<String>(moved, &sealed), Err(SealError::Unreadable));
    }
}

//! The console's sign-in links and sessions. Each stands for a key, and can do no more than that key.

use sha2::{Digest, Sha256};

use super::account::{KeyRecord, Scope};
use super::id::random_token;
use crate::base::clock::{self, Millis};
use crate::base::named::named_enum;

#[derive(Clone)]
pub struct SessionRecord {
    /// The hash of its token.
    pub id: String,
    pub org_id: String,
    pub key_id: String,
    pub key_check: String,
    pub kind: SessionKind,
    pub scopes: Vec<Scope>,
    pub expires_at: Millis,
}

named_enum! {
    pub enum SessionKind {
        /// Its token is good only for opening a session, once.
        Link = "link",
        FromLink = "from_link",
        FromKey = "from_key",
    }
}

impl SessionRecord {
    /// With its token, which is never stored.
    pub fn new(kind: SessionKind, key: &KeyRecord, org_id: &str, scopes: Vec<Scope>) -> (Self, String) {
        let token = random_token();
        let (id, key_check) = (id_of(&token), key_check(&token, key));
        let expires_at = clock::now() + kind.lifetime();
        (Self { id, org_id: org_id.into(), key_id: key.id.clone(), key_check, kind, scopes, expires_at }, token)
    }

    /// The id alone does not say so, since every `TOOLGATE_ADMIN_KEY` has the same one.
    pub fn was_made_by(&self, key: &KeyRecord, token: &str) -> bool {
        self.key_check == key_check(token, key)
    }
}

impl SessionKind {
    pub fn lifetime(self) -> Millis {
        match self {
            Self::Link => 10 * 60_000,
            Self::FromLink | Self::FromKey => 12 * 3_600_000,
        }
    }
}

pub fn id_of(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

fn key_check(token: &str, key: &KeyRecord) -> String {
    hex::encode(Sha256::new().chain_update(key.hash).chain_update(token).finalize())
}

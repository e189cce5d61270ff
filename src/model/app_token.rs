//! The token with which an app opens its session's socket. It is sealed rather than stored, so an
//! app can reconnect to any replica, even while the store is down.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::model::account::OrgRecord;
use crate::model::id::RuntimeId;
use crate::model::seal::{Keyring, Place, SealError};

const PREFIX: &str = "tga_";
const PLACE: Place = Place { column: "app_token", row: "" };

#[derive(Serialize, Deserialize)]
pub struct AppToken {
    pub org_id: String,
    /// An organisation's id can be deleted and given out again.
    org_created_at: Millis,
    pub session_id: RuntimeId,
    pub expires_at: Millis,
}

impl AppToken {
    pub fn new(org: &OrgRecord, session_id: RuntimeId, lifetime: std::time::Duration) -> Self {
        let expires_at = clock::now() + clock::millis(lifetime);
        Self { org_id: org.id.clone(), org_created_at: org.created_at, session_id, expires_at }
    }

    pub fn seal(&self, keyring: &Keyring) -> Result<String, SealError> {
        Ok(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(keyring.seal(PLACE, self)?)))
    }

    pub fn open(token: &str, keyring: &Keyring) -> Option<Self> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(token.trim().strip_prefix(PREFIX)?).ok()?;
        keyring.open::<Self>(PLACE, str::from_utf8(&sealed).ok()?).ok().filter(|token| token.expires_at > clock::now())
    }

    pub fn is_for(&self, org: &OrgRecord) -> bool {
        org.created_at == self.org_created_at
    }
}

//! Organisations and their keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::clock::{self, Millis};
use crate::base::named::named_enum;
use crate::model::host::HostPattern;
use crate::model::id;

/// The organisation that always exists.
pub const DEFAULT_ORG: &str = "default";

/// Names an organisation in this process. Unlike its id, it is never given out again.
pub type OrgSerial = crate::base::fair::LaneId;

#[derive(Clone)]
pub struct OrgRecord {
    pub id: String,
    pub name: String,
    pub admin_emails: Vec<String>,
    pub suspended: bool,
    /// `None` if it has never had any, or they are back at their defaults.
    pub egress: Option<Arc<HostLists>>,
    pub created_at: Millis,
}

/// Where an organisation's requests may go, within what the operator's policy allows. It is stored as this JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostLists {
    /// Such as `example.com`, or `*.example.com` for its subdomains. If there are any, no other host is reached.
    #[schema(value_type = Vec<String>)]
    pub allow_hosts: Vec<HostPattern>,
    #[schema(value_type = Vec<String>)]
    pub deny_hosts: Vec<HostPattern>,
    /// What the two lists would refuse is audited and counted, but sent.
    pub report_only: bool,
    /// A newer release saved them. Until they are set again, this replica admits no host.
    #[serde(skip)]
    pub is_unreadable: bool,
}

#[derive(Clone)]
pub struct KeyRecord {
    pub id: String,
    /// `None` for a platform key.
    pub org_id: Option<String>,
    pub hash: KeyHash,
    pub name: Option<String>,
    pub scopes: Vec<Scope>,
    pub created_at: Millis,
}

/// A fast hash is enough: stored keys are 256 random bits.
pub type KeyHash = [u8; 32];

named_enum! {
    pub enum Scope {
        Read = "agent",
        Write = "agent:write",
        Call = "call",
        Admin = "admin",
    }
}

pub fn hash_key(key: &[u8]) -> KeyHash {
    Sha256::digest(key).into()
}

pub fn generate_key() -> String {
    format!("tg_{}", hex::encode(rand::random::<[u8; 32]>()))
}

impl KeyRecord {
    pub fn new(key: &str, org_id: Option<String>, scopes: Vec<Scope>, name: Option<String>) -> Self {
        let hash = hash_key(key.as_bytes());
        Self { id: id::generate("key_"), org_id, hash, name, scopes, created_at: clock::now() }
    }

    pub fn admin(key: &str) -> Self {
        Self::new(key, None, Scope::ALL.to_vec(), Some("admin".into()))
    }

    pub fn grants(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || (scope == Scope::Read && self.scopes.contains(&Scope::Write))
    }
}

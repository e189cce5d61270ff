//! What a tool is.

mod annotations;
pub mod auth;
mod declared;
mod definition;
pub mod export;
mod failures;
pub mod fetch;
pub mod flat;
pub mod headers;
mod name;
pub mod prompt;
pub mod request_map;
mod secret;
pub mod source;
pub mod stored;

use std::sync::{Arc, OnceLock};

pub use self::annotations::Annotations;
use self::auth::AuthSecrets;
use self::declared::DeclaredNames;
pub use self::definition::{
    DEFAULT_TIMEOUT_MS, Definition, Delivery, KindName, MAX_REPEAT_WINDOW_SECS, MAX_TIMEOUT_MS, Overflow, RemoteTool,
    ResultVariables, SignatureScheme, ToolKind, Webhook,
};
pub use self::failures::{FailureStats, NewFailures};
use self::headers::Headers;
pub use self::name::ToolName;
pub use self::secret::SigningSecrets;
use super::id;
use super::refusal::Refusal;
use super::seal::{Keyring, Place, SealError, Sealed};
use crate::base::clock::{self, Millis};

pub const ID_PREFIX: &str = "tl_";

/// A tool as it is stored.
#[derive(Clone)]
pub struct ToolRecord {
    pub id: String,
    pub org_id: String,
    pub definition: Definition,
    pub sealed_secret: Option<Sealed>,
    pub sealed_headers: Option<Sealed>,
    pub sealed_auth: Option<Sealed>,
    pub version: i64,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub failures: FailureStats,
    /// Collected when a call's error first quotes a name.
    pub declared_names: OnceLock<Arc<DeclaredNames>>,
}

/// A stored tool that this replica cannot wholly understand, as when a newer release saved it.
/// It can be neither called nor changed here, and its row is left as it is.
#[derive(Clone, serde::Serialize, utoipa::ToSchema)]
pub struct UnreadableTool {
    pub id: String,
    #[serde(skip)]
    pub org_id: String,
    pub name: String,
    /// The field or value that is not understood.
    pub reason: String,
}

impl ToolRecord {
    /// It is at version 0 until it is saved.
    pub fn new(org_id: &str, definition: Definition) -> Self {
        let now = clock::now();
        Self {
            id: id::generate(ID_PREFIX),
            org_id: org_id.to_owned(),
            definition,
            sealed_secret: None,
            sealed_headers: None,
            sealed_auth: None,
            version: 0,
            created_at: now,
            updated_at: now,
            failures: FailureStats::default(),
            declared_names: OnceLock::new(),
        }
    }

    /// For each save.
    pub fn raise_version(&mut self) {
        if self.version > 0 {
            self.updated_at = clock::now().max(self.updated_at + 1);
        }
        self.version += 1;
    }

    /// Whether the tenant gave this name to an argument or a variable.
    pub fn declares(&self, name: &str) -> bool {
        self.declared_names.get_or_init(|| Arc::new(DeclaredNames::of(&self.definition))).contain(name)
    }

    pub fn headers(&self, keyring: &Keyring) -> Result<Headers, SealError> {
        self.sealed_headers.as_ref().map_or(Ok(Headers::new()), |sealed| keyring.open(self.headers_place(), sealed))
    }

    pub fn auth_secrets(&self, keyring: &Keyring) -> Result<Option<AuthSecrets>, SealError> {
        self.sealed_auth.as_ref().map(|sealed| keyring.open(self.auth_place(), sealed)).transpose()
    }

    pub fn secret_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_secret", row: &self.id }
    }

    pub fn auth_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_auth", row: &self.id }
    }

    pub fn headers_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_headers", row: &self.id }
    }
}

impl UnreadableTool {
    pub fn refusal(&self) -> Refusal {
        Refusal::tool_unreadable(&self.name, &self.reason)
    }
}

//! An integration: one outside service, where it is, and how to sign in to it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::discovered::Discovered;
use super::id;
use super::rate_limit::RateLimit;
use super::refusal::{Code, Refusal};
use super::rules::CallRule;
use super::seal::{Keyring, Place, SealError, Sealed};
use super::tool::auth::{Auth, AuthSecrets};
use super::tool::headers::Headers;
use crate::base::clock::{self, Millis};
use crate::base::json::quoted;
use crate::base::named::named_enum;

pub const ID_PREFIX: &str = "itg_";
const MAX_NAME_LEN: usize = 64;

#[derive(Clone)]
pub struct IntegrationRecord {
    pub id: String,
    pub org_id: String,
    pub definition: IntegrationDefinition,
    pub sealed_headers: Option<Sealed>,
    pub sealed_auth: Option<Sealed>,
    /// Its grants belong to this set. Giving it a new one ends them all at once, however many there are.
    pub grant_set: String,
    pub version: i64,
    pub created_at: Millis,
    pub updated_at: Millis,
}

/// All of an integration that may be shown. It is stored as this JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IntegrationDefinition {
    pub name: String,
    pub base_url: String,
    pub header_names: Vec<String>,
    pub auth: Option<Auth>,
    #[serde(default, skip_serializing_if = "Protocol::is_http")]
    pub protocol: Protocol,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<CallRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rate_limits: Vec<RateLimit>,
    /// With `auth.discover`, once a person's consent has first been asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discovered: Option<Discovered>,
}

named_enum! {
    /// `mcp` is a remote MCP server, over Streamable HTTP.
    #[derive(Default)]
    pub enum Protocol {
        #[default]
        Http = "http",
        Mcp = "mcp",
    }
}

impl Protocol {
    pub fn is_http(&self) -> bool {
        *self == Self::Http
    }
}

/// A stored integration that this replica cannot wholly understand, as when a newer release saved it.
#[derive(Clone, Serialize, ToSchema)]
pub struct UnreadableIntegration {
    pub id: String,
    #[serde(skip)]
    pub org_id: String,
    pub name: String,
    /// The field or value that is not understood.
    pub reason: String,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct IntegrationName(pub String);

impl IntegrationRecord {
    /// It is blank, and at version 0 until it is saved.
    pub fn new(org_id: &str) -> Self {
        let now = clock::now();
        Self {
            id: id::generate(ID_PREFIX),
            org_id: org_id.to_owned(),
            definition: IntegrationDefinition::default(),
            sealed_headers: None,
            sealed_auth: None,
            grant_set: id::generate(""),
            version: 0,
            created_at: now,
            updated_at: now,
        }
    }

    /// For each save.
    pub fn raise_version(&mut self) {
        if self.version > 0 {
            self.updated_at = clock::now().max(self.updated_at + 1);
        }
        self.version += 1;
    }

    pub fn shared_grant(&self) -> Option<&str> {
        self.definition.auth.as_ref()?.shared_grant()
    }

    pub fn headers(&self, keyring: &Keyring) -> Result<Headers, SealError> {
        self.sealed_headers.as_ref().map_or(Ok(Headers::new()), |sealed| keyring.open(self.headers_place(), sealed))
    }

    pub fn auth_secrets(&self, keyring: &Keyring) -> Result<Option<AuthSecrets>, SealError> {
        self.sealed_auth.as_ref().map(|sealed| keyring.open(self.auth_place(), sealed)).transpose()
    }

    /// Its `auth` with the secrets, and with all that was discovered filled in.
    pub fn complete_auth(&self, keyring: &Keyring) -> Result<Option<(Auth, AuthSecrets)>, SealError> {
        let Some(mut auth) = self.definition.auth.clone() else { return Ok(None) };
        let mut secrets = self.auth_secrets(keyring)?.unwrap_or_default();
        self.definition.discovered.iter().for_each(|discovered| discovered.complete(&mut auth, &mut secrets));
        Ok(Some((auth, secrets)))
    }

    pub fn seal(&mut self, headers: &Headers, auth: Option<&AuthSecrets>, keyring: &Keyring) -> Result<(), SealError> {
        self.sealed_headers = (!headers.is_empty()).then(|| keyring.seal(self.headers_place(), headers)).transpose()?;
        self.sealed_auth = auth.map(|secrets| keyring.seal(self.auth_place(), secrets)).transpose()?;
        Ok(())
    }

    fn headers_place(&self) -> Place<'_> {
        Place { column: "integrations.sealed_headers", row: &self.id }
    }

    fn auth_place(&self) -> Place<'_> {
        Place { column: "integrations.sealed_auth", row: &self.id }
    }
}

impl IntegrationDefinition {
    pub fn uses_grants(&self) -> bool {
        self.auth.as_ref().is_some_and(Auth::uses_grants)
    }

    pub fn discovers(&self) -> bool {
        self.auth.as_ref().is_some_and(Auth::discovers)
    }
}

impl UnreadableIntegration {
    pub fn refusal(&self) -> Refusal {
        let message = format!(
            "This replica cannot read the integration {}, which a newer release may have saved: {}. \
             Upgrade the replica, or use one that is newer.",
            self.name, self.reason
        );
        Refusal::new(Code::ToolUnreadable, message)
    }
}

impl TryFrom<String> for IntegrationName {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let name = as_meant(&given);
        let well_formed = name.len() <= MAX_NAME_LEN
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        if !well_formed {
            let form = format!("1 to {MAX_NAME_LEN} letters, digits, hyphens and underscores, starting with a letter");
            return Err(format!("must be {form}, not {}", quoted(&given)));
        }
        if name.starts_with(ID_PREFIX) {
            return Err(format!("must not start with {ID_PREFIX}, which marks an id"));
        }
        Ok(Self(name))
    }
}

/// Names and ids are kept in lower case and without spaces, so `" Shop "` can mean only one integration.
pub fn as_meant(name_or_id: &str) -> String {
    name_or_id.trim().to_ascii_lowercase()
}

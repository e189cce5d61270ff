//! A grant: one end user's tokens for one integration.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::call::Invocation;
use super::integration::IntegrationRecord;
use super::seal::{Keyring, Place, SealError, Sealed};
use super::tool::auth::Auth;
use crate::base::clock::{self, Millis};

/// How long a person has to give their consent.
pub const CONSENT_LIFETIME: Millis = 10 * 60_000;
/// A longer lifetime is taken for this one: about ten years.
pub const MAX_LIFETIME_SECS: u32 = 320_000_000;

/// A row of the table `grants`, whose migration explains each column.
#[derive(Clone)]
pub struct StoredGrant {
    pub id: String,
    pub end_user_id: String,
    pub sealed_tokens: Option<Sealed>,
    pub stamp: i64,
    pub can_refresh: bool,
    pub scope: Option<String>,
    pub issued_at: Millis,
    pub expires_at: Option<Millis>,
    pub refresher: i64,
    pub heartbeat: i64,
}

/// Sealed as this JSON. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
}

/// Tokens as a provider or a platform hands them over.
pub struct NewTokens {
    pub tokens: Tokens,
    pub scope: Option<String>,
    pub issued_at: Millis,
    /// Without one, the access token lasts until it is refused.
    pub lifetime: Option<Millis>,
}

/// What the exchange of a code needs to know of the request for consent. Sealed as this JSON.
#[derive(Serialize, Deserialize)]
pub struct Consent {
    pub code_verifier: String,
    pub redirect_uri: String,
    /// The one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
}

/// Picks the one grant that a call may use. Only its `end_user_id` has a say, and the model cannot set that.
pub struct GrantPicker {
    pub grant_set: String,
    pub shared_grant: Option<String>,
}

pub fn grant_id(grant_set: &str, end_user_id: &str) -> String {
    [grant_set, "/", end_user_id].concat()
}

/// Only this hash is stored. It binds the `state` to one end user of one integration.
pub fn consent_id(grant_id: &str, state: &str) -> String {
    hex::encode(Sha256::digest([grant_id, "\n", state].concat()))
}

pub fn consent_place(id: &str) -> Place<'_> {
    Place { column: "consents.sealed", row: id }
}

impl GrantPicker {
    pub fn of(integration: &IntegrationRecord) -> Self {
        let shared_grant = integration.definition.auth.as_ref().and_then(Auth::shared_grant).map(Into::into);
        Self { grant_set: integration.grant_set.clone(), shared_grant }
    }

    /// The grant's id. `None` if the call names nobody.
    pub fn pick(&self, call: &Invocation) -> Option<String> {
        self.pick_for(call.end_user_id.as_deref())
    }

    pub fn pick_for(&self, end_user_id: Option<&str>) -> Option<String> {
        self.shared_grant.as_deref().or(end_user_id).map(|owner| grant_id(&self.grant_set, owner))
    }
}

impl StoredGrant {
    pub fn new(grant_set: &str, end_user_id: &str, new: &NewTokens, keyring: &Keyring) -> Result<Self, SealError> {
        let id = grant_id(grant_set, end_user_id);
        Ok(Self {
            sealed_tokens: Some(keyring.seal(tokens_place(&id), &new.tokens)?),
            id,
            end_user_id: end_user_id.to_owned(),
            stamp: rand::random(),
            can_refresh: new.tokens.refresh_token.is_some(),
            scope: new.scope.clone(),
            issued_at: new.issued_at,
            expires_at: new.lifetime.map(|lifetime| new.issued_at + lifetime),
            refresher: 0,
            heartbeat: 0,
        })
    }

    /// `None` once the provider has ended the grant.
    pub fn tokens(&self, keyring: &Keyring) -> Result<Option<Tokens>, SealError> {
        self.sealed_tokens.as_ref().map(|sealed| keyring.open(tokens_place(&self.id), sealed)).transpose()
    }

    pub fn is_active(&self) -> bool {
        self.sealed_tokens.is_some() && (self.can_refresh || self.expires_at.is_none_or(|at| clock::now() < at))
    }
}

fn tokens_place(id: &str) -> Place<'_> {
    Place { column: "grants.sealed_tokens", row: id }
}

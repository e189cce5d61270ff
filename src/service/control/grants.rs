//! Storing, reading and forgetting end users' grants. No operation shows a token.
//!
//! A write goes through the catalog, whose log tells every replica to drop its copy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::auth_fields::without_scheme;
use super::integrations::{find, unknown};
use crate::base::bounded::{Number, Text};
use crate::base::clock::{self, Millis};
use crate::base::named::named_enum;
use crate::infra::store::changes::Entity;
use crate::infra::store::{Store, grants};
use crate::model::grant::{MAX_LIFETIME_SECS, NewTokens, StoredGrant, Tokens, grant_id};
use crate::model::id::RuntimeId;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;
use crate::model::tool::auth::Auth;
use crate::model::tool::headers;
use crate::service::access::{CanCall, CanRead, Principal};
use crate::service::catalog::{Catalog, CatalogWrite, Integration, Org};

pub struct Grants {
    pub catalog: Arc<Catalog>,
    pub store: Store,
    pub keyring: Arc<Keyring>,
    pub max_per_org: usize,
}

/// A grant as a route names it.
pub struct GrantRef {
    /// Its name or id.
    pub integration: String,
    pub end_user_id: RuntimeId,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenTokens {
    #[schema(value_type = String, min_length = 1, max_length = 8000)]
    access_token: Text<1, 8000>,
    #[schema(value_type = Option<String>, max_length = 8000)]
    refresh_token: Option<Text<0, 8000>>,
    /// In seconds. Without it, the access token lasts until it is refused.
    #[schema(value_type = Option<u32>, maximum = 320_000_000)]
    expires_in: Option<Number<0, MAX_LIFETIME_SECS>>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    scope: Option<Text<0, 2048>>,
}

#[derive(Serialize, ToSchema)]
pub struct GrantInfo {
    end_user_id: String,
    state: GrantState,
    scope: Option<String>,
    /// Of the access token. A grant that can be refreshed stays active after it.
    #[schema(format = DateTime)]
    expires_at: Option<String>,
}

named_enum! {
    pub enum GrantState {
        Active = "active",
        NeedsAuthorization = "needs_authorization",
    }
}

impl Grants {
    /// Gives a page in the order of the end users' ids, and the cursor of the next.
    pub async fn list(
        &self,
        caller: &Principal<CanRead>,
        integration: &str,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<GrantInfo>, Option<String>), Refusal> {
        caller.check_may_use_grants()?;
        let parse = |cursor| RuntimeId::parse("cursor", String::from_utf8(hex::decode(cursor).ok()?).ok()?).ok();
        let after = cursor.map(|cursor| parse(cursor).ok_or_else(Refusal::invalid_cursor)).transpose()?;
        let (set, store) =
            (find(&caller.org, integration)?.record()?.grant_set.clone(), self.store.of(&caller.org.tenant));
        let reading = store.query(move |db| {
            Box::pin(
                async move { grants::page(db, &set, after.as_deref().unwrap_or_default(), i64::from(limit) + 1).await },
            )
        });
        let rows = reading.await?;
        let (page, rest) = rows.split_at(rows.len().min(limit as usize));
        let cursor = page.last().filter(|_| !rest.is_empty()).map(|last| hex::encode(&last.end_user_id));
        Ok((page.iter().map(Into::into).collect(), cursor))
    }

    pub async fn read(&self, caller: &Principal<CanCall>, grant: &GrantRef) -> Result<GrantInfo, Refusal> {
        let id = grant_id(&find(&caller.org, &grant.integration)?.record()?.grant_set, &grant.end_user_id);
        Ok((&self.stored(&caller.org, id).await?.ok_or_else(|| Refusal::not_found("grant"))?).into())
    }

    /// Replaces the whole grant, since these tokens may be another account's.
    pub async fn put(
        &self,
        caller: &Principal<CanCall>,
        grant: &GrantRef,
        given: GivenTokens,
    ) -> Result<GrantInfo, Refusal> {
        let integration = self.integration(&caller.org, grant).await?;
        let new = given.checked(integration.record()?)?;
        self.save(caller, "grant.put", integration.record()?, &grant.end_user_id, &new).await
    }

    pub async fn delete(&self, caller: &Principal<CanCall>, grant: &GrantRef) -> Result<(), Refusal> {
        let org = &caller.org;
        let deleting = self.catalog.write_for(org, async |write| {
            let integration = find(org, &grant.integration)?;
            let set = &integration.record()?.grant_set;
            let id = grant_id(set, &grant.end_user_id);
            if !grants::delete(&mut write.db, set, &id).await? {
                return Err(Refusal::not_found("grant"));
            }
            write.touch(Entity::Grant, &org.id, &id).await.map(|()| integration)
        });
        let integration = deleting.await?;
        caller.audit("grant.delete", &format!("{}/{}", integration.id(), &*grant.end_user_id));
        Ok(())
    }

    pub(super) async fn stored(&self, org: &Org, id: String) -> Result<Option<StoredGrant>, Refusal> {
        let store = self.store.of(&org.tenant);
        Ok(store.query(move |db| Box::pin(async move { grants::grant(db, &id).await })).await?)
    }

    pub(super) async fn integration(&self, org: &Org, grant: &GrantRef) -> Result<Arc<Integration>, Refusal> {
        self.catalog.integration(org, &grant.integration).await?.ok_or_else(unknown)
    }

    pub(super) async fn save(
        &self,
        caller: &Principal<CanCall>,
        action: &'static str,
        integration: &IntegrationRecord,
        end_user_id: &str,
        new: &NewTokens,
    ) -> Result<GrantInfo, Refusal> {
        let (org, set) = (&caller.org, &integration.grant_set);
        let saving = self.catalog.write_for(org, async |write| {
            if find(org, &integration.id)?.record()?.grant_set != *set {
                return Err(Refusal::new(
                    Code::Conflict,
                    "The integration has just moved, so these tokens are not for it.",
                ));
            }
            let grant = StoredGrant::new(set, end_user_id, new, &self.keyring)?;
            if grants::replace(&mut write.db, &grant, None).await? {
                grants::set_wanted_scope(&mut write.db, &grant.id, None).await?;
            } else {
                self.check_room(write, org).await?;
                grants::insert(&mut write.db, set, &grant).await?;
            }
            write.touch(Entity::Grant, &org.id, &grant.id).await.map(|()| grant)
        });
        let grant = saving.await?;
        caller.audit(action, &format!("{}/{end_user_id}", integration.id));
        Ok((&grant).into())
    }

    async fn check_room(&self, write: &mut CatalogWrite, org: &Org) -> Result<(), Refusal> {
        let most = self.max_per_org;
        if grants::count_of_org(&mut write.db, &org.id).await? < most as i64 {
            return Ok(());
        }
        Err(Refusal::new(
            Code::Conflict,
            format!("The organisation has no room for another grant: org_grants is {most}."),
        ))
    }
}

impl GivenTokens {
    fn checked(self, integration: &IntegrationRecord) -> Result<NewTokens, Refusal> {
        let trimmed =
            |text: String| Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty());
        let refresh_token = self.refresh_token.map(Into::into).and_then(trimmed);
        match integration.definition.auth {
            Some(Auth::UserToken {}) if refresh_token.is_some() => {
                return Err(Refusal::invalid(
                    "refresh_token",
                    "cannot be used, because auth of the type user_token has no token_url",
                ));
            }
            // Whichever issuer the server then named would be sent it.
            Some(Auth::Oauth2User { discover: true, .. })
                if refresh_token.is_some() && integration.definition.discovered.is_none() =>
            {
                let problem = "cannot be used before the authorisation server is discovered; call authorize once first";
                return Err(Refusal::invalid("refresh_token", problem));
            }
            Some(Auth::UserToken {} | Auth::Oauth2User { .. }) => {}
            _ => {
                let message = "Only an integration whose auth is of the type oauth2_user or user_token has grants.";
                return Err(Refusal::new(Code::Validation, message));
            }
        }
        let access_token =
            trimmed(self.access_token.into()).map(without_scheme).filter(|token| headers::bearer(token).is_some());
        let unfit = || Refusal::invalid("access_token", "must be one line that fits in a header");
        let scope = self.scope.map(Into::into).and_then(trimmed);
        if scope.as_ref().is_some_and(|scope| scope.contains(char::is_control)) {
            return Err(Refusal::invalid("scope", "must not hold control characters"));
        }
        Ok(NewTokens {
            tokens: Tokens { access_token: access_token.ok_or_else(unfit)?, refresh_token },
            scope,
            issued_at: clock::now(),
            lifetime: self.expires_in.map(|secs| Millis::from(secs.get()) * 1000),
        })
    }
}

impl From<&StoredGrant> for GrantInfo {
    fn from(grant: &StoredGrant) -> Self {
        Self {
            end_user_id: grant.end_user_id.clone(),
            state: if grant.is_active() { GrantState::Active } else { GrantState::NeedsAuthorization },
            scope: grant.scope.clone(),
            expires_at: grant.expires_at.map(clock::rfc3339),
        }
    }
}

//! OAuth2's authorisation code flow, with PKCE: asking for a person's consent, and turning it into a grant.
//!
//! The provider sends the person back to the platform, which knows who is signed in there. A `state` works only for the
//! end user that it was made for, so a link that is forwarded to someone else binds nobody's account.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::discovery::{Discovery, joined_scopes};
use super::grants::{GrantInfo, GrantRef, Grants};
use super::oauth_fields;
use crate::base::bounded::Text;
use crate::base::clock::{self, Millis};
use crate::dispatch::credentials::grants::new_tokens;
use crate::dispatch::credentials::token_answer::NotIssued;
use crate::dispatch::credentials::token_endpoint::{TokenRequest, field};
use crate::infra::egress::Client;
use crate::infra::store::{consents, grants};
use crate::model::failure::Failure;
use crate::model::grant::{CONSENT_LIFETIME, Consent, consent_id, consent_place, grant_id};
use crate::model::id::random_token;
use crate::model::integration::Protocol;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Sealed;
use crate::model::tool::auth::Auth;
use crate::service::access::{CanCall, Principal};
use crate::service::admission::Limiter;
use crate::service::catalog::Org;

pub struct Consents {
    pub grants: Arc<Grants>,
    pub limiter: Arc<Limiter>,
    pub client: Arc<Client>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthorizeRequest {
    /// The platform's own page, to which the provider sends the person back.
    #[schema(max_length = 2048)]
    redirect_uri: String,
}

#[derive(Serialize, ToSchema)]
pub struct Authorization {
    /// Where to send the person.
    url: String,
    /// Good once, for ten minutes, and for this end user alone.
    state: String,
}

/// What the provider put in the query of `redirect_uri`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExchangeRequest {
    #[schema(value_type = String, min_length = 1, max_length = 8000)]
    code: Text<1, 8000>,
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    state: Text<1, 200>,
    /// Required if the integration has `auth.issuer`, or with `auth.discover` if the provider says that it sends it.
    iss: Option<String>,
}

impl Consents {
    pub async fn authorize(
        &self,
        caller: &Principal<CanCall>,
        grant: &GrantRef,
        request: AuthorizeRequest,
    ) -> Result<Authorization, Refusal> {
        let (org, Grants { catalog, store, keyring, .. }) = (&caller.org, &*self.grants);
        let entry = self.grants.integration(org, grant).await?;
        let Some(Auth::Oauth2User { discover, scope, redirect_uris, .. }) = &entry.record()?.definition.auth else {
            return Err(takes_no_consent());
        };
        let redirect_uri = oauth_fields::redirect_uri("redirect_uri", &request.redirect_uri)?;
        if redirect_uris.as_ref().is_some_and(|allowed| !allowed.contains(&redirect_uri)) {
            return Err(Refusal::invalid("redirect_uri", "must be one of the integration's auth.redirect_uris"));
        }
        let has_fixed_scope = scope.is_some();
        let (integration, scope) = if *discover {
            let _admission = self.limiter.admit(org, 0, Instant::now())?;
            Discovery { catalog, store, keyring, client: &self.client, caller, redirect_uri: &redirect_uri }
                .run(&entry)
                .await?
        } else {
            (entry.record()?.clone(), scope.clone())
        };
        let mut auth = integration.definition.auth.clone().ok_or_else(takes_no_consent)?;
        integration.definition.discovered.iter().for_each(|found| found.complete(&mut auth, &mut Default::default()));
        let Auth::Oauth2User {
            authorize_url: Some(authorize_url), client_id: Some(client_id), authorize_params, ..
        } = &auth
        else {
            return Err(Refusal::internal());
        };
        let grant_id = grant_id(&integration.grant_set, &grant.end_user_id);
        let scope = match integration.definition.protocol {
            Protocol::Mcp if !has_fixed_scope => self.with_missed_scope(org, &grant_id, scope).await?,
            Protocol::Mcp | Protocol::Http => scope,
        };
        let (state, consent) = (random_token(), Consent { code_verifier: random_token(), redirect_uri, scope });
        let own = [
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", &consent.redirect_uri),
            ("state", &state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&consent.code_verifier))),
            ("code_challenge_method", "S256"),
        ];
        let more = consent.scope.iter().map(|scope| ("scope", &**scope)).chain(
            authorize_params
                .iter()
                .filter(|(name, _)| *name != "scope" || consent.scope.is_none())
                .map(|(name, value)| (&**name, &**value)),
        );
        let fields: String = own.into_iter().chain(more).map(|(name, value)| field(name, value)).collect();
        let mut url = url::Url::parse(authorize_url).map_err(|_| Refusal::internal())?;
        url.set_query(Some(format!("{}{fields}", url.query().unwrap_or_default()).trim_start_matches('&')));

        let id = consent_id(&grant_id, &state);
        let sealed = self.grants.keyring.seal(consent_place(&id), &consent)?;
        self.keep(&caller.org, id, sealed, clock::now() + CONSENT_LIFETIME).await?;
        caller.audit("grant.authorize", &format!("{}/{}", integration.id, &*grant.end_user_id));
        Ok(Authorization { url: url.into(), state })
    }

    pub async fn exchange(
        &self,
        caller: &Principal<CanCall>,
        grant: &GrantRef,
        ExchangeRequest { code, state, iss }: ExchangeRequest,
    ) -> Result<GrantInfo, Refusal> {
        let (org, Grants { catalog, store, keyring, .. }) = (&caller.org, &*self.grants);
        let entry = self.grants.integration(org, grant).await?;
        let integration = entry.record()?;
        let Some(Auth::Oauth2User { discover, issuer, .. }) = &integration.definition.auth else {
            return Err(takes_no_consent());
        };
        match &integration.definition.discovered {
            Some(found) => check_issuer("discovered.issuer", Some(&found.issuer), found.requires_iss, iss.as_deref())?,
            None if *discover => return Err(unusable_state()),
            None => check_issuer("auth.issuer", issuer.as_deref(), issuer.is_some(), iss.as_deref())?,
        }
        let prepared = catalog.compiler.prepare_integration(org, &entry).await?;
        let endpoint = prepared.credential.user_tokens().and_then(|tokens| tokens.endpoint.as_ref());
        // Without a client, no consent has been asked for.
        let endpoint = endpoint.ok_or_else(unusable_state)?;
        let _admission = self.limiter.admit(org, 0, Instant::now())?;

        let id = consent_id(&grant_id(&integration.grant_set, &grant.end_user_id), String::from(state).trim());
        let (store, taken_id) = (store.of(&org.tenant), id.clone());
        let taken = store.write(move |db| Box::pin(async move { consents::take(db, &taken_id).await })).await?;
        let (sealed, expires_at) = taken.ok_or_else(unusable_state)?;
        let (consent, code, requested_at): (Consent, _, _) =
            (keyring.open(consent_place(&id), &sealed)?, String::from(code), clock::now());
        let mut issued = match endpoint.fetch_apart(&self.client, org, TokenRequest::Code(code.trim(), &consent)).await
        {
            Ok(issued) => issued,
            Err(NotIssued::Denied(failure)) => {
                return Err(Refusal::invalid("code", format!("was refused by the provider{}", oauth_error(&failure))));
            }
            Err(
                NotIssued::Refused(failure)
                | NotIssued::Failed(failure)
                | NotIssued::OnlyRefreshToken(failure, _)
                | NotIssued::NotItsFault(failure),
            ) => {
                // The code may still be good, so the person need not be asked again.
                self.keep(org, id, sealed, expires_at).await?;
                let cause = format!("{}{}", failure.sentence().trim_end_matches('.'), oauth_error(&failure));
                return Err(Refusal::new(Code::TokenEndpointFailed, format!("The code was not exchanged. {cause}.")));
            }
        };
        // A provider need not name the scope if it is the one that was asked for.
        issued.scope = issued.scope.or(consent.scope);
        // The person may have chosen another account this time, so an earlier refresh token is not kept.
        let new = &new_tokens(issued, requested_at, None);
        self.grants.save(caller, "grant.exchange", integration, &grant.end_user_id, new).await
    }

    /// A new consent replaces the old, so if a server has missed a scope, the grant's own is asked for again beside it.
    async fn with_missed_scope(
        &self,
        org: &Org,
        grant_id: &str,
        scope: Option<String>,
    ) -> Result<Option<String>, Refusal> {
        let (store, id) = (self.grants.store.of(&org.tenant), grant_id.to_owned());
        let wanted = store.query(move |db| Box::pin(async move { grants::wanted_scope(db, &id).await })).await?;
        let Some((granted, missed)) = wanted else { return Ok(scope) };
        Ok(joined_scopes(scope.iter().chain(&granted).chain([&missed]).map(String::as_str)))
    }

    async fn keep(&self, org: &Org, id: String, sealed: Sealed, expires_at: Millis) -> Result<(), Refusal> {
        let store = self.grants.store.of(&org.tenant);
        Ok(store.write(move |db| Box::pin(async move { consents::insert(db, &id, &sealed, expires_at).await })).await?)
    }
}

/// RFC 9207. It keeps one provider's code from being sent to another's token endpoint.
fn check_issuer(source: &str, expected: Option<&str>, is_required: bool, given: Option<&str>) -> Result<(), Refusal> {
    match (expected, given.map(str::trim)) {
        (_, None) if is_required => Err(Refusal::invalid(
            "iss",
            "is required, because the integration has auth.issuer, or its provider sends it",
        )),
        (Some(expected), Some(given)) if given != expected => Err(Refusal::invalid(
            "iss",
            format_args!("is not the integration's {source}, so the code may be another provider's"),
        )),
        _ => Ok(()),
    }
}

fn unusable_state() -> Refusal {
    Refusal::invalid("state", "is spent, is over ten minutes old, or was not made for this end user")
}

fn oauth_error(failure: &Failure) -> String {
    failure.oauth_error.as_ref().map(|code| format!(" ({code})")).unwrap_or_default()
}

fn takes_no_consent() -> Refusal {
    Refusal::new(Code::Validation, "Only an integration whose auth is of the type oauth2_user asks for consent.")
}

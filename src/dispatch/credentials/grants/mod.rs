//! Signs a request in as its end user, with the tokens of their grant.
//!
//! A call only reads the cache. Whatever takes longer is a [`renewal`], which its callers share and which outlives them.

mod cache;
mod renewal;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use http::header::AUTHORIZATION;
use tokio::time::{Instant, timeout_at};

pub use self::cache::GrantCache;
use self::cache::{Lookup, Slot, Unusable, UserToken};
use self::renewal::Renewal;
use super::pacing::renewal_deadline;
use super::token_answer::Issued;
use super::token_endpoint::TokenEndpoint;
use crate::base::clock::{self, Millis};
use crate::dispatch::answer::HttpAnswer;
use crate::dispatch::http::Exchange;
use crate::infra::egress::Outbound;
use crate::infra::store::{Store, grants};
use crate::infra::tenant::Tenant;
use crate::model::failure::Failure;
use crate::model::grant::{GrantPicker, NewTokens, StoredGrant, Tokens};
use crate::model::integration::IntegrationRecord;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::seal::Keyring;
use crate::model::tool::Delivery;
use crate::model::tool::auth::{Auth, AuthSecrets};

const MAX_RESENDS: usize = 2;

/// Where one organisation's grants are kept.
pub struct OrgGrants {
    pub tenant: Arc<Tenant>,
    /// The tenant's handle.
    pub store: Store,
    pub keyring: Arc<Keyring>,
    pub cache: GrantCache,
}

/// The grants of one version of one integration.
pub struct UserTokens {
    grants: Arc<OrgGrants>,
    integration_id: String,
    integration_name: String,
    pub picker: GrantPicker,
    /// `None` if the runtime brings the tokens, and none can be refreshed.
    pub endpoint: Option<TokenEndpoint>,
    /// The tenant has said what people are asked for, so a server cannot add to it.
    pub has_fixed_scope: bool,
}

impl UserTokens {
    pub fn new(
        integration: &IntegrationRecord,
        auth: &Auth,
        secrets: &AuthSecrets,
        grants: Arc<OrgGrants>,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            grants,
            integration_id: integration.id.clone(),
            integration_name: integration.definition.name.clone(),
            picker: GrantPicker::of(integration),
            endpoint: TokenEndpoint::of(auth, secrets)?,
            has_fixed_scope: matches!(auth, Auth::Oauth2User { scope: Some(_), .. }),
        })
    }

    /// The report of a call that has no usable grant.
    pub fn needs_authorization(&self, names_an_end_user: bool) -> Report {
        let name = &self.integration_name;
        let clause = match (&self.picker.shared_grant, names_an_end_user) {
            (Some(_), _) => format!("The shared account for {name} must be connected before this tool can be used"),
            (None, true) => format!("The person must connect their {name} account before this tool can be used"),
            (None, false) => format!("This tool uses a person's own {name} account, and the call has no end_user_id"),
        };
        let mut report = Report::from(Failure::not_sent(Outcome::NeedsAuthorization, clause));
        report.extras_mut().integration = Some(name.clone());
        report
    }

    /// Notes a scope that a server missed in the call's grant, so that the next request for consent asks for it.
    pub async fn want_scope(&self, exchange: &Exchange<'_>, scope: String) {
        let Some(id) = exchange.call.and_then(|call| self.picker.pick(call)) else { return };
        let noting = self
            .grants
            .store
            .write(move |db| Box::pin(async move { grants::set_wanted_scope(db, &id, Some(&scope)).await }));
        // If this fails, the person is asked for too little once, and the server says so again.
        let _ = timeout_at(exchange.deadline, noting).await;
    }

    pub(super) fn needs_warming(&self, end_user_id: Option<&str>) -> bool {
        self.picker.pick_for(end_user_id).is_some_and(|id| !self.grants.cache.keep_if_fresh(&id))
    }

    pub(super) async fn warm(self: &Arc<Self>, exchange: &mut Exchange<'_>, end_user_id: Option<&str>) {
        if let Some(id) = self.picker.pick_for(end_user_id) {
            let _ = self.token(&self.grants.cache.slot(&id), exchange).await;
        }
    }

    /// A 401 says that the request was not acted on, so it is sent again if the grant has or can get another token.
    pub(super) async fn send(
        self: &Arc<Self>,
        exchange: &mut Exchange<'_>,
        request: &mut Outbound<'_>,
    ) -> Result<HttpAnswer, Report> {
        let id = exchange.call.and_then(|call| self.picker.pick(call));
        let slot = self.grants.cache.slot(&id.ok_or_else(|| self.needs_authorization(false))?);
        let (was_in_doubt, may_resend) = (exchange.in_doubt.load(Relaxed), exchange.delivery != Delivery::AtMostOnce);
        let (mut token, mut resends) = (self.token(&slot, exchange).await?, 0);
        loop {
            let answer = send_with(&token, exchange, &mut request.clone()).await?;
            // A token that was only read from the store can be as stale as the first, so it earns one more try.
            let has_tried_enough = resends == MAX_RESENDS || (resends > 0 && token.was_refreshed_here);
            if answer.status != StatusCode::UNAUTHORIZED || has_tried_enough || !slot.refuse(&token) {
                return Ok(answer);
            }
            exchange.in_doubt.store(was_in_doubt || !may_resend, Relaxed);
            match self.token(&slot, exchange).await {
                Ok(next) if may_resend => (token, resends) = (next, resends + 1),
                Err(mut report) if report.outcome() == Outcome::NeedsAuthorization => {
                    report
                        .failure
                        .iter_mut()
                        .filter(|_| !may_resend)
                        .for_each(|failure| failure.reach = Reach::Answered);
                    return Err(Report { status: Some(answer.status.as_u16()), ..report });
                }
                Err(report) if may_resend => return Err(report),
                _ => return Ok(answer),
            }
        }
    }

    async fn token(self: &Arc<Self>, slot: &Arc<Slot>, exchange: &mut Exchange<'_>) -> Result<Arc<UserToken>, Report> {
        loop {
            let renewed = match slot.look_up(exchange.call.is_some_and(|call| call.test)) {
                Lookup::Fresh(token) => return Ok(token),
                Lookup::Paused(failure) => return slot.unexpired().ok_or_else(|| failure.into()),
                Lookup::Renewing(renewed) => renewed,
                Lookup::Due(renewed) => {
                    Renewal::start(self, slot, exchange.client);
                    renewed
                }
            };
            let (now, deadline) = (Instant::now(), exchange.deadline);
            if Box::pin(timeout_at(renewal_deadline(now, deadline), renewed.wait())).await.is_err()
                && let Some(token) = slot.unexpired()
            {
                return Ok(token);
            }
            let late = |_| match &self.endpoint {
                Some(endpoint) => exchange.waited_too_long(endpoint.origin(), renewal::late()),
                None => renewal::late(),
            };
            match Box::pin(timeout_at(deadline, renewed.wait())).await.map_err(late)?.clone() {
                // That renewal had read the token before it was refused.
                Ok(token) if slot.has_refused(&token) => {}
                Ok(token) => return Ok(token),
                Err(Unusable::Ended { oauth_error }) => {
                    let mut report = self.needs_authorization(true);
                    report.failure.iter_mut().for_each(|failure| failure.oauth_error.clone_from(&oauth_error));
                    return Err(report);
                }
                Err(Unusable::NeedsAuthorization) => return Err(self.needs_authorization(true)),
                Err(Unusable::Failed(failure)) => return slot.unexpired().ok_or_else(|| failure.into()),
            }
        }
    }
}

async fn send_with(
    token: &UserToken,
    exchange: &mut Exchange<'_>,
    request: &mut Outbound<'_>,
) -> Result<HttpAnswer, Report> {
    request.headers.insert(AUTHORIZATION, token.header.clone());
    exchange.secrets.extend(&token.secrets);
    let answer = exchange.fetch(request).await?;
    // It is read first, so that the workers do not fight over a shared grant's cache line.
    if answer.status != StatusCode::UNAUTHORIZED && !token.was_accepted.load(Relaxed) {
        token.was_accepted.store(true, Relaxed);
    }
    Ok(HttpAnswer { is_personal: true, ..answer })
}

/// A provider's answer as it is stored. What it leaves out is kept from the `earlier` grant.
pub fn new_tokens(issued: Issued, requested_at: Millis, earlier: Option<(&StoredGrant, Tokens)>) -> NewTokens {
    let (scope, refresh_token) =
        earlier.map(|(grant, tokens)| (grant.scope.clone(), tokens.refresh_token)).unwrap_or_default();
    NewTokens {
        tokens: Tokens { refresh_token: issued.tokens.refresh_token.or(refresh_token), ..issued.tokens },
        scope: issued.scope.or(scope),
        issued_at: requested_at,
        // Some providers write 0 for a token that does not expire.
        lifetime: issued.lifetime.filter(|lifetime| !lifetime.is_zero()).map(clock::millis),
    }
}

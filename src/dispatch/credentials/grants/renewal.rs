//! Reads a grant from the store, and refreshes it if it is due, once for all callers and replicas.
//!
//! A refresh token may be good only once, and some providers end a grant when they see one twice. So:
//!
//! - A replica claims the grant's row before it sends the token, and raises the row's heartbeat until it is done.
//! - Another takes over only after it has itself seen that heartbeat stand still. No clocks are compared, and the time in
//!   which the store was down does not count.
//! - New tokens are stored before they are used, however long that takes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::cache::{Slot, Unusable, UserToken};
use super::{OrgGrants, UserTokens, new_tokens};
use crate::base::clock;
use crate::dispatch::credentials::token_answer::NotIssued;
use crate::dispatch::credentials::token_endpoint::{self, TokenEndpoint, TokenRequest};
use crate::infra::egress::Client;
use crate::infra::store::{self, Connection, grants};
use crate::infra::telemetry::audit;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::failure::Failure;
use crate::model::grant::{NewTokens, StoredGrant, Tokens};
use crate::model::outcome::Outcome;
use crate::model::seal::SealError;

const BEAT_EVERY: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_millis(100);
/// A refresh whose heartbeat has stood still for this many polls died with its process.
const POLLS_TO_TAKE_OVER: usize = 40;
const MAX_POLLS: usize = 600;
/// A renewal can outlast its callers, so its organisation pays for it apart from them.
const TASK_BYTES: usize = 32 << 10;

pub(super) struct Renewal {
    integration: Arc<UserTokens>,
    slot: Arc<Slot>,
    client: Arc<Client>,
}

impl Renewal {
    pub fn start(integration: &Arc<UserTokens>, slot: &Arc<Slot>, client: &Arc<Client>) {
        let this = Self { integration: Arc::clone(integration), slot: Arc::clone(slot), client: Arc::clone(client) };
        let memory = this.grants().tenant.memory.overdraw(TASK_BYTES);
        tokio::spawn(async move {
            let _memory = memory;
            this.grants().cache.settle(&this.slot, this.run().await);
        });
    }

    async fn run(&self) -> Result<Arc<UserToken>, Unusable> {
        let (mut last_heartbeat, mut still_polls) = (None, 0);
        for _ in 0..MAX_POLLS {
            let (grant, tokens, token) = self.read().await?;
            let is_refused = self.slot.has_refused(&token);
            // Tokens that arrived during the wait are used however short their life, so one refresh serves all.
            let is_new = last_heartbeat.is_some_and(|(stamp, _)| stamp != grant.stamp);
            if !is_refused && (is_new || !token.is_due()) {
                return Ok(token);
            }
            self.slot.offer(&token);
            let heartbeat = Some((grant.stamp, grant.heartbeat));
            still_polls =
                if std::mem::replace(&mut last_heartbeat, heartbeat) == heartbeat { still_polls + 1 } else { 0 };
            let renewed = match (&self.integration.endpoint, tokens.refresh_token.is_some()) {
                (Some(endpoint), true) if grant.refresher == 0 || still_polls >= POLLS_TO_TAKE_OVER => {
                    Box::pin(self.claim_and_refresh(endpoint, &grant, tokens)).await?
                }
                (Some(_), true) => None,
                _ if is_refused => self.end(&grant, None).await?,
                _ => return Err(Unusable::NeedsAuthorization),
            };
            match renewed {
                Some(token) => return Ok(token),
                None => tokio::time::sleep(POLL_EVERY).await,
            }
        }
        Err(Unusable::Failed(late()))
    }

    async fn read(&self) -> Result<(StoredGrant, Tokens, Arc<UserToken>), Unusable> {
        let id = Arc::clone(&self.slot.id);
        let grant = self.grants().store.query(move |db| Box::pin(async move { grants::grant(db, &id).await })).await?;
        let grant = grant.ok_or(Unusable::NeedsAuthorization)?;
        let tokens = grant.tokens(&self.grants().keyring)?.ok_or(Unusable::NeedsAuthorization)?;
        let token = UserToken::new(&grant, &tokens).ok_or(Unusable::NeedsAuthorization)?;
        Ok((grant, tokens, Arc::new(token)))
    }

    /// `None` if someone else has changed the grant meanwhile.
    async fn claim_and_refresh(
        &self,
        endpoint: &TokenEndpoint,
        grant: &StoredGrant,
        tokens: Tokens,
    ) -> Result<Option<Arc<UserToken>>, Unusable> {
        // A stopping replica waits for its calls, and now for this too.
        let _in_flight = self.grants().tenant.in_flight.overdraw(1);
        let refresher = rand::random_range(1..=i64::MAX);
        if !self.write(grant, move |db, grant| Box::pin(grants::claim(db, grant, refresher))).await? {
            return Ok(None);
        }
        tokio::select! {
            renewed = self.refresh(endpoint, grant, tokens, refresher) => renewed,
            never = self.beat_forever(grant, refresher) => match never {},
        }
    }

    async fn refresh(
        &self,
        endpoint: &TokenEndpoint,
        grant: &StoredGrant,
        tokens: Tokens,
        refresher: i64,
    ) -> Result<Option<Arc<UserToken>>, Unusable> {
        let (request, requested_at) =
            (TokenRequest::Refresh(tokens.refresh_token.as_deref().unwrap_or_default()), clock::now());
        let fetched = endpoint.fetch_apart(&self.client, &self.grants().tenant, request).await;
        let count = |result| METRICS.grant_refreshes.with_label_values(&[result]).inc();
        let failure = match fetched {
            Ok(issued) => {
                count("ok");
                return self.store(grant, &new_tokens(issued, requested_at, Some((grant, tokens)))).await;
            }
            Err(NotIssued::Denied(failure)) => {
                count("denied");
                return self.end(grant, failure.oauth_error).await;
            }
            Err(NotIssued::OnlyRefreshToken(failure, token)) => {
                let (tokens, scope) = (Tokens { refresh_token: Some(token), ..tokens }, grant.scope.clone());
                self.store(grant, &NewTokens { tokens, scope, issued_at: requested_at, lifetime: Some(0) }).await?;
                failure
            }
            Err(NotIssued::Refused(failure) | NotIssued::Failed(failure) | NotIssued::NotItsFault(failure)) => {
                // If this fails too, the next refresh takes the claim over.
                let _ = self.write(grant, move |db, grant| Box::pin(grants::release(db, &grant.id, refresher))).await;
                failure
            }
        };
        count("failed");
        Err(Unusable::Failed(Failure { personal: failure.outcome == Outcome::Timeout, ..failure }))
    }

    /// `None` if the grant was replaced or deleted meanwhile.
    async fn store(&self, grant: &StoredGrant, new: &NewTokens) -> Result<Option<Arc<UserToken>>, Unusable> {
        let (set, old_stamp) = (&self.integration.picker.grant_set, Some(grant.stamp));
        let renewed = StoredGrant::new(set, &grant.end_user_id, new, &self.grants().keyring)?;
        loop {
            match self.write(&renewed, move |db, renewed| Box::pin(grants::replace(db, renewed, old_stamp))).await {
                Ok(true) => break self.audit("grant.refresh", grant),
                Ok(false) | Err(store::Error::TenantGone) => return Ok(None),
                Err(_) => tokio::time::sleep(POLL_EVERY).await,
            }
        }
        let mut token = UserToken::new(&renewed, &new.tokens);
        token.iter_mut().for_each(|token| token.was_refreshed_here = true);
        Ok(token.map(Arc::new))
    }

    async fn beat_forever(&self, grant: &StoredGrant, refresher: i64) -> Infallible {
        loop {
            tokio::time::sleep(BEAT_EVERY).await;
            let _ = self.write(grant, move |db, grant| Box::pin(grants::beat(db, &grant.id, refresher))).await;
        }
    }

    /// Ends the grant, unless it has other tokens by now.
    async fn end(
        &self,
        grant: &StoredGrant,
        oauth_error: Option<Box<str>>,
    ) -> Result<Option<Arc<UserToken>>, Unusable> {
        if !self.write(grant, |db, grant| Box::pin(grants::end(db, &grant.id, grant.stamp))).await? {
            return Ok(None);
        }
        self.audit("grant.end", grant);
        Err(Unusable::Ended { oauth_error })
    }

    async fn write<T: Send + 'static>(
        &self,
        grant: &StoredGrant,
        work: impl for<'a> FnOnce(&'a mut Connection, &'a StoredGrant) -> BoxFuture<'a, sqlx::Result<T>> + Send + 'static,
    ) -> store::Result<T> {
        let grant = grant.clone();
        self.grants().store.write(move |db| Box::pin(async move { work(db, &grant).await })).await
    }

    fn audit(&self, action: &'static str, grant: &StoredGrant) {
        let id = format!("{}/{}", self.integration.integration_id, grant.end_user_id);
        audit::write(action, &id, &self.grants().tenant.id, "gateway", None);
    }

    fn grants(&self) -> &OrgGrants {
        &self.integration.grants
    }
}

/// One person's slow refresh must not open the tool's breaker for everyone.
pub(super) fn late() -> Failure {
    Failure { personal: true, ..token_endpoint::late() }
}

impl From<store::Error> for Unusable {
    fn from(_: store::Error) -> Self {
        let clause = "The tool could not sign in, because the gateway's store is not answering";
        Self::Failed(Failure { own_fault: true, ..Failure::not_sent(Outcome::Unreachable, clause) })
    }
}

impl From<SealError> for Unusable {
    fn from(_: SealError) -> Self {
        let clause = "The tool could not sign in: the gateway's sealing key does not open the person's grant";
        Self::Failed(Failure { personal: true, ..Failure::not_sent(Outcome::AuthFailed, clause) })
    }
}

//! Lets a person's app in: the token that a runtime makes for it, and the check when it opens its socket.

use std::sync::Arc;

use hyper::upgrade::Upgraded;

use super::access::{CanCall, Principal};
use super::admission::Limiter;
use super::catalog::{Catalog, Org};
use crate::base::clock::Millis;
use crate::dispatch::app::Apps;
use crate::model::app_token::AppToken;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;

pub struct AppSessions {
    catalog: Arc<Catalog>,
    limiter: Arc<Limiter>,
    apps: Arc<Apps>,
    keyring: Arc<Keyring>,
}

/// A session whose token has been accepted.
pub struct AppSession {
    org: Arc<Org>,
    id: RuntimeId,
}

impl AppSessions {
    /// Without a sealing key, tokens are sealed with one that lasts as long as the process.
    pub fn new(catalog: Arc<Catalog>, limiter: Arc<Limiter>, apps: Arc<Apps>, keyring: Arc<Keyring>) -> Self {
        let keyring = if keyring.current.is_some() { keyring } else { Arc::new(Keyring::ephemeral()) };
        Self { catalog, limiter, apps, keyring }
    }

    /// Gives the token, and when it expires.
    pub fn issue_token(&self, caller: &Principal<CanCall>, session_id: RuntimeId) -> Result<(String, Millis), Refusal> {
        let token = AppToken::new(&caller.org.record(), session_id, self.apps.settings.token_ttl_minutes.get());
        Ok((token.seal(&self.keyring)?, token.expires_at))
    }

    pub fn authorize(&self, token: &str) -> Result<AppSession, Refusal> {
        let unauthorized = || Refusal::new(Code::Unauthorized, "The app token is missing, not valid or expired.");
        let token = AppToken::open(token, &self.keyring).ok_or_else(unauthorized)?;
        let org = self.catalog.org(&token.org_id).filter(|org| token.is_for(&org.record())).ok_or_else(unauthorized)?;
        org.check_not_suspended()?;
        Ok(AppSession { org, id: token.session_id })
    }

    /// Serves the socket in a task of its own, if the organisation may have another.
    pub fn serve(
        &self,
        AppSession { org, id }: AppSession,
        opening: impl Future<Output = Option<Upgraded>> + Send + 'static,
    ) -> Result<(), Refusal> {
        let slot = self.limiter.admit_socket(&org)?;
        let apps = Arc::clone(&self.apps);
        tokio::spawn(async move {
            apps.serve(opening, &org.tenant, &id, org.suspended_or_deleted()).await;
            drop(slot);
        });
        Ok(())
    }
}

//! Signing in to the console. Sessions are rows, so they work on every replica, and end on all of them at once.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::{Access, AnyKey, CanWrite, Principal, Session};
use super::catalog::{Catalog, Org};
use crate::base::clock;
use crate::infra::store::{Store, sessions};
use crate::infra::telemetry::audit;
use crate::model::account::{DEFAULT_ORG, Scope};
use crate::model::refusal::{Code, Refusal};
use crate::model::session::{self, SessionKind, SessionRecord};

pub struct Sessions {
    pub access: Arc<Access>,
    pub catalog: Arc<Catalog>,
    /// In a lane of its own, since anybody can have a token looked up.
    pub store: Store,
    pub is_console_on: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    /// What the link's session may do. Never `admin`, nor a scope that this key lacks.
    #[schema(min_items = 1)]
    pub scopes: Vec<Scope>,
}

#[derive(Serialize, ToSchema)]
pub struct ConsoleLink {
    /// It signs in once. Treat it as a password until then.
    pub url: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// What the console needs to know of whoever is signed in.
#[derive(Serialize)]
pub struct SessionInfo {
    org_id: String,
    org_name: String,
    scopes: Vec<Scope>,
    /// It may act for any organisation.
    platform: bool,
    from_link: bool,
}

impl Sessions {
    /// `origin` is where browsers reach the gateway.
    pub async fn create_link(
        &self,
        caller: &Principal<AnyKey>,
        origin: &str,
        new: NewLink,
    ) -> Result<ConsoleLink, Refusal> {
        if !self.is_console_on {
            return Err(Refusal::new(Code::NotFound, "The console is off: console.enabled is false."));
        }
        let (key, scopes) = (caller.key_for_links()?, Vec::from_iter(IndexSet::<_>::from_iter(new.scopes)));
        if scopes.is_empty() || scopes.contains(&Scope::Admin) {
            return Err(Refusal::invalid("scopes", "must hold at least one scope, and not admin"));
        }
        if let Some(lacking) = scopes.iter().find(|scope| !key.grants(**scope)) {
            return Err(Refusal::at(
                Code::Forbidden,
                "scopes",
                format!("holds {}, which the key lacks", lacking.name()),
            ));
        }
        let (link, token) = SessionRecord::new(SessionKind::Link, key, &caller.org.id, scopes);
        let expires_at = clock::rfc3339(link.expires_at);
        self.insert(&caller.org, link).await?;
        caller.audit("console_link.create", &caller.org.id);
        Ok(ConsoleLink { url: format!("{origin}/console#link={token}"), expires_at })
    }

    /// Gives the session and its token. A suspension does not stop it, since an admin has to be able to lift one.
    pub async fn sign_in_with_key(&self, key: &str, request_id: Option<&str>) -> Result<(Session, String), Refusal> {
        let key = self.access.find_key(key)?;
        let org = self.org(key.org_id.as_deref().unwrap_or(DEFAULT_ORG))?;
        self.access.check_api_rate_of(&key, &org)?;
        let (record, token) = SessionRecord::new(SessionKind::FromKey, &key, &org.id, key.scopes.clone());
        self.insert(&org, record.clone()).await?;
        self.opened(&record, token, request_id)
    }

    /// The same for a link's token, which it spends.
    pub async fn sign_in_with_link(&self, token: &str, request_id: Option<&str>) -> Result<(Session, String), Refusal> {
        let unusable =
            || Refusal::new(Code::Unauthorized, "This link has been used, or has expired. Ask for a new one.");
        let link = self.find(token).await?.filter(|link| link.kind == SessionKind::Link).ok_or_else(unusable)?;
        let key = self.access.key_of(&link, token).ok_or_else(unusable)?;
        let (record, token) = SessionRecord::new(SessionKind::FromLink, &key, &link.org_id, link.scopes);
        let (store, new) = (self.store.of(&self.org(&link.org_id)?.tenant), record.clone());
        if !store.write(move |db| Box::pin(async move { sessions::spend_link(db, &link.id, &new).await })).await? {
            return Err(unusable());
        }
        self.opened(&record, token, request_id)
    }

    pub async fn resume(&self, token: &str) -> Result<Session, Refusal> {
        let record = self.find(token).await?;
        record.and_then(|record| self.access.session(&record, token)).ok_or_else(signed_out)
    }

    pub fn describe(&self, session: &Session) -> Result<SessionInfo, Refusal> {
        let key = &session.key;
        let org = self.org(key.org_id.as_deref().unwrap_or(DEFAULT_ORG))?.record();
        Ok(SessionInfo {
            org_id: org.id,
            org_name: org.name,
            scopes: Scope::ALL.iter().copied().filter(|scope| key.grants(*scope)).collect(),
            platform: key.org_id.is_none(),
            from_link: session.is_from_link,
        })
    }

    pub async fn sign_out(&self, token: &str) -> Result<(), Refusal> {
        // It is read first, so that a made-up token causes no write.
        let Some(SessionRecord { id, .. }) = self.find(token).await? else { return Ok(()) };
        Ok(self.store.write(move |db| Box::pin(sessions::delete(db, id))).await?)
    }

    /// Its unspent links go too.
    pub async fn end_all(&self, caller: &Principal<CanWrite>) -> Result<(), Refusal> {
        let (store, org_id) = (self.store.of(&caller.org.tenant), caller.org.id.clone());
        store.write(move |db| Box::pin(sessions::delete_all(db, org_id))).await?;
        caller.audit("console_session.delete_all", &caller.org.id);
        Ok(())
    }

    fn opened(
        &self,
        record: &SessionRecord,
        token: String,
        request_id: Option<&str>,
    ) -> Result<(Session, String), Refusal> {
        audit::write("console_session.create", &record.org_id, &record.org_id, &record.key_id, request_id);
        Ok((self.access.session(record, &token).ok_or_else(signed_out)?, token))
    }

    async fn find(&self, token: &str) -> Result<Option<SessionRecord>, Refusal> {
        let id = session::id_of(token);
        Ok(self.store.query(move |db| Box::pin(sessions::find(db, id))).await?)
    }

    async fn insert(&self, org: &Org, record: SessionRecord) -> Result<(), Refusal> {
        let store = self.store.of(&org.tenant);
        Ok(store.write(move |db| Box::pin(async move { sessions::insert(db, &record).await })).await?)
    }

    fn org(&self, id: &str) -> Result<Arc<Org>, Refusal> {
        self.catalog.org(id).ok_or_else(|| Refusal::not_found("organisation"))
    }
}

pub fn signed_out() -> Refusal {
    Refusal::new(Code::Unauthorized, "You are not signed in, or your session has ended.")
}

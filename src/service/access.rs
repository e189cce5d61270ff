//! Who is asking, for which organisation, and whether they may.

use std::marker::PhantomData;
use std::sync::Arc;

use governor::Quota;

use super::catalog::{Catalog, Org};
use crate::infra::limits::{Limit, Rate};
use crate::infra::telemetry::audit;
use crate::model::account::{DEFAULT_ORG, KeyRecord, OrgSerial, Scope, hash_key};
use crate::model::refusal::{Code, Refusal};
use crate::model::session::{SessionKind, SessionRecord};

pub struct Access {
    catalog: Arc<Catalog>,
    /// It comes from the environment, and is never stored.
    admin_key: Option<Arc<KeyRecord>>,
    /// Counts control requests by key and organisation.
    pub api_rate: Rate<(String, OrgSerial)>,
}

/// Proof that a caller has the permission `P` in an organisation. Only [`Access`] makes one, and each
/// operation takes the one that it needs, so no door can forget the check.
pub struct Principal<P> {
    pub org: Arc<Org>,
    /// Shown in the audit log.
    pub request_id: Option<String>,
    key: Arc<KeyRecord>,
    is_from_link: bool,
    permission: PhantomData<P>,
}

/// A console session whose key is still valid. It stands in for that key.
#[derive(Clone)]
pub struct Session {
    /// Narrowed to the session's scopes and, if a link opened it, to the link's organisation.
    pub(super) key: Arc<KeyRecord>,
    pub(super) is_from_link: bool,
}

pub trait Permission: Send + Sync {
    /// A key needs one of these.
    const SCOPES: &[Scope];
}

macro_rules! permissions {
    ($($name:ident = $scopes:expr;)*) => {
        $(pub struct $name; impl Permission for $name { const SCOPES: &[Scope] = $scopes; })*
    };
}

permissions! {
    CanRead = &[Scope::Read];
    CanWrite = &[Scope::Write];
    CanReadOrCall = &[Scope::Read, Scope::Call];
    CanCall = &[Scope::Call];
    IsAdmin = &[Scope::Admin];
    AnyKey = Scope::ALL;
}

impl Access {
    pub fn new(catalog: Arc<Catalog>, admin_key: Option<&str>, requests_per_minute: u32) -> Self {
        let admin_key =
            admin_key.map(|key| Arc::new(KeyRecord { id: "TOOLGATE_ADMIN_KEY".into(), ..KeyRecord::admin(key) }));
        Self {
            catalog,
            admin_key,
            api_rate: Rate::new(Limit::ApiRequestsPerMinute, requests_per_minute, Quota::per_minute),
        }
    }

    /// `named_orgs` are the organisations that the request names. They must agree with each other and with the key.
    pub fn authorize<'a, P: Permission>(
        &self,
        key: &str,
        named_orgs: impl Iterator<Item = &'a str>,
    ) -> Result<Principal<P>, Refusal> {
        self.authorize_key(self.find_key(key)?, named_orgs)
    }

    pub fn authorize_session<'a, P: Permission>(
        &self,
        Session { key, is_from_link }: Session,
        named_orgs: impl Iterator<Item = &'a str>,
    ) -> Result<Principal<P>, Refusal> {
        Ok(Principal { is_from_link, ..self.authorize_key(key, named_orgs)? })
    }

    fn authorize_key<'a, P: Permission>(
        &self,
        key: Arc<KeyRecord>,
        mut named_orgs: impl Iterator<Item = &'a str>,
    ) -> Result<Principal<P>, Refusal> {
        let own_org = key.org_id.as_deref();
        let org_id = named_orgs.next().or(own_org).unwrap_or(DEFAULT_ORG);
        let all_agree = named_orgs.all(|other| other == org_id) && own_org.is_none_or(|own| own == org_id);
        let org = self.catalog.org(org_id).filter(|_| all_agree).ok_or_else(|| Refusal::not_found("organisation"))?;
        // An admin has to be able to lift a suspension, even that of `default`.
        if !(P::SCOPES == [Scope::Admin] && key.grants(Scope::Admin)) {
            org.check_not_suspended()?;
        }
        if !P::SCOPES.iter().any(|scope| key.grants(*scope)) {
            let needed: Vec<_> = P::SCOPES.iter().map(|scope| scope.name()).collect();
            return Err(Refusal::new(Code::Forbidden, format!("The key lacks the scope {}.", needed.join(" or "))));
        }
        Ok(Principal { org, request_id: None, key, is_from_link: false, permission: PhantomData })
    }

    pub fn check_api_rate<P>(&self, principal: &Principal<P>) -> Result<(), Refusal> {
        self.check_api_rate_of(&principal.key, &principal.org)
    }

    pub(super) fn check_api_rate_of(&self, key: &KeyRecord, org: &Org) -> Result<(), Refusal> {
        self.api_rate.check(&(key.id.clone(), org.serial))
    }

    pub fn has_admin_key(&self) -> bool {
        self.admin_key.is_some()
    }

    pub(super) fn find_key(&self, key: &str) -> Result<Arc<KeyRecord>, Refusal> {
        let hash = hash_key(key.as_bytes());
        let key =
            self.admin_key.as_ref().filter(|admin| admin.hash == hash).cloned().or_else(|| self.catalog.key(&hash));
        key.ok_or_else(|| Refusal::new(Code::Unauthorized, "The key is not valid."))
    }

    /// The key that made a link or a session, unless it has been revoked or replaced.
    pub(super) fn key_of(&self, record: &SessionRecord, token: &str) -> Option<Arc<KeyRecord>> {
        let admin_key = self.admin_key.as_ref().filter(|admin| admin.id == record.key_id).cloned();
        admin_key.or_else(|| self.catalog.key_with_id(&record.key_id)).filter(|key| record.was_made_by(key, token))
    }

    pub(super) fn session(&self, record: &SessionRecord, token: &str) -> Option<Session> {
        let key = self.key_of(record, token)?;
        match record.kind {
            SessionKind::Link => None,
            SessionKind::FromKey => Some(Session { key, is_from_link: false }),
            SessionKind::FromLink => {
                let (org_id, scopes) = (Some(record.org_id.clone()), record.scopes.clone());
                Some(Session { key: Arc::new(KeyRecord { org_id, scopes, ..(*key).clone() }), is_from_link: true })
            }
        }
    }
}

impl<P> Principal<P> {
    /// For an operation that uses or names an end user's grant, whatever other permission it takes.
    pub(super) fn check_may_use_grants(&self) -> Result<(), Refusal> {
        if self.key.grants(Scope::Call) {
            return Ok(());
        }
        Err(Refusal::new(Code::Forbidden, "The key lacks the scope call, which is needed for an end user's grant."))
    }

    /// A link's session is refused, since it could otherwise keep itself going for ever.
    pub(super) fn key_for_links(&self) -> Result<&KeyRecord, Refusal> {
        if self.is_from_link {
            return Err(Refusal::new(Code::Forbidden, "A session that a link opened cannot make links."));
        }
        Ok(&self.key)
    }

    /// An operation calls this once its write is committed.
    pub(super) fn audit(&self, action: &'static str, id: &str) {
        audit::write(action, id, &self.org.id, &self.key.id, self.request_id.as_deref());
    }
}

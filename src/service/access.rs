//! Who is asking, and for which organisation. HTTP headers and gRPC metadata are read alike.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::model::account::{DEFAULT_ORG, KeyRecord, Scope, hash_key};
use crate::model::refusal::{Code, Refusal};
use crate::service::catalog::Org;
use crate::service::gateway::Gateway;

const ORG_HEADER: http::HeaderName = http::HeaderName::from_static("toolgate-org");

pub struct Caller {
    pub key: Arc<KeyRecord>,
    pub org: Arc<Org>,
}

impl Gateway {
    /// Admits a key with any one of `scopes`, acting for an organisation in good standing.
    pub fn authorize(&self, headers: &HeaderMap, scopes: &[Scope]) -> Result<Caller, Refusal> {
        let key = self.authenticate(headers)?;
        let mut named = headers.get_all(ORG_HEADER).iter().map(|value| value.to_str().unwrap_or("").trim());
        let own = key.org_id.as_deref();
        let org_id = named.next().or(own).unwrap_or(DEFAULT_ORG);
        let consistent = named.chain(own).all(|other| other == org_id);
        let org = self.catalog.org(org_id).filter(|_| consistent).ok_or_else(|| Refusal::not_found("organisation"))?;
        // An admin has to be able to lift a suspension, even that of `default`.
        if !(scopes == [Scope::Admin] && key.grants(Scope::Admin)) {
            org.check_standing()?;
        }
        if !scopes.iter().any(|scope| key.grants(*scope)) {
            let needed: Vec<_> = scopes.iter().map(|scope| scope.name()).collect();
            return Err(Refusal::new(Code::Forbidden, format!("The key lacks the scope {}.", needed.join(" or "))));
        }
        Ok(Caller { key, org })
    }

    pub fn check_api_rate(&self, caller: &Caller) -> Result<(), Refusal> {
        self.api_rate.check(&(caller.key.id.clone(), caller.org.id.clone()))
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<KeyRecord>, Refusal> {
        let unauthorized = |message| Refusal::new(Code::Unauthorized, message);
        let token = bearer_token(headers).ok_or_else(|| unauthorized("Send a key as `Authorization: Bearer tg_…`."))?;
        let hash = hash_key(token.as_bytes());
        let admin_key = self.admin_key.as_ref().filter(|key| key.hash == hash).cloned();
        admin_key.or_else(|| self.catalog.key(&hash)).ok_or_else(|| unauthorized("The key is not valid."))
    }
}

impl Org {
    pub fn check_standing(&self) -> Result<(), Refusal> {
        if self.is_suspended() {
            return Err(Refusal::new(Code::AccountSuspended, format!("The organisation {} is suspended.", self.id)));
        }
        Ok(())
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

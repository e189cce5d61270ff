//! What handlers take from a request before its body.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use http::request::Parts;

use super::RequestId;
use crate::infra::telemetry::audit;
use crate::model::account::Scope;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::service::access::Caller;
use crate::service::catalog::Org;
use crate::service::gateway::{Gateway, Worker};

/// A control request that passed its key, its rate limit and one of `S`'s scopes.
pub struct Access<S> {
    pub worker: Arc<Worker>,
    pub gateway: Arc<Gateway>,
    pub org: Arc<Org>,
    caller: Caller,
    request_id: RequestId,
    scopes: PhantomData<S>,
}

impl<S> Access<S> {
    /// Call it once a write is committed.
    pub fn audit(&self, action: &'static str, id: &str) {
        audit::write(&self.caller, &self.request_id.0, action, id);
    }
}

pub trait Scopes: Send {
    const ANY_OF: &[Scope];
}

macro_rules! scopes {
    ($($name:ident = $scopes:expr;)*) => {
        $(pub struct $name; impl Scopes for $name { const ANY_OF: &[Scope] = $scopes; })*
    };
}

scopes! {
    CanRead = &[Scope::Read];
    CanWrite = &[Scope::Write];
    CanReadOrCall = &[Scope::Read, Scope::Call];
    CanCall = &[Scope::Call];
    IsAdmin = &[Scope::Admin];
    AnyKey = Scope::ALL;
}

impl<S: Scopes> FromRequestParts<Arc<Worker>> for Access<S> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, worker: &Arc<Worker>) -> Result<Self, Refusal> {
        let gateway = Arc::clone(&worker.gateway);
        let caller = gateway.authorize(&parts.headers, S::ANY_OF)?;
        gateway.check_api_rate(&caller)?;
        let request_id = parts.extensions.remove().ok_or_else(Refusal::internal)?;
        let (worker, org) = (Arc::clone(worker), Arc::clone(&caller.org));
        Ok(Self { worker, gateway, org, caller, request_id, scopes: PhantomData })
    }
}

/// A runtime's request about its calls, to which the control API's rate limit does not apply.
pub struct CallAccess {
    pub gateway: Arc<Gateway>,
    pub org: Arc<Org>,
}

impl FromRequestParts<Arc<Worker>> for CallAccess {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, worker: &Arc<Worker>) -> Result<Self, Refusal> {
        let org = worker.gateway.authorize(&parts.headers, &[Scope::Call])?.org;
        Ok(Self { gateway: Arc::clone(&worker.gateway), org })
    }
}

/// The one parameter in a route's path. What could be no id is read as the empty one, which nothing has.
pub struct PathId(pub String);

impl<S: Send + Sync> FromRequestParts<S> for PathId {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Infallible> {
        let id = Path::<String>::from_request_parts(parts, state).await.map(|Path(id)| id);
        Ok(Self(id.ok().filter(|id| !id.contains('\0')).unwrap_or_default()))
    }
}

impl PathId {
    pub fn runtime_id(self, field: &str) -> Result<RuntimeId, Refusal> {
        RuntimeId::parse(field, self.0)
    }
}

pub fn query_value(uri: &http::Uri, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub fn query_number(uri: &http::Uri, name: &str, default: u32, max: u32) -> Result<u32, Refusal> {
    let Some(text) = query_value(uri, name) else { return Ok(default) };
    let number = text.trim().parse().ok().filter(|number| (1..=max).contains(number));
    number.ok_or_else(|| {
        Refusal::invalid(name, format!("must be from 1 to {max}, not {}", crate::base::json::quoted(&text)))
    })
}

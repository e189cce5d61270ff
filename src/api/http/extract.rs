//! What a handler can ask for: the one service that it uses, its caller, and the parts of its request.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use axum::extract::{FromRef, FromRequest, FromRequestParts, Path, Request, State};
use bytes::Bytes;
use http::request::Parts;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::api::auth;
use crate::api::body::{BodyReader, hold_request};
use crate::api::error::{Rejection, RequestId};
use crate::api::origin::PublicOrigin;
use crate::base::budget::Share;
use crate::base::heap;
use crate::base::json::{self, MAX_FILE_BYTES};
use crate::infra::limits::no_memory;
use crate::infra::store::Store;
use crate::infra::tenant::Tenant;
use crate::model::account::Scope;
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{Access, CanCall, Permission, Principal};
use crate::service::app_sessions::AppSessions;
use crate::service::calls::lookup::CallLookup;
use crate::service::catalog::Catalog;
use crate::service::control::agents::Agents;
use crate::service::control::consent::Consents;
use crate::service::control::grants::{GrantRef, Grants};
use crate::service::control::integrations::Integrations;
use crate::service::control::library::Libraries;
use crate::service::control::limits::PlatformLimits;
use crate::service::control::preview::Previews;
use crate::service::control::test_calls::TestCalls;
use crate::service::control::tools::Tools;
use crate::service::history::call_log::CallLog;
use crate::service::history::stats::Stats;
use crate::service::import::Imports;
use crate::service::remote_tools::RemoteTools;
use crate::service::sessions::Sessions;

/// A handler takes one of these as a [`Service`], never the whole.
#[derive(Clone, FromRef)]
pub struct ControlState {
    pub access: Arc<Access>,
    pub bodies: BodyReader,
    pub agents: Arc<Agents>,
    pub app_sessions: Arc<AppSessions>,
    pub call_log: Arc<CallLog>,
    pub catalog: Arc<Catalog>,
    pub consents: Arc<Consents>,
    pub grants: Arc<Grants>,
    pub imports: Arc<Imports>,
    pub integrations: Arc<Integrations>,
    pub libraries: Arc<Libraries>,
    pub limits: Arc<PlatformLimits>,
    pub lookup: Arc<CallLookup>,
    pub origin: PublicOrigin,
    pub previews: Arc<Previews>,
    pub remote_tools: Arc<RemoteTools>,
    pub sessions: Arc<Sessions>,
    pub stats: Arc<Stats>,
    pub store: Store,
    pub test_calls: Arc<TestCalls>,
    pub tools: Arc<Tools>,
}

pub type Service<T> = State<Arc<T>>;

/// Whom a request is charged to, once its principal is known. Whoever serves the request holds this until its end.
#[derive(Clone)]
pub struct Payer {
    /// Pays for admins, who must be able to act on an organisation that has used up its own memory.
    platform: Arc<Tenant>,
    tenant: Arc<OnceLock<(Arc<Tenant>, Share)>>,
}

impl Payer {
    pub fn new(platform: &Arc<Tenant>) -> Self {
        Self { platform: Arc::clone(platform), tenant: Arc::default() }
    }

    fn charge<P: Permission>(parts: &Parts, principal: &Principal<P>) -> Result<(), Refusal> {
        if let Some(payer) = parts.extensions.get::<Self>().filter(|_| P::SCOPES != [Scope::Admin]) {
            let memory = hold_request(&principal.org.memory)?;
            let _ = payer.tenant.set((Arc::clone(&principal.org.tenant), memory));
        }
        Ok(())
    }

    fn tenant(&self) -> &Arc<Tenant> {
        self.tenant.get().map_or(&self.platform, |(tenant, _)| tenant)
    }
}

/// Taking a principal counts the request against the control API's rate limit.
impl<P: Permission> FromRequestParts<ControlState> for Principal<P> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &ControlState) -> Result<Self, Refusal> {
        let mut principal = principal(&state.access, parts)?;
        state.access.check_api_rate(&principal)?;
        Payer::charge(parts, &principal)?;
        principal.request_id = parts.extensions.remove().map(|RequestId(id)| id);
        Ok(principal)
    }
}

/// A runtime that asks about its calls, to which that rate limit does not apply.
pub struct Runtime(pub Principal<CanCall>);

impl FromRequestParts<ControlState> for Runtime {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &ControlState) -> Result<Self, Refusal> {
        let principal = principal(&state.access, parts)?;
        Payer::charge(parts, &principal).map(|()| Self(principal))
    }
}

/// A request that came through the console has a session in place of a key.
fn principal<P: Permission>(access: &Access, parts: &mut Parts) -> Result<Principal<P>, Refusal> {
    match parts.extensions.remove() {
        Some(session) => access.authorize_session(session, auth::named_orgs(&parts.headers)),
        None => auth::principal(access, &parts.headers),
    }
}

pub struct RequestBody {
    bytes: Bytes,
    tenant: Arc<Tenant>,
    /// The body, and what it is decoded to, are counted until its handler ends.
    memory: Mutex<Share>,
}

impl FromRequest<ControlState> for RequestBody {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &ControlState) -> Result<Self, Rejection> {
        let tenant = Arc::clone(request.extensions().get::<Payer>().ok_or_else(Refusal::internal)?.tenant());
        let (bytes, memory) = state.bodies.read(request.into_body(), &tenant.memory).await?;
        Ok(Self { bytes: bytes.into(), tenant, memory: Mutex::new(memory) })
    }
}

impl RequestBody {
    pub async fn json<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, Refusal> {
        self.decode(|bytes| Ok(json::decode(bytes)?)).await
    }

    pub async fn optional_json<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, Refusal> {
        self.decode(decode_optional).await
    }

    pub async fn decode<T: Send + 'static>(&self, decode: fn(&[u8]) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let (bytes, memory) = (self.bytes.clone(), Arc::clone(&self.tenant.memory));
        let decoding = self.tenant.lane.sized(bytes.len(), move || {
            // A list of short strings takes over ten times the size of its text.
            let mark = heap::Mark::now();
            let decoded = decode(&bytes)?;
            memory.take(mark.growth()).map(|share| (decoded, share)).map_err(no_memory)
        });
        let (decoded, share) = decoding.await?;
        self.memory.lock().absorb(share);
        Ok(decoded)
    }
}

/// No body at all is read as `{}`.
pub fn decode_optional<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    Ok(json::decode(if bytes.trim_ascii().is_empty() { b"{}" } else { bytes })?)
}

/// A body that is a whole file, and so may be far larger than `request_max_bytes`.
pub struct FileBody {
    pub bytes: Bytes,
    _memory: Share,
}

impl FromRequest<ControlState> for FileBody {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &ControlState) -> Result<Self, Rejection> {
        let tenant = Arc::clone(request.extensions().get::<Payer>().ok_or_else(Refusal::internal)?.tenant());
        let reader = BodyReader { max_bytes: MAX_FILE_BYTES, ..state.bodies };
        match reader.read(request.into_body(), &tenant.memory).await {
            Ok((bytes, _memory)) => Ok(Self { bytes: bytes.into(), _memory }),
            Err(Rejection(_, refusal)) if refusal.code == Code::TooLarge => {
                Err(Refusal::new(Code::TooLarge, format!("The body is over {} MiB.", MAX_FILE_BYTES >> 20)).into())
            }
            Err(rejection) => Err(rejection),
        }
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

impl Deref for PathId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PathId {
    pub fn runtime_id(self, field: &str) -> Result<RuntimeId, Refusal> {
        RuntimeId::parse(field, self.0)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for GrantRef {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let ids = Path::<(String, String)>::from_request_parts(parts, state).await;
        let (integration, end_user_id) = ids.map(|Path(ids)| ids).unwrap_or_default();
        Ok(Self { integration, end_user_id: RuntimeId::parse("end_user_id", end_user_id)? })
    }
}

/// A list's `cursor` and `limit`.
pub fn query_page(uri: &http::Uri) -> Result<(Option<String>, u32), Refusal> {
    Ok((query_value(uri, "cursor").filter(|cursor| !cursor.is_empty()), query_number(uri, "limit", 50, 100)?))
}

/// The same for a list that is one page unless either is given.
pub fn query_optional_page(uri: &http::Uri) -> Result<Option<(Option<String>, u32)>, Refusal> {
    Ok(Some(query_page(uri)?).filter(|(cursor, _)| cursor.is_some() || query_value(uri, "limit").is_some()))
}

/// False if it is absent.
pub fn query_flag(uri: &http::Uri, name: &str) -> Result<bool, Refusal> {
    let Some(text) = query_value(uri, name) else { return Ok(false) };
    let flag = text.trim().to_ascii_lowercase().parse();
    flag.map_err(|_| Refusal::invalid(name, format!("must be true or false, not {}", json::quoted(&text))))
}

pub fn query_value(uri: &http::Uri, name: &str) -> Option<String> {
    query_values(uri, name).next()
}

pub fn query_values(uri: &http::Uri, name: &str) -> impl Iterator<Item = String> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.filter(move |(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub fn query_number(uri: &http::Uri, name: &str, default: u32, max: u32) -> Result<u32, Refusal> {
    let Some(text) = query_value(uri, name) else { return Ok(default) };
    let number = text.trim().parse().ok().filter(|number| (1..=max).contains(number));
    number.ok_or_else(|| Refusal::invalid(name, format!("must be from 1 to {max}, not {}", json::quoted(&text))))
}

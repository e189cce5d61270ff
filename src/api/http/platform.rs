//! `/v1/orgs`, `/v1/keys` and `/v1/platform`.

use axum::extract::State;
use http::StatusCode;

use super::extract::{PathId, RequestBody, Service};
use super::reply::{Page, Reply, no_content, reply};
use crate::infra::store::Store;
use crate::service::access::{AnyKey, IsAdmin, Principal};
use crate::service::catalog::Catalog;
use crate::service::control::keys::{self, KeyInfo, KeyWithSecret, NewKey};
use crate::service::control::limits::PlatformLimits;
use crate::service::control::orgs::{self, NewOrg, OrgInfo, OrgPatch};

/// The platform's limits
///
/// Any key.
#[utoipa::path(get, path = "/v1/platform/limits", tag = "Platform", responses((status = 200, body = PlatformLimits)))]
pub async fn read_limits(limits: Service<PlatformLimits>, _: Principal<AnyKey>) -> Reply {
    reply(StatusCode::OK, &*limits)
}

/// List organisations
///
/// Scope `admin`.
#[utoipa::path(get, path = "/v1/orgs", tag = "Platform", responses((status = 200, body = inline(Page<OrgInfo>))))]
pub async fn list_orgs(catalog: Service<Catalog>, admin: Principal<IsAdmin>) -> Reply {
    Page::reply(orgs::list(&catalog, &admin))
}

/// Create an organisation
///
/// Scope `admin`.
#[utoipa::path(post, path = "/v1/orgs", tag = "Platform", request_body = NewOrg, responses((status = 201, body = OrgInfo)))]
pub async fn create_org(catalog: Service<Catalog>, admin: Principal<IsAdmin>, body: RequestBody) -> Reply {
    reply(StatusCode::CREATED, &orgs::create(&catalog, &admin, body.json().await?).await?)
}

/// Read an organisation
///
/// Scope `admin`.
#[utoipa::path(get, path = "/v1/orgs/{org_id}", tag = "Platform", responses((status = 200, body = OrgInfo)))]
pub async fn read_org(catalog: Service<Catalog>, admin: Principal<IsAdmin>, id: PathId) -> Reply {
    reply(StatusCode::OK, &orgs::read(&catalog, &admin, &id)?)
}

/// Change or suspend an organisation
///
/// Scope `admin`.
#[utoipa::path(patch, path = "/v1/orgs/{org_id}", tag = "Platform", request_body = OrgPatch, responses((status = 200, body = OrgInfo)))]
pub async fn patch_org(catalog: Service<Catalog>, admin: Principal<IsAdmin>, id: PathId, body: RequestBody) -> Reply {
    reply(StatusCode::OK, &orgs::patch(&catalog, &admin, &id, body.json().await?).await?)
}

/// Delete an organisation
///
/// With all that it owns. 409 for `default`. Scope `admin`.
#[utoipa::path(delete, path = "/v1/orgs/{org_id}", tag = "Platform", responses((status = 204)))]
pub async fn delete_org(
    catalog: Service<Catalog>,
    State(store): State<Store>,
    admin: Principal<IsAdmin>,
    id: PathId,
) -> Reply {
    orgs::delete(&catalog, &store, &admin, &id).await?;
    no_content()
}

/// List keys
///
/// The stored ones, so not `TOOLGATE_ADMIN_KEY`. Scope `admin`.
#[utoipa::path(get, path = "/v1/keys", tag = "Platform", responses((status = 200, body = inline(Page<KeyInfo>))))]
pub async fn list_keys(catalog: Service<Catalog>, admin: Principal<IsAdmin>) -> Reply {
    Page::reply(keys::list(&catalog, &admin))
}

/// Create a key
///
/// The answer holds the key, this once. Scope `admin`.
#[utoipa::path(post, path = "/v1/keys", tag = "Platform", request_body = NewKey, responses((status = 201, body = KeyWithSecret)))]
pub async fn create_key(catalog: Service<Catalog>, admin: Principal<IsAdmin>, body: RequestBody) -> Reply {
    reply(StatusCode::CREATED, &keys::create(&catalog, &admin, body.json().await?).await?)
}

/// Revoke a key
///
/// Scope `admin`.
#[utoipa::path(delete, path = "/v1/keys/{key_id}", tag = "Platform", responses((status = 204)))]
pub async fn revoke_key(catalog: Service<Catalog>, admin: Principal<IsAdmin>, id: PathId) -> Reply {
    keys::revoke(&catalog, &admin, &id).await?;
    no_content()
}

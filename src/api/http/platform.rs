//! `/v1/orgs`, `/v1/keys` and `/v1/platform`.

use axum::body::Body;
use http::StatusCode;

use super::body::{Page, Reply, no_content, read_json, reply};
use super::extract::{Access, AnyKey, IsAdmin, PathId};
use crate::service::control::keys::{self, KeyInfo, KeyWithSecret, NewKey};
use crate::service::control::limits::PlatformLimits;
use crate::service::control::orgs::{self, NewOrg, OrgInfo, OrgPatch};

/// The platform's limits
///
/// Any key.
#[utoipa::path(get, path = "/v1/platform/limits", tag = "Platform", responses((status = 200, body = PlatformLimits)))]
pub async fn read_limits(access: Access<AnyKey>) -> Reply {
    reply(StatusCode::OK, &PlatformLimits::of(&access.gateway.config))
}

/// List organisations
///
/// Scope `admin`.
#[utoipa::path(get, path = "/v1/orgs", tag = "Platform", responses((status = 200, body = inline(Page<OrgInfo>))))]
pub async fn list_orgs(access: Access<IsAdmin>) -> Reply {
    Page::reply(orgs::list(&access.gateway))
}

/// Create an organisation
///
/// Scope `admin`.
#[utoipa::path(post, path = "/v1/orgs", tag = "Platform", request_body = NewOrg, responses((status = 201, body = OrgInfo)))]
pub async fn create_org(access: Access<IsAdmin>, body: Body) -> Reply {
    let org = orgs::create(&access.gateway, read_json(&access.gateway, body).await?).await?;
    access.audit("org.create", &org.id);
    reply(StatusCode::CREATED, &org)
}

/// Read an organisation
///
/// Scope `admin`.
#[utoipa::path(get, path = "/v1/orgs/{org_id}", tag = "Platform", responses((status = 200, body = OrgInfo)))]
pub async fn read_org(access: Access<IsAdmin>, PathId(id): PathId) -> Reply {
    reply(StatusCode::OK, &orgs::read(&access.gateway, &id)?)
}

/// Change or suspend an organisation
///
/// Scope `admin`.
#[utoipa::path(patch, path = "/v1/orgs/{org_id}", tag = "Platform", request_body = OrgPatch, responses((status = 200, body = OrgInfo)))]
pub async fn patch_org(access: Access<IsAdmin>, PathId(id): PathId, body: Body) -> Reply {
    let org = orgs::patch(&access.gateway, &id, read_json(&access.gateway, body).await?).await?;
    access.audit("org.update", &id);
    reply(StatusCode::OK, &org)
}

/// Delete an organisation
///
/// With all that it owns. 409 for `default`. Scope `admin`.
#[utoipa::path(delete, path = "/v1/orgs/{org_id}", tag = "Platform", responses((status = 204)))]
pub async fn delete_org(access: Access<IsAdmin>, PathId(id): PathId) -> Reply {
    orgs::delete(&access.gateway, &id).await?;
    access.audit("org.delete", &id);
    no_content()
}

/// List keys
///
/// The stored ones, so not `TOOLGATE_ADMIN_KEY`. Scope `admin`.
#[utoipa::path(get, path = "/v1/keys", tag = "Platform", responses((status = 200, body = inline(Page<KeyInfo>))))]
pub async fn list_keys(access: Access<IsAdmin>) -> Reply {
    Page::reply(keys::list(&access.gateway))
}

/// Create a key
///
/// The answer holds the key, this once. Scope `admin`.
#[utoipa::path(post, path = "/v1/keys", tag = "Platform", request_body = NewKey, responses((status = 201, body = KeyWithSecret)))]
pub async fn create_key(access: Access<IsAdmin>, body: Body) -> Reply {
    let key = keys::create(&access.gateway, read_json(&access.gateway, body).await?).await?;
    access.audit("key.create", &key.info.id);
    reply(StatusCode::CREATED, &key)
}

/// Revoke a key
///
/// Scope `admin`.
#[utoipa::path(delete, path = "/v1/keys/{key_id}", tag = "Platform", responses((status = 204)))]
pub async fn revoke_key(access: Access<IsAdmin>, PathId(id): PathId) -> Reply {
    keys::revoke(&access.gateway, &id).await?;
    access.audit("key.revoke", &id);
    no_content()
}

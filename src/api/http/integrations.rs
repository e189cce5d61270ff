//! `/v1/integrations`.

use http::{StatusCode, Uri};

use super::extract::{PathId, RequestBody, Service, query_flag, query_page};
use super::reply::{Reply, listing, no_content, write_reply};
use crate::api::error::ErrorBody;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::control::IntegrationFields;
use crate::service::control::integrations::{IntegrationInfo, IntegrationList, Integrations};

/// List integrations
///
/// Newest first. Scope `agent`.
#[utoipa::path(get, path = "/v1/integrations", tag = "Integrations",
    params(("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(IntegrationList))))]
pub async fn list_integrations(integrations: Service<Integrations>, caller: Principal<CanRead>, uri: Uri) -> Reply {
    let (cursor, limit) = query_page(&uri)?;
    listing(caller, move |caller| integrations.list(caller, cursor.as_deref(), limit)).await
}

/// Create an integration
///
/// One outside service, for many tools. 409 if the name is taken or `org_integrations` is reached. Scope `agent:write`,
/// and `call` too for a `shared_grant`.
#[utoipa::path(post, path = "/v1/integrations", tag = "Integrations", request_body = IntegrationFields,
    responses((status = 201, body = IntegrationInfo)))]
pub async fn create_integration(
    integrations: Service<Integrations>,
    caller: Principal<CanWrite>,
    body: RequestBody,
) -> Reply {
    write_reply(&caller.org, StatusCode::CREATED, &integrations.create(&caller, body.json().await?).await?)
}

/// Read an integration
///
/// By its name or id. Scope `agent`.
#[utoipa::path(get, path = "/v1/integrations/{integration_id}", tag = "Integrations",
    responses((status = 200, body = IntegrationInfo), (status = 409, body = ErrorBody, description = "This replica cannot read it.")))]
pub async fn read_integration(integrations: Service<Integrations>, caller: Principal<CanRead>, id: PathId) -> Reply {
    listing(caller, move |caller| integrations.read(caller, &id)).await
}

/// Change an integration
///
/// It holds for all its tools at once. A move of `base_url` or `auth.token_url` to another origin must give the secrets and
/// every header again, and ends the grants. Scope `agent:write`.
#[utoipa::path(patch, path = "/v1/integrations/{integration_id}", tag = "Integrations", request_body = IntegrationFields,
    params(("force" = Option<bool>, Query, description = "Without it, a patch that would end grants is 409.")),
    responses((status = 200, body = IntegrationInfo)))]
pub async fn patch_integration(
    integrations: Service<Integrations>,
    caller: Principal<CanWrite>,
    id: PathId,
    uri: Uri,
    body: RequestBody,
) -> Reply {
    let patched = integrations.patch(&caller, &id, body.json().await?, query_flag(&uri, "force")?).await?;
    write_reply(&caller.org, StatusCode::OK, &patched)
}

/// Delete an integration
///
/// 409 while it has tools. Scope `agent:write`.
#[utoipa::path(delete, path = "/v1/integrations/{integration_id}", tag = "Integrations",
    params(("force" = Option<bool>, Query, description = "Without it, deleting one that has grants is 409.")),
    responses((status = 204)))]
pub async fn delete_integration(
    integrations: Service<Integrations>,
    caller: Principal<CanWrite>,
    id: PathId,
    uri: Uri,
) -> Reply {
    integrations.delete(&caller, &id, query_flag(&uri, "force")?).await?;
    no_content()
}

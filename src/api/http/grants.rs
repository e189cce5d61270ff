//! `/v1/integrations/{id}/grants`.

use http::{StatusCode, Uri};

use super::extract::{PathId, RequestBody, Service, query_page};
use super::reply::{Page, Reply, no_content, read_reply, write_reply};
use crate::api::error::ErrorBody;
use crate::service::access::{CanCall, CanRead, Principal};
use crate::service::control::consent::{Authorization, AuthorizeRequest, Consents, ExchangeRequest};
use crate::service::control::grants::{GivenTokens, GrantInfo, GrantRef, Grants};

/// List grants
///
/// In the order of their end users' ids. Scopes `agent` and `call`.
#[utoipa::path(get, path = "/v1/integrations/{integration_id}/grants", tag = "Grants",
    params(("cursor" = Option<String>, Query),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100, description = "50 by default.")),
    responses((status = 200, body = inline(Page<GrantInfo>))))]
pub async fn list_grants(grants: Service<Grants>, caller: Principal<CanRead>, id: PathId, uri: Uri) -> Reply {
    let (cursor, limit) = query_page(&uri)?;
    let (data, next_cursor) = grants.list(&caller, &id, cursor.as_deref(), limit).await?;
    read_reply(&caller.org, &Page { data, next_cursor })
}

/// Read a grant
///
/// Never a token. 404 if the end user has none. Scope `call`.
#[utoipa::path(get, path = "/v1/integrations/{integration_id}/grants/{end_user_id}", tag = "Grants",
    responses((status = 200, body = GrantInfo)))]
pub async fn read_grant(grants: Service<Grants>, caller: Principal<CanCall>, grant: GrantRef) -> Reply {
    read_reply(&caller.org, &grants.read(&caller, &grant).await?)
}

/// Store a grant
///
/// For tokens that the platform already has. They replace the whole grant. Scope `call`.
#[utoipa::path(put, path = "/v1/integrations/{integration_id}/grants/{end_user_id}", tag = "Grants",
    request_body = GivenTokens, responses((status = 200, body = GrantInfo)))]
pub async fn put_grant(
    grants: Service<Grants>,
    caller: Principal<CanCall>,
    grant: GrantRef,
    body: RequestBody,
) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &grants.put(&caller, &grant, body.json().await?).await?)
}

/// Forget a grant
///
/// Every replica forgets it within two seconds. The provider is not told. Scope `call`.
#[utoipa::path(delete, path = "/v1/integrations/{integration_id}/grants/{end_user_id}", tag = "Grants",
    responses((status = 204)))]
pub async fn delete_grant(grants: Service<Grants>, caller: Principal<CanCall>, grant: GrantRef) -> Reply {
    grants.delete(&caller, &grant).await?;
    no_content()
}

/// Ask for consent
///
/// Gives the provider's page to send the person to, with PKCE. Scope `call`.
#[utoipa::path(post, path = "/v1/integrations/{integration_id}/grants/{end_user_id}/authorize", tag = "Grants",
    request_body = AuthorizeRequest, responses((status = 200, body = Authorization)))]
pub async fn authorize(
    consents: Service<Consents>,
    caller: Principal<CanCall>,
    grant: GrantRef,
    body: RequestBody,
) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &consents.authorize(&caller, &grant, body.json().await?).await?)
}

/// Exchange a code
///
/// Call it for whoever is signed in at the platform, never for an id taken from the request. 422 if `state` is spent, over
/// ten minutes old or another end user's. Scope `call`.
#[utoipa::path(post, path = "/v1/integrations/{integration_id}/grants/{end_user_id}/exchange", tag = "Grants",
    request_body = ExchangeRequest,
    responses((status = 200, body = GrantInfo),
        (status = 502, body = ErrorBody, description = "The token endpoint failed. The same request may be sent again.")))]
pub async fn exchange(
    consents: Service<Consents>,
    caller: Principal<CanCall>,
    grant: GrantRef,
    body: RequestBody,
) -> Reply {
    write_reply(&caller.org, StatusCode::OK, &consents.exchange(&caller, &grant, body.json().await?).await?)
}

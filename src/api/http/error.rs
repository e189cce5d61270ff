//! The one error body.

use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::json_response;
use crate::base::json;
use crate::model::refusal::{Cause, Code, Refusal};

/// A refusal: the request sent nothing.
#[derive(Serialize, ToSchema)]
pub struct ErrorBody<'a> {
    #[schema(inline)]
    error: Detail<'a>,
}

#[derive(Serialize, ToSchema)]
struct Detail<'a> {
    code: Code,
    cause: Cause,
    message: &'a str,
    /// The path of the field at fault.
    field: Option<&'a str>,
    request_id: &'a str,
}

/// A refusal and its status, for the few routes that do not give a code its usual one.
pub struct Rejection(pub StatusCode, pub Refusal);

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            Code::MalformedJson => StatusCode::BAD_REQUEST,
            Code::Validation
            | Code::InvalidToolUrl
            | Code::PrivateAddress
            | Code::InvalidToolParams
            | Code::InvalidToolHeaders => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::AccountSuspended => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict | Code::SecretUnreadable => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::SealingUnavailable | Code::Overloaded | Code::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal)
    }
}

/// The body is written later, by [`render`], which knows the request's id.
impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = self.0.into_response();
        response.extensions_mut().insert(self.1);
        response
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        Rejection::from(self).into_response()
    }
}

pub fn render(mut response: Response, request_id: &str) -> Response {
    let Some(refusal) = response.extensions_mut().remove::<Refusal>() else { return response };
    let Refusal { code, message, field, .. } = &refusal;
    let body =
        ErrorBody { error: Detail { code: *code, cause: code.cause(), message, field: field.as_deref(), request_id } };
    let mut rendered = json_response(response.status(), json::to_bytes(&body, 256));
    let headers = rendered.headers_mut();
    headers.extend(response.headers_mut().remove(http::header::ALLOW).map(|methods| (http::header::ALLOW, methods)));
    if let Some(seconds) = refusal.retry_after_secs() {
        headers.insert(RETRY_AFTER, seconds.into());
    }
    if *code == Code::Unauthorized {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    tracing::debug!(request_id, status = rendered.status().as_u16(), ?code, "refused");
    rendered
}

pub async fn unknown_route() -> Refusal {
    Refusal::not_found("route")
}

pub async fn unknown_method() -> Rejection {
    Rejection(StatusCode::METHOD_NOT_ALLOWED, Refusal::new(Code::NotFound, "This route does not take that method."))
}

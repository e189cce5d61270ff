//! What every response gets on its way out: a request id and, for a refusal, the one error body.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::json;
use crate::model::id;
use crate::model::refusal::{Cause, Code, Refusal};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone)]
pub struct RequestId(pub String);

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
    /// Present only for a library file: every fault in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false, inline)]
    faults: Vec<Fault<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Fault<'a> {
    code: Code,
    message: &'a str,
    field: Option<&'a str>,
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
            Code::Conflict | Code::NeedsAuthorization | Code::SecretUnreadable | Code::ToolUnreadable => {
                StatusCode::CONFLICT
            }
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::SealingUnavailable | Code::Overloaded | Code::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::TokenEndpointFailed | Code::RemoteServerFailed => StatusCode::BAD_GATEWAY,
            Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal)
    }
}

/// The body is written later, by [`finish`], which knows the request's id.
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

impl RequestId {
    pub fn generate() -> Self {
        Self(id::generate("req_"))
    }
}

/// Gives a response its `X-Request-Id`, and a refusal its body.
pub fn finish(mut response: Response) -> Response {
    let RequestId(request_id) = response.extensions_mut().remove().unwrap_or_else(RequestId::generate);
    let mut response = render(response, &request_id);
    response.headers_mut().insert(REQUEST_ID, id::unique_header(request_id));
    response
}

pub fn json_response(status: StatusCode, body: Bytes) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

fn render(mut response: Response, request_id: &str) -> Response {
    let Some(refusal) = response.extensions_mut().remove::<Refusal>() else { return response };
    let Refusal { code, message, field, .. } = &refusal;
    let faults = refusal.faults.iter();
    let faults = faults.map(|fault| Fault { code: fault.code, message: &fault.message, field: fault.field.as_deref() });
    let (field, faults) = (field.as_deref(), faults.collect());
    let body = ErrorBody { error: Detail { code: *code, cause: code.cause(), message, field, request_id, faults } };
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

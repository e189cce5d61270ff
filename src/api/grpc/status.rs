//! Refusals as gRPC statuses.

use http::StatusCode;
use tonic::{Code as Grpc, Status};

use crate::api::error::Rejection;
use crate::model::refusal::{Code, Refusal};

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.code {
            Code::MalformedJson
            | Code::Validation
            | Code::InvalidToolUrl
            | Code::PrivateAddress
            | Code::InvalidToolParams
            | Code::InvalidToolHeaders => Grpc::InvalidArgument,
            Code::Unauthorized => Grpc::Unauthenticated,
            Code::Forbidden | Code::AccountSuspended => Grpc::PermissionDenied,
            Code::NotFound => Grpc::NotFound,
            Code::Conflict => Grpc::AlreadyExists,
            Code::SecretUnreadable | Code::ToolUnreadable | Code::NeedsAuthorization => Grpc::FailedPrecondition,
            Code::TooLarge | Code::RateLimited => Grpc::ResourceExhausted,
            Code::SealingUnavailable
            | Code::Overloaded
            | Code::StoreUnavailable
            | Code::TokenEndpointFailed
            | Code::RemoteServerFailed => Grpc::Unavailable,
            Code::InternalError => Grpc::Internal,
        };
        let mut status = Self::new(code, &refusal.message);
        let metadata = status.metadata_mut();
        metadata.insert("toolgate-code", tonic::metadata::MetadataValue::from_static(refusal.code.name()));
        if let Some(seconds) = refusal.retry_after_secs() {
            metadata.insert("retry-after", seconds.into());
        }
        status
    }
}

/// The status that the same refusal has over HTTP, so that one query covers every door's requests.
pub fn as_http(status: &Status) -> StatusCode {
    let code = status.metadata().get("toolgate-code").and_then(|name| Code::from_name(name.to_str().ok()?));
    code.map_or(StatusCode::BAD_REQUEST, |code| Rejection::from(Refusal::new(code, "")).0)
}

//! Why a request was turned away. A refusal always means that the request sent nothing.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock;
use crate::base::json::{DecodeError, FieldError};
use crate::base::named::named_enum;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    pub field: Option<String>,
    pub retry_after: Option<Duration>,
    /// For a file, each of its faults.
    pub faults: Box<[Refusal]>,
}

named_enum! {
    pub enum Code {
        MalformedJson = "malformed_json",
        Validation = "validation",
        InvalidToolUrl = "invalid_tool_url",
        PrivateAddress = "private_address",
        InvalidToolParams = "invalid_tool_params",
        InvalidToolHeaders = "invalid_tool_headers",
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        AccountSuspended = "account_suspended",
        NotFound = "not_found",
        Conflict = "conflict",
        TooLarge = "too_large",
        RateLimited = "rate_limited",
        SecretUnreadable = "secret_unreadable",
        ToolUnreadable = "tool_unreadable",
        SealingUnavailable = "sealing_unavailable",
        Overloaded = "overloaded",
        StoreUnavailable = "store_unavailable",
        TokenEndpointFailed = "token_endpoint_failed",
        RemoteServerFailed = "remote_server_failed",
        NeedsAuthorization = "needs_authorization",
        InternalError = "internal_error",
    }
}

/// Who has to act.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Request,
    Account,
    Busy,
    Service,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), field: None, retry_after: None, faults: Box::default() }
    }

    /// `problem` continues a sentence whose subject is the field.
    pub fn at(code: Code, field: &str, problem: impl Display) -> Self {
        Self { field: Some(field.to_owned()), ..Self::new(code, format!("{field} {problem}.")) }
    }

    pub fn invalid(field: &str, problem: impl Display) -> Self {
        Self::at(Code::Validation, field, problem)
    }

    pub fn invalid_cursor() -> Self {
        Self::invalid("cursor", "must be a next_cursor of this list")
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(Code::NotFound, format!("There is no such {what}."))
    }

    pub fn tool_unreadable(name: &str, reason: &str) -> Self {
        let message = format!(
            "This replica cannot read the tool {name}, which a newer release may have saved: {reason}. \
             Upgrade the replica, or use one that is newer."
        );
        Self::new(Code::ToolUnreadable, message)
    }

    pub fn store_unavailable() -> Self {
        Self::new(Code::StoreUnavailable, "The store is not answering; try again shortly.")
    }

    pub fn retry_after_secs(&self) -> Option<u64> {
        self.retry_after.map(clock::secs_to_wait)
    }

    pub fn internal() -> Self {
        Self::new(Code::InternalError, "The gateway failed; its log has the cause.")
    }
}

impl Code {
    pub fn cause(self) -> Cause {
        match self {
            Self::AccountSuspended => Cause::Account,
            Self::RateLimited | Self::Overloaded => Cause::Busy,
            Self::SecretUnreadable
            | Self::ToolUnreadable
            | Self::SealingUnavailable
            | Self::StoreUnavailable
            | Self::TokenEndpointFailed
            | Self::RemoteServerFailed
            | Self::InternalError => Cause::Service,
            _ => Cause::Request,
        }
    }
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        if error.path.is_empty() {
            return Self::new(Code::Validation, format!("The body {}.", error.problem));
        }
        Self::invalid(&error.path, error.problem)
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Field(error) => error.into(),
            DecodeError::Syntax(error) => {
                Self::new(Code::MalformedJson, format!("The body cannot be read as JSON: {error}."))
            }
        }
    }
}

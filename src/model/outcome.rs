//! How a call ended, and how far its request got.

use serde::{Deserialize, Serialize};

use crate::base::named::named_enum;

named_enum! {
    #[derive(PartialOrd, Ord)]
    pub enum Outcome {
        Ok = "ok",
        HttpError = "http_error",
        Timeout = "timeout",
        Unreachable = "unreachable",
        TlsError = "tls_error",
        BadResponse = "bad_response",
        Blocked = "blocked",
        UnknownTool = "unknown_tool",
        InvalidArguments = "invalid_arguments",
        NeedsConfirmation = "needs_confirmation",
        AppUnavailable = "app_unavailable",
        AppError = "app_error",
        AuthFailed = "auth_failed",
        CircuitOpen = "circuit_open",
        Cancelled = "cancelled",
        Interrupted = "interrupted",
        NeedsAuthorization = "needs_authorization",
        ToolError = "tool_error",
        Denied = "denied",
        RateLimited = "rate_limited",
    }
}

/// How far the request got, which decides whether it may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    NotSent,
    /// It may have been acted on, and its answer was lost.
    MaybeDelivered,
    Answered,
}

impl Reach {
    pub fn unanswered(in_doubt: bool) -> Self {
        if in_doubt { Self::MaybeDelivered } else { Self::NotSent }
    }
}

impl Outcome {
    /// Whether it counts among a tool's failures. The model's own mistakes do not.
    pub fn is_the_tools_fault(self) -> bool {
        match self {
            Self::HttpError
            | Self::Timeout
            | Self::Unreachable
            | Self::TlsError
            | Self::BadResponse
            | Self::Blocked
            | Self::AppError
            | Self::ToolError
            | Self::AuthFailed
            | Self::CircuitOpen => true,
            Self::Ok
            | Self::UnknownTool
            | Self::InvalidArguments
            | Self::NeedsConfirmation
            | Self::NeedsAuthorization
            | Self::AppUnavailable
            | Self::Denied
            | Self::RateLimited
            | Self::Cancelled
            | Self::Interrupted => false,
        }
    }
}

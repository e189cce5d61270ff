//! How a call ended, in the terms that a model is told.

use serde::{Deserialize, Serialize};

use crate::json::Raw;
use crate::named::named_enum;

named_enum! {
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
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub status: Option<u16>,
    pub duration_ms: u64,
    pub result: Option<Raw>,
    pub truncated: bool,
    /// One sentence. Text that is not ours goes in through `json::quoted`.
    pub error: Option<String>,
    pub reach: Reach,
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
            | Self::AppError => true,
            Self::Ok | Self::UnknownTool | Self::InvalidArguments | Self::NeedsConfirmation | Self::AppUnavailable => {
                false
            }
        }
    }
}

impl Report {
    pub fn ok(result: Option<Raw>) -> Self {
        Self {
            outcome: Outcome::Ok,
            status: None,
            duration_ms: 0,
            result,
            truncated: false,
            error: None,
            reach: Reach::Answered,
        }
    }

    /// `what` is a sentence without its full stop.
    pub fn failed(outcome: Outcome, reach: Reach, what: impl std::fmt::Display) -> Self {
        let error = match reach {
            Reach::MaybeDelivered => {
                format!("{what}; the request may have been delivered and acted on, so check before repeating it.")
            }
            Reach::NotSent | Reach::Answered => format!("{what}."),
        };
        Self { outcome, error: Some(error), reach, ..Self::ok(None) }
    }

    pub fn not_sent(outcome: Outcome, what: impl std::fmt::Display) -> Self {
        Self::failed(outcome, Reach::NotSent, what)
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }
}

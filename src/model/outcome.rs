//! How a call ended, in the terms that a model is told.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::json::Raw;
use crate::base::named::named_enum;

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
        AuthFailed = "auth_failed",
        CircuitOpen = "circuit_open",
        Cancelled = "cancelled",
        Interrupted = "interrupted",
    }
}

named_enum! {
    pub enum CallState {
        Queued = "queued",
        Running = "running",
        Done = "done",
        Dead = "dead",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub status: Option<u16>,
    pub duration_ms: u64,
    pub result: Option<Raw>,
    pub truncated: bool,
    /// What shrinking left out.
    pub dropped: Option<Raw>,
    /// One sentence. Text that is not ours goes in through `json::quoted`.
    pub error: Option<String>,
    pub reach: Reach,
    /// How long the endpoint asked us to wait.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The connection failed, so another may do better.
    #[serde(skip)]
    pub transport_fault: bool,
    /// The gateway ran short of something, which says nothing about the tool.
    #[serde(skip)]
    pub own_fault: bool,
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
            | Self::AuthFailed
            | Self::CircuitOpen => true,
            Self::Ok
            | Self::UnknownTool
            | Self::InvalidArguments
            | Self::NeedsConfirmation
            | Self::AppUnavailable
            | Self::Cancelled
            | Self::Interrupted => false,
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
            dropped: None,
            error: None,
            reach: Reach::Answered,
            retry_after: None,
            transport_fault: false,
            own_fault: false,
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

    pub fn cancelled(in_doubt: bool) -> Self {
        Self::failed(Outcome::Cancelled, Reach::unanswered(in_doubt), "The call was cancelled")
    }

    pub fn still_running() -> Self {
        Self::failed(Outcome::Timeout, Reach::MaybeDelivered, "The call is still running")
    }

    pub fn interrupted() -> Self {
        Self::failed(Outcome::Interrupted, Reach::MaybeDelivered, "The call's result was lost")
    }

    /// This try's report as the whole call's, given the try before it.
    pub fn after(self, earlier: Self) -> Self {
        match (earlier.reach, self.reach) {
            (Reach::MaybeDelivered | Reach::Answered, Reach::NotSent) => earlier,
            (Reach::MaybeDelivered, _) => self.in_doubt(),
            _ => self,
        }
    }

    /// For a failure after a try that may have been acted on.
    pub fn in_doubt(self) -> Self {
        let Some(error) = self.error.as_ref().filter(|_| self.reach != Reach::MaybeDelivered) else { return self };
        let Self { error, reach, .. } = Self::failed(
            self.outcome,
            Reach::MaybeDelivered,
            error.trim_end_matches('.').trim_end_matches("; nothing was sent"),
        );
        Self { error, reach, ..self }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }
}

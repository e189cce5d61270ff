//! Why a call failed. It stays a value while it travels, and becomes a sentence in one place: [`Failure::sentence`].

use std::fmt::Display;
use std::time::Duration;

use super::outcome::{Outcome, Reach};
use super::refusal::Refusal;
use crate::base::clock;
use crate::base::json::quoted;

#[derive(Clone, Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub reach: Reach,
    pub wording: Wording,
    /// How long the endpoint, or a rate limit, asked us to wait.
    pub retry_after: Option<Duration>,
    /// The connection failed, so another one may do better.
    pub connection_failed: bool,
    /// The gateway failed or ran short of something, which says nothing about the tool.
    pub own_fault: bool,
    /// That was the operator's proxy, which the wording names.
    pub proxy_failed: bool,
    /// It concerns one end user's grant or one page, which says nothing about the tool either.
    pub personal: bool,
    /// The token endpoint's `error` code. Only a test shows it.
    pub oauth_error: Option<Box<str>>,
}

#[derive(Clone, Debug)]
pub enum Wording {
    /// What went wrong, without a full stop. It must not say whether anything was sent, since a later try can change that.
    Clause(Box<str>),
    /// As it was stored, or as another replica or a rule worded it.
    Sentence(Box<str>),
}

/// Why a call ended with nothing sent.
pub enum Rejected {
    /// The model can act on it.
    Failure(Failure),
    /// The runtime or the operator has to.
    Refusal(Refusal),
}

impl Failure {
    /// Text that is not ours goes into `clause` through [`quoted`], which keeps it out of logs.
    pub fn new(outcome: Outcome, reach: Reach, clause: impl Display) -> Self {
        Self::worded(outcome, reach, Wording::Clause(clause.to_string().into()))
    }

    pub fn worded(outcome: Outcome, reach: Reach, wording: Wording) -> Self {
        Self {
            outcome,
            reach,
            wording,
            retry_after: None,
            connection_failed: false,
            own_fault: false,
            proxy_failed: false,
            personal: false,
            oauth_error: None,
        }
    }

    pub fn not_sent(outcome: Outcome, clause: impl Display) -> Self {
        Self::new(outcome, Reach::NotSent, clause)
    }

    pub fn unknown_tool(name: &str) -> Self {
        Self::not_sent(Outcome::UnknownTool, format_args!("There is no tool {} to call", quoted(name)))
    }

    pub fn invalid_arguments(clause: impl Display) -> Self {
        Self::not_sent(Outcome::InvalidArguments, clause)
    }

    pub fn cancelled(in_doubt: bool) -> Self {
        Self::new(Outcome::Cancelled, Reach::unanswered(in_doubt), "The call was cancelled")
    }

    pub fn still_running() -> Self {
        Self::new(Outcome::Timeout, Reach::MaybeDelivered, "The call is still running")
    }

    /// The deadline passed because of the gateway's own delay.
    pub fn too_busy(reach: Reach) -> Self {
        Self {
            own_fault: true,
            ..Self::new(Outcome::Timeout, reach, "The gateway was too busy to finish the call in time")
        }
    }

    pub fn no_memory_for_request() -> Self {
        let clause = "The request could not be held, because the gateway is short of memory";
        Self { own_fault: true, ..Self::not_sent(Outcome::Unreachable, clause) }
    }

    pub fn interrupted() -> Self {
        Self::new(Outcome::Interrupted, Reach::MaybeDelivered, "The call's result was lost")
    }

    /// With `rate_limited`, the whole seconds until the call would pass.
    pub fn retry_after_secs(&self) -> Option<u64> {
        self.retry_after.filter(|_| self.outcome == Outcome::RateLimited).map(clock::secs_to_wait)
    }

    /// Whether it bears on the tool's health, and so on its breaker and its count of failures.
    pub fn concerns_the_tool(&self) -> bool {
        !self.own_fault && !self.personal
    }

    /// What the model is told: what went wrong, and what became of the request.
    pub fn sentence(&self) -> String {
        let clause = match &self.wording {
            Wording::Clause(clause) => clause,
            Wording::Sentence(sentence) => return sentence.to_string(),
        };
        let consequence = match (self.reach, self.outcome) {
            (Reach::MaybeDelivered, _) => {
                "; the request may have been delivered and acted on, so check before repeating it"
            }
            (Reach::NotSent, Outcome::Timeout) => "; nothing was sent",
            (Reach::NotSent, _) if self.proxy_failed => ", so nothing was sent",
            (Reach::NotSent, Outcome::AuthFailed) => ", so nothing was sent",
            (Reach::NotSent, Outcome::CircuitOpen) => ", so nothing was sent; try again later",
            (Reach::NotSent | Reach::Answered, _) => "",
        };
        format!("{clause}{consequence}.")
    }
}

impl From<Failure> for Rejected {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}

//! What a runtime is told about a call.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::base::json::Raw;
use crate::model::call::CallState;
use crate::model::call::stored::AttemptInfo;
use crate::model::id::RuntimeId;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::{HeaderTexts, Report};

pub enum CallResponse {
    Finished(Finished),
    Queued(Queued),
}

/// It is written as a [`CallResult`].
pub struct Finished {
    pub call_id: RuntimeId,
    pub report: Arc<Report>,
    pub replayed: bool,
    /// It says only that an earlier call is still running, so it is not remembered as this one's result.
    pub is_provisional: bool,
    /// Only with `needs_confirmation`.
    pub question: Option<Box<Question>>,
}

pub struct Question {
    pub prompt: String,
    /// The call has to come again with this.
    pub token: String,
}

#[derive(Serialize, ToSchema)]
pub struct CallResult<'a> {
    pub call_id: &'a str,
    pub ok: bool,
    pub outcome: Outcome,
    /// The endpoint's HTTP status, if one came.
    pub status: Option<u16>,
    pub duration_ms: u64,
    /// The answer: JSON, else text, else null.
    // The outer `None` leaves the field out, for a door that gives the answer elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = true)]
    pub result: Option<Option<&'a Raw>>,
    pub truncated: bool,
    /// Under `result_overflow: "shrink"`, what was left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub dropped: Option<&'a Raw>,
    /// Sentences for the model on what it would otherwise miss, such as that the answer was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<&'a str>,
    /// Those of the tool's `result_headers` that the answer had.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub headers: Option<&'a HeaderTexts>,
    /// What the tool's `result_variables` took from the answer. For the runtime's later calls, never for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub variables: Option<&'a Raw>,
    /// With `needs_authorization`: the name of the integration that the person has to connect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integration: Option<&'a str>,
    /// With `rate_limited`: how long until the call would pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_secs: Option<u64>,
    /// One sentence that a model can act on.
    pub error: Option<String>,
    /// The request may have reached the endpoint, and its answer was lost.
    pub maybe_delivered: bool,
    /// This is the result of an earlier request, which had the same ids or opened the tool's repeat window.
    pub replayed: bool,
    /// With `needs_confirmation`: send the same call again with it. For the runtime, never for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation_token: Option<&'a str>,
    /// With `needs_confirmation`: what to ask the person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation_prompt: Option<&'a str>,
}

/// A background call that is committed.
#[derive(Serialize, ToSchema)]
pub struct Queued {
    #[schema(value_type = String)]
    pub call_id: RuntimeId,
    pub state: CallState,
    /// An earlier request queued it, which had the same ids or opened the tool's repeat window.
    pub replayed: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CallInfo)]
pub struct CallStatus {
    #[schema(value_type = String)]
    pub call_id: RuntimeId,
    pub state: CallState,
    /// Of a background call, its latest 50.
    pub attempts: Vec<AttemptInfo>,
    /// Null until the call has ended.
    #[schema(value_type = Option<CallResult>)]
    pub response: Option<Finished>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DeadCall)]
pub struct DeadJob {
    #[serde(flatten)]
    pub call: CallStatus,
    pub session_id: Option<String>,
    pub tool_id: String,
    /// The tool's present name. Null if it has been deleted.
    pub tool: Option<String>,
    #[schema(format = DateTime)]
    pub ended_at: String,
}

impl CallResponse {
    pub fn sent_nothing(&self) -> bool {
        matches!(self, Self::Finished(finished) if finished.report.reach() == Reach::NotSent)
    }
}

impl From<Finished> for CallResponse {
    fn from(finished: Finished) -> Self {
        Self::Finished(finished)
    }
}

impl Finished {
    pub fn view(&self) -> CallResult<'_> {
        let (report, extras) = (&*self.report, self.report.extras.as_deref());
        CallResult {
            call_id: &self.call_id,
            ok: report.is_ok(),
            outcome: report.outcome(),
            status: report.status,
            duration_ms: report.duration_ms,
            result: Some(report.result.as_ref()),
            truncated: report.truncated,
            dropped: report.dropped.as_ref(),
            notice: report.notice.as_deref(),
            headers: extras.and_then(|extras| extras.headers.as_ref()),
            variables: extras.and_then(|extras| extras.variables.as_ref()),
            integration: extras.and_then(|extras| extras.integration.as_deref()),
            retry_after_secs: report.failure.as_ref().and_then(|failure| failure.retry_after_secs()),
            error: report.error(),
            maybe_delivered: report.reach() == Reach::MaybeDelivered,
            replayed: self.replayed,
            confirmation_token: self.question.as_ref().map(|question| &*question.token),
            confirmation_prompt: self.question.as_ref().map(|question| &*question.prompt),
        }
    }
}

impl Serialize for Finished {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(serializer)
    }
}

impl CallStatus {
    pub fn new(call_id: RuntimeId, state: CallState, attempts: Vec<AttemptInfo>, report: Option<Arc<Report>>) -> Self {
        let finished = |report| Finished {
            call_id: call_id.clone(),
            report,
            replayed: false,
            is_provisional: false,
            question: None,
        };
        Self { response: report.map(finished), call_id, state, attempts }
    }
}

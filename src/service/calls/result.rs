//! A call's result as a runtime receives it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::base::json::{ObjectWriter, Raw};
use crate::model::id::RuntimeId;
use crate::model::outcome::{CallState, Outcome, Reach, Report};

pub enum Response {
    Finished(Finished),
    Queued(Queued),
}

/// A background call that is committed.
#[derive(Serialize, ToSchema)]
pub struct Queued {
    #[schema(value_type = String)]
    pub call_id: RuntimeId,
    pub state: CallState,
    /// An earlier request with the same ids queued it.
    pub replayed: bool,
}

impl From<Finished> for Response {
    fn from(finished: Finished) -> Self {
        Self::Finished(finished)
    }
}

pub struct Finished {
    pub call_id: RuntimeId,
    pub report: Arc<Report>,
    pub replayed: bool,
    pub confirmation_token: Option<String>,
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
    #[schema(value_type = Value)]
    pub result: Option<&'a Raw>,
    pub truncated: bool,
    /// Under `result_overflow: "shrink"`, what was left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub dropped: Option<&'a Raw>,
    /// One sentence that a model can act on.
    pub error: Option<&'a str>,
    /// The request may have reached the endpoint, and its answer was lost.
    pub maybe_delivered: bool,
    /// This is the result of an earlier request with the same ids.
    pub replayed: bool,
    /// With `needs_confirmation`: send the same call again with it. For the runtime, never for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation_token: Option<&'a str>,
}

impl Finished {
    pub fn view(&self) -> CallResult<'_> {
        let report = &*self.report;
        CallResult {
            call_id: &self.call_id,
            ok: report.is_ok(),
            outcome: report.outcome,
            status: report.status,
            duration_ms: report.duration_ms,
            result: report.result.as_ref(),
            truncated: report.truncated,
            dropped: report.dropped.as_ref(),
            error: report.error.as_deref(),
            maybe_delivered: report.reach == Reach::MaybeDelivered,
            replayed: self.replayed,
            confirmation_token: self.confirmation_token.as_deref(),
        }
    }

    /// What serde would write for [`Self::view`].
    pub fn to_json(&self) -> bytes::Bytes {
        let view = self.view();
        let mut json = ObjectWriter::with_capacity(view.result.map_or(0, |result| result.text().len()) + 256);
        json.text("call_id", Some(view.call_id))
            .flag("ok", view.ok)
            .text("outcome", Some(view.outcome.name()))
            .number("status", view.status.map(u64::from))
            .number("duration_ms", Some(view.duration_ms))
            .raw("result", view.result)
            .flag("truncated", view.truncated);
        if view.dropped.is_some() {
            json.raw("dropped", view.dropped);
        }
        json.text("error", view.error).flag("maybe_delivered", view.maybe_delivered).flag("replayed", view.replayed);
        if view.confirmation_token.is_some() {
            json.text("confirmation_token", view.confirmation_token);
        }
        json.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_written_as_serde_writes_it() {
        let full = Report {
            status: Some(502),
            duration_ms: 41,
            result: Some(Raw::of(&[1, 2])),
            truncated: true,
            dropped: Some(Raw::of(&["x"])),
            ..Report::failed(Outcome::Timeout, Reach::MaybeDelivered, "Two\nlines")
        };
        for (id, report, token) in [("plain", Report::ok(None), None), ("a\"b", full, Some("c\\d".into()))] {
            let call_id = RuntimeId::parse("call_id", id.into()).unwrap();
            let finished =
                Finished { call_id, report: report.into(), replayed: token.is_some(), confirmation_token: token };
            assert_eq!(finished.to_json(), crate::base::json::to_string(&finished.view()));
        }
    }
}

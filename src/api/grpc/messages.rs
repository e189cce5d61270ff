//! Between protobuf messages and the pipeline's own types.

use super::proto;
use crate::base::json::{self, Raw};
use crate::model::call::{self, CallRequest};
use crate::model::refusal::Refusal;
use crate::model::tool::{ToolKind, ToolRecord};
use crate::service::calls::response::{CallResponse, CallStatus, Finished, Queued};

impl TryFrom<proto::CallRequest> for CallRequest {
    type Error = Refusal;

    fn try_from(request: proto::CallRequest) -> Result<Self, Refusal> {
        let arguments = request.arguments_json;
        Ok(Self {
            tool: request.tool,
            // What is not JSON goes on as a string, so that the model is told as it is over HTTP.
            arguments: Some(Raw::parse(&arguments).unwrap_or_else(|_| Raw::of(&arguments)))
                .filter(|raw| raw.text() != "null"),
            call_id: Some(request.call_id),
            agent_id: Some(request.agent_id),
            session_id: Some(request.session_id),
            end_user_id: Some(request.end_user_id),
            variables: call::variables_from_text("variables_json", &request.variables_json)?,
            timeout_ms: (request.timeout_ms > 0).then_some(request.timeout_ms.into()),
            confirmation_token: Some(request.confirmation_token),
            background: Some(request.background),
        })
    }
}

impl From<&Finished> for proto::CallResponse {
    fn from(finished: &Finished) -> Self {
        let view = finished.view();
        Self {
            call_id: view.call_id.to_owned(),
            ok: view.ok,
            outcome: view.outcome.name().to_owned(),
            status: view.status.map(Into::into),
            duration_ms: view.duration_ms as u32,
            result_json: view.result.flatten().map_or("null", Raw::text).to_owned(),
            truncated: view.truncated,
            dropped_json: view.dropped.map_or("", Raw::text).to_owned(),
            notice: view.notice.unwrap_or_default().to_owned(),
            headers: view.headers.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect(),
            variables_json: view.variables.map_or("", Raw::text).to_owned(),
            integration: view.integration.unwrap_or_default().to_owned(),
            retry_after_secs: view.retry_after_secs.unwrap_or_default() as u32,
            error: view.error.unwrap_or_default(),
            maybe_delivered: view.maybe_delivered,
            replayed: view.replayed,
            confirmation_token: view.confirmation_token.unwrap_or_default().to_owned(),
            confirmation_prompt: view.confirmation_prompt.unwrap_or_default().to_owned(),
            ..Self::default()
        }
    }
}

impl From<CallResponse> for proto::CallResponse {
    fn from(response: CallResponse) -> Self {
        match response {
            CallResponse::Finished(finished) => (&finished).into(),
            CallResponse::Queued(Queued { call_id, state, replayed }) => Self {
                call_id: call_id.to_string(),
                state: state.name().to_owned(),
                replayed,
                result_json: "null".into(),
                ..Self::default()
            },
        }
    }
}

impl From<CallStatus> for proto::GetCallResponse {
    fn from(CallStatus { call_id, state, attempts, response }: CallStatus) -> Self {
        let attempts = attempts.into_iter().map(|attempt| proto::Attempt {
            at: attempt.at,
            outcome: attempt.outcome,
            status: attempt.status.map(Into::into),
            duration_ms: attempt.duration_ms as u32,
            error: attempt.error.unwrap_or_default(),
        });
        Self {
            call_id: call_id.to_string(),
            state: state.name().to_owned(),
            attempts: attempts.collect(),
            response: response.as_ref().map(Into::into),
        }
    }
}

impl From<&ToolRecord> for proto::Tool {
    fn from(ToolRecord { id, definition: tool, version, .. }: &ToolRecord) -> Self {
        Self {
            id: id.clone(),
            name: tool.name.clone(),
            description: tool.description.clone(),
            kind: tool.kind.name().name().to_owned(),
            parameters_json: tool.parameters.text().to_owned(),
            parameters_dialect: tool.parameters_dialect.name().to_owned(),
            timeout_ms: tool.timeout_ms,
            ask_first: tool.ask_first,
            action_only: matches!(tool.kind, ToolKind::App { action_only: true }),
            filler: tool.filler.clone().unwrap_or_default(),
            delivery: tool.delivery.name().to_owned(),
            version: *version as u32,
            confirm_prompt: tool.confirm_prompt.clone().unwrap_or_default(),
            repeat_window_secs: tool.repeat_window_secs,
            annotations_json: tool.annotations.as_ref().map(json::to_string).unwrap_or_default(),
        }
    }
}

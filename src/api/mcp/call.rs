//! Makes the call that a `tools/call` asks for.

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use http::StatusCode;
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use tokio::time::Instant;

use super::client::Client;
use super::encode::{self, json_rpc_error};
use super::headers::CallHeaders;
use super::meta::Meta;
use crate::api::error::json_response;
use crate::api::unread;
use crate::base::json::Raw;
use crate::model::call::{CallRequest, ParsedCall};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::service::access::{CanCall, Principal};
use crate::service::calls::confirm;
use crate::service::calls::pipeline::Calls;
use crate::service::calls::response::CallResponse;

/// A `tools/call` whose form is sound.
pub struct ToolCall {
    pub id: Raw,
    pub tool: String,
    pub client: Client,
    pub reply: PersonsReply,
}

/// To the question that an earlier response asked.
pub enum PersonsReply {
    None,
    /// With that question's token.
    Accepted(String),
    Declined,
}

/// What the door has read of the request by itself.
pub struct CallParts {
    pub agent_id: RuntimeId,
    pub headers: CallHeaders,
    pub meta: Result<Meta, Refusal>,
    pub arguments: Option<Raw>,
    pub received: Instant,
}

impl ToolCall {
    pub async fn run(mut self, calls: &Arc<Calls>, caller: &Principal<CanCall>, parts: CallParts) -> Response {
        let (status, body) = match self.result(calls, caller, parts).await {
            Ok(body) => (StatusCode::OK, body),
            Err(error) if error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => {
                (StatusCode::BAD_REQUEST, encode::error(Some(&self.id), error))
            }
            Err(error) => (StatusCode::OK, encode::error(Some(&self.id), error)),
        };
        json_response(status, unread::owed(body, &caller.org.memory))
    }

    async fn result(
        &mut self,
        calls: &Arc<Calls>,
        caller: &Principal<CanCall>,
        parts: CallParts,
    ) -> Result<Bytes, ErrorData> {
        let confirmation_token = match &self.reply {
            PersonsReply::None => None,
            PersonsReply::Accepted(token) if confirm::has_the_form_of_a_token(token) => Some(token.clone()),
            PersonsReply::Accepted(_) => {
                return Err(json_rpc_error(Refusal::invalid("requestState", "is not one that this server gave out")));
            }
            PersonsReply::Declined => return Ok(encode::declined(&self.id, self.client)),
        };
        let (tool, received) = (std::mem::take(&mut self.tool), parts.received);
        let parsing = caller.org.lane.sized(parts.size(), || parts.into_call(tool, confirmation_token));
        let call = parsing.await.map_err(json_rpc_error)?;
        let CallResponse::Finished(finished) = calls.call(caller, call, received).await.map_err(json_rpc_error)? else {
            unreachable!("this door never sets `background`")
        };
        match finished.question {
            None => Ok(encode::tool_result(&self.id, self.client, &finished)),
            Some(question) if self.client.can_ask() => Ok(encode::elicitation(&self.id, *question)),
            Some(question) => Err(encode::cannot_ask(*question, self.client)),
        }
    }
}

impl CallParts {
    fn size(&self) -> usize {
        let variables = self.meta.iter().flat_map(|meta| &meta.variables);
        self.arguments.iter().chain(variables).map(|json| json.text().len()).sum::<usize>() + self.headers.size()
    }

    fn into_call(self, tool: String, confirmation_token: Option<String>) -> Result<Box<ParsedCall>, Refusal> {
        let (arguments, agent_id) = (self.arguments, Some(self.agent_id.into()));
        let request = CallRequest { tool, arguments, agent_id, confirmation_token, ..CallRequest::default() };
        self.headers.into_call(self.meta?, request)
    }
}

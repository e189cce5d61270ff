//! Results, questions and refusals as MCP has them.

use std::borrow::Cow;

use bytes::Bytes;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, InputRequiredResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::Client;
use crate::base::json::{self, Raw};
use crate::model::refusal::{Cause, Code, Refusal};
use crate::service::calls::response::{CallResult, Finished, Question};

/// The name of our elicitation.
pub const CONFIRM: &str = "confirm";
/// About what a response takes beside its result.
const ENVELOPE_BYTES: usize = 384;

#[derive(Serialize)]
struct Response<'a, T> {
    jsonrpc: &'static str,
    id: &'a Raw,
    result: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'static str>,
    content: &'a [Content<'a>],
    is_error: bool,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<ResultMeta<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Content<'a> {
    text: &'a str,
}

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(rename = "toolgate/call")]
    call: CallFields<'a>,
}

#[derive(Serialize)]
struct CallFields<'a> {
    #[serde(flatten)]
    fields: CallResult<'a>,
    /// Many clients round long numbers, so the variables are given as text too.
    #[serde(skip_serializing_if = "Option::is_none")]
    variables_json: Option<&'a str>,
}

/// The result is text, since structured content would lose a large number's digits.
pub fn tool_result(id: &Raw, client: Client, finished: &Finished) -> Bytes {
    let mut fields = finished.view();
    let text = match (&fields.error, fields.result.take().flatten().map(as_text)) {
        (None, result) => result.unwrap_or("null".into()),
        (Some(error), None) => error.clone().into(),
        (Some(error), Some(result)) => format!("{error}\n{result}").into(),
    };
    let headers = fields.headers.into_iter().flatten().map(|(name, value)| format!("{name}: {value}"));
    let notes = fields.notice.map(String::from).into_iter().chain(headers).collect::<Vec<_>>().join("\n");
    let content = [Content { text: &text }, Content { text: &notes }];
    let result = ToolResult {
        result_type: result_type(client),
        content: &content[..if notes.is_empty() { 1 } else { 2 }],
        is_error: fields.error.is_some(),
        meta: Some(ResultMeta { call: CallFields { variables_json: fields.variables.map(Raw::text), fields } }),
    };
    // Escaping lengthens JSON by about a fifth.
    response(id, result, text.len() + text.len() / 4)
}

pub fn declined(id: &Raw, client: Client) -> Bytes {
    let content = &[Content { text: "The person did not confirm this call, so nothing was sent." }];
    response(id, ToolResult { result_type: result_type(client), content, is_error: true, meta: None }, 0)
}

/// The token travels as `requestState`, which no model sees.
pub fn elicitation(id: &Raw, Question { prompt, token }: Question) -> Bytes {
    let form = json!({"mode": "form", "message": prompt, "requestedSchema": {"type": "object", "properties": {}}});
    let requests = ours(json!({CONFIRM: {"method": "elicitation/create", "params": form}}));
    response(id, InputRequiredResult::new(Some(requests), Some(token)), 0)
}

/// `id` is `None` if the request was refused before its id was read.
pub fn error(id: Option<&Raw>, error: ErrorData) -> Bytes {
    #[derive(Serialize)]
    struct ErrorResponse<'a> {
        jsonrpc: &'static str,
        id: Option<&'a Raw>,
        error: ErrorData,
    }
    json::to_bytes(&ErrorResponse { jsonrpc: "2.0", id, error }, ENVELOPE_BYTES)
}

/// For a client that cannot be shown a form. Only since 2026-07-28 does MCP have an error of its own for that.
pub fn cannot_ask(question: Question, client: Client) -> ErrorData {
    let message = "This tool runs only after the person confirms it, and this MCP client cannot ask them, so nothing \
                   was sent. It needs form elicitation in revision 2026-07-28, or a runtime that asks by itself and \
                   then sets toolgate/confirmed.";
    let mut data = json!({"code": "needs_confirmation", "confirmation_prompt": question.prompt});
    if client == Client::Before2026 {
        return ErrorData::invalid_request(message, Some(data));
    }
    data["requiredCapabilities"] = json!({"elicitation": {"form": {}}});
    ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, message, Some(data))
}

pub fn json_rpc_error(refusal: Refusal) -> ErrorData {
    let code = match (refusal.code, refusal.code.cause()) {
        (Code::MalformedJson, _) => ErrorCode::PARSE_ERROR,
        (Code::Validation, _) => ErrorCode::INVALID_PARAMS,
        (_, Cause::Request | Cause::Account) => ErrorCode::INVALID_REQUEST,
        (_, Cause::Busy | Cause::Service) => ErrorCode::INTERNAL_ERROR,
    };
    let data = json!({"code": refusal.code, "cause": refusal.code.cause(), "field": refusal.field});
    ErrorData::new(code, refusal.message, Some(data))
}

pub fn ours<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("written here in the protocol's shape")
}

fn response(id: &Raw, result: impl Serialize, result_bytes: usize) -> Bytes {
    json::to_bytes(&Response { jsonrpc: "2.0", id, result }, ENVELOPE_BYTES + result_bytes)
}

fn result_type(client: Client) -> Option<&'static str> {
    (client != Client::Before2026).then_some("complete")
}

/// A string's own text, and else the JSON.
fn as_text(result: &Raw) -> Cow<'_, str> {
    let string = result.text().starts_with('"').then(|| serde_json::from_str::<String>(result.text()).ok());
    string.flatten().map_or(result.text().into(), Cow::Owned)
}

//! Results, questions and refusals as MCP has them.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, InputRequiredResult};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::json::{self, Raw};
use crate::model::refusal::{Cause, Code, Refusal};
use crate::service::calls::response::{CallResult, Finished, Question};

/// The name of our elicitation.
pub const CONFIRM: &str = "confirm";

/// The result is text, since structured content would lose a large number's digits.
pub fn tool_result(finished: &Finished) -> CallToolResult {
    let view = finished.view();
    let result =
        view.result.map(|result| result.document().root().as_str().unwrap_or(result.text().into()).into_owned());
    let mut answer = match &view.error {
        None => CallToolResult::success(vec![ContentBlock::text(result.unwrap_or_else(|| "null".into()))]),
        Some(error) => {
            let text = result.map_or_else(|| error.clone(), |result| format!("{error}\n{result}"));
            CallToolResult::error(vec![ContentBlock::text(text)])
        }
    };
    let headers = view.headers.into_iter().flatten().map(|(name, value)| format!("{name}: {value}"));
    let lines: Vec<_> = view.notice.map(String::from).into_iter().chain(headers).collect();
    answer.content.extend((!lines.is_empty()).then(|| ContentBlock::text(lines.join("\n"))));
    // The library rounds long numbers, so the variables are given as text too.
    let exact_variables = view.variables.map(|variables| ("variables_json".to_owned(), json!(variables.text())));
    let mut fields =
        rmcp::model::object(json::to_value(Raw::of(&CallResult { result: None, ..view }).document().root()));
    fields.shift_remove("result");
    fields.extend(exact_variables);
    answer.meta = Some(ours(json!({"toolgate/call": fields})));
    answer
}

/// The token travels as `requestState`, which no model sees.
pub fn elicitation(Question { prompt, token }: Question) -> InputRequiredResult {
    let form = json!({"mode": "form", "message": prompt, "requestedSchema": {"type": "object", "properties": {}}});
    InputRequiredResult::new(
        Some(ours(json!({CONFIRM: {"method": "elicitation/create", "params": form}}))),
        Some(token),
    )
}

/// For a client that cannot be shown a form. Only since 2026-07-28 does MCP have an error of its own for that.
pub fn cannot_ask(question: Question, is_since_2026: bool) -> ErrorData {
    let message = "This tool runs only after the person confirms it, and this MCP client cannot ask them, so nothing \
                   was sent. It needs form elicitation in revision 2026-07-28, or a runtime that asks by itself and \
                   then sets toolgate/confirmed.";
    let mut data = json!({"code": "needs_confirmation", "confirmation_prompt": question.prompt});
    if !is_since_2026 {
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

//! A call as a runtime sends it, and the checks of its form.

use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Invocation, TraceParent};
use crate::base::json::{self, Kind, Raw};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::tool::ToolRecord;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CallRequest {
    /// The tool's name or id.
    pub tool: String,
    /// An object, that object as a JSON string, `""` or null.
    #[schema(value_type = Value, required = false)]
    pub arguments: Option<Raw>,
    /// With `session_id`, identifies the call when it is sent again. Generated if absent.
    pub call_id: Option<String>,
    /// If given, the tool must be on for this agent.
    pub agent_id: Option<String>,
    pub session_id: Option<String>,
    pub end_user_id: Option<String>,
    /// The runtime's trusted values, which the model can neither see nor set.
    #[schema(value_type = Option<Object>)]
    pub variables: Option<Raw>,
    /// Can only shorten the tool's timeout.
    #[schema(minimum = 1)]
    pub timeout_ms: Option<i64>,
    /// From an earlier `needs_confirmation`, once the person has said yes.
    pub confirmation_token: Option<String>,
    /// Queue the call and answer 202, instead of waiting for it. Not for app tools.
    pub background: Option<bool>,
}

/// A request whose form is sound. The model's mistakes in it become a report, not a refusal.
pub struct ParsedCall {
    /// Until the tool is found, `tool` is the name or id that was given.
    pub invocation: Invocation,
    pub id_is_generated: bool,
    /// Covers the arguments, the variables and all ids but the call's own, however their JSON is written.
    /// It is stored, so it must be the same in every release.
    pub content_hash: [u8; 32],
    pub background: bool,
    /// Why the arguments are not one JSON object.
    pub arguments_fault: Option<String>,
    pub timeout: Option<Duration>,
    pub confirmation_token: Option<String>,
    pub trace_parent: Option<Box<TraceParent>>,
    /// It came over MCP without an id, which is how a framework retries.
    pub may_be_a_retry: bool,
    pub consent: RuntimeConsent,
}

/// What a runtime says that it has asked the person about by itself. Only an MCP client can say so.
pub enum RuntimeConsent {
    None,
    ThisCall,
    /// Any call to these tools: their names or ids, with commas between them.
    Tools(Box<str>),
}

impl RuntimeConsent {
    pub fn covers(&self, tool: &ToolRecord) -> bool {
        let is_this_tool =
            |name: &str| [&tool.definition.name, &tool.id].iter().any(|own| own.eq_ignore_ascii_case(name));
        match self {
            Self::None => false,
            Self::ThisCall => true,
            Self::Tools(names) => names.split(',').map(str::trim).any(is_this_tool),
        }
    }
}

impl CallRequest {
    pub fn parse(self, trace_parent: Option<Box<TraceParent>>) -> Result<Box<ParsedCall>, Refusal> {
        let timeout_ms = self.timeout_ms.map(|ms| check_timeout("timeout_ms", ms)).transpose()?;
        let timeout = timeout_ms.map(|ms| Duration::from_millis(ms.unsigned_abs()));
        let call_id = RuntimeId::optional("call_id", self.call_id)?;
        let agent_id = RuntimeId::optional("agent_id", self.agent_id)?;
        let session_id = RuntimeId::optional("session_id", self.session_id)?;
        let end_user_id = RuntimeId::optional("end_user_id", self.end_user_id)?;

        let mut content = Vec::with_capacity(512);
        for id in [&agent_id, &session_id, &end_user_id] {
            content.extend_from_slice(id.as_deref().unwrap_or_default().as_bytes());
            content.push(b'\n');
        }
        let (arguments, arguments_fault) = match arguments_object(self.arguments, &mut content) {
            Ok(arguments) => (arguments, None),
            Err(fault) => {
                content.extend_from_slice(fault.as_bytes());
                (Raw::of(&fault), Some(fault))
            }
        };
        let variables = self.variables.unwrap_or_else(Raw::empty_object);
        write_object(&mut content, &variables).map_err(|problem| Refusal::invalid("variables", problem))?;

        Ok(Box::new(ParsedCall {
            id_is_generated: call_id.is_none(),
            invocation: Invocation {
                call_id: call_id.unwrap_or_else(RuntimeId::for_call),
                tool: tool_as_meant(self.tool),
                arguments,
                agent_id,
                session_id,
                end_user_id,
                variables,
                test: false,
            },
            content_hash: Sha256::digest(content).into(),
            background: self.background.unwrap_or_default(),
            arguments_fault,
            timeout,
            confirmation_token: self.confirmation_token,
            trace_parent,
            may_be_a_retry: false,
            consent: RuntimeConsent::None,
        }))
    }
}

impl ParsedCall {
    /// The bytes in it that its sender can make many.
    pub fn size(&self) -> usize {
        self.invocation.size() + self.invocation.tool.len() + self.confirmation_token.as_ref().map_or(0, String::len)
    }
}

pub fn check_timeout(field: &str, ms: i64) -> Result<i64, Refusal> {
    if ms < 1 { Err(Refusal::invalid(field, format!("must be at least 1, not {ms}"))) } else { Ok(ms) }
}

/// For the doors that carry variables as text.
pub fn variables_from_text(field: &str, text: &str) -> Result<Option<Raw>, Refusal> {
    let given = (!matches!(text.trim(), "" | "null")).then(|| Raw::parse(text)).transpose();
    given.map_err(|error| Refusal::invalid(field, format!("cannot be read as JSON: {error}")))
}

/// An object from the runtime, `{}` if absent.
pub fn trusted_object(field: &str, given: Option<Raw>) -> Result<Raw, Refusal> {
    let Some(given) = given else { return Ok(Raw::empty_object()) };
    write_object(&mut Vec::new(), &given).map_err(|problem| Refusal::invalid(field, problem))?;
    Ok(given)
}

/// Names and ids are in lower case and hold no spaces, so a model's `" Lookup_Order "` can mean only one tool.
fn tool_as_meant(mut given: String) -> String {
    given.make_ascii_lowercase();
    let trimmed = given.trim_start_matches('\u{feff}').trim();
    if trimmed.len() == given.len() { given } else { trimmed.to_owned() }
}

fn arguments_object(given: Option<Raw>, content: &mut Vec<u8>) -> Result<Raw, String> {
    let mut arguments = given.unwrap_or_else(Raw::empty_object);
    if arguments.text().starts_with('"') {
        let text = arguments.document().root().as_str().ok_or("The arguments are not valid Unicode")?.into_owned();
        let text = if matches!(text.trim(), "" | "null") { "{}" } else { &text };
        arguments = Raw::parse(text).map_err(|error| {
            format!("The arguments must be one complete JSON object, but are not valid JSON: {error}")
        })?;
    }
    write_object(content, &arguments).map_err(|problem| format!("The arguments {problem}"))?;
    Ok(arguments)
}

/// Appends an unambiguous object in its canonical form. Anything else is refused, and appends nothing.
fn write_object(content: &mut Vec<u8>, value: &Raw) -> Result<(), String> {
    let (document, before) = (value.document(), content.len());
    match document.root().kind() {
        Kind::Object => json::write_canonical(content, document.root()).map_err(|fault| {
            content.truncate(before);
            format!("must be unambiguous, but {fault}")
        }),
        other => Err(format!("must be a JSON object, not {}", other.with_article())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_hash_never_changes() {
        for (arguments, expected) in [
            (r#"{"b": [1.0], "a": "\u0078"}"#, "0b7ed6683f3a22773eb3d3248d3872c72153451f4e99bd084962e930749b5ceb"),
            ("[]", "97baefe0afa81f6b8abc5951d42aab9361a3f569d94d7e35e10f42b203b8431f"),
        ] {
            let body = format!(r#"{{"tool":"t","session_id":"s1","arguments":{arguments},"variables":{{"v":true}}}}"#);
            let call = json::decode::<CallRequest>(body.as_bytes()).unwrap().parse(None).unwrap();
            assert_eq!(hex::encode(call.content_hash), expected, "{arguments}");
        }
    }
}

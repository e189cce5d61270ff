//! A call as a runtime sends it, and the checks of its form.

use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;

use super::content::Content;
use crate::base::json::Raw;
use crate::infra::telemetry::traces::TraceParent;
use crate::model::call::Invocation;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;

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
    /// Queue the call and answer 202, instead of waiting for it. Webhook tools only.
    pub background: Option<bool>,
}

/// A request whose form is sound. What the model got wrong in it is a result, not a refusal.
pub struct Call {
    /// Until the tool is found, `tool` is the name or id as it was given.
    pub invocation: Invocation,
    pub id_is_generated: bool,
    /// [`Content::local_hash`].
    pub content: u64,
    pub background: bool,
    pub arguments_fault: Option<String>,
    pub timeout: Option<Duration>,
    pub confirmation_token: Option<String>,
    pub trace_parent: Option<Box<TraceParent>>,
}

impl Call {
    pub fn shorten(&mut self, timeout: Duration) {
        self.timeout = Some(self.timeout.map_or(timeout, |own| own.min(timeout)));
    }
}

impl CallRequest {
    pub fn parse(self) -> Result<Box<Call>, Refusal> {
        let timeout = match self.timeout_ms {
            Some(ms @ ..1) => return Err(Refusal::invalid("timeout_ms", format!("must be at least 1, not {ms}"))),
            ms => ms.map(|ms| Duration::from_millis(ms.unsigned_abs())),
        };
        let call_id = RuntimeId::optional("call_id", self.call_id)?;
        let agent_id = RuntimeId::optional("agent_id", self.agent_id)?;
        let session_id = RuntimeId::optional("session_id", self.session_id)?;
        let end_user_id = RuntimeId::optional("end_user_id", self.end_user_id)?;

        let mut content = Content::new([&agent_id, &session_id, &end_user_id]);
        let (arguments, arguments_fault) = match arguments_object(self.arguments, &mut content) {
            Ok(arguments) => (arguments, None),
            Err(fault) => {
                content.add_fault(&fault);
                (Raw::of(&fault), Some(fault))
            }
        };
        let variables = self.variables.unwrap_or_else(Raw::empty_object);
        content.add_object(&variables).map_err(|problem| Refusal::invalid("variables", problem))?;

        Ok(Box::new(Call {
            id_is_generated: call_id.is_none(),
            invocation: Invocation {
                call_id: call_id.unwrap_or_else(RuntimeId::for_call),
                tool: self.tool,
                arguments,
                agent_id,
                session_id,
                end_user_id,
                variables,
                test: false,
            },
            content: content.local_hash(),
            background: self.background.unwrap_or_default(),
            arguments_fault,
            timeout,
            confirmation_token: self.confirmation_token,
            trace_parent: None,
        }))
    }
}

/// For the doors that carry variables as text.
pub fn variables_from_text(field: &str, text: &str) -> Result<Option<Raw>, Refusal> {
    let given = (!matches!(text.trim(), "" | "null")).then(|| Raw::parse(text)).transpose();
    given.map_err(|error| Refusal::invalid(field, format!("cannot be read as JSON: {error}")))
}

/// An object from the runtime, `{}` if absent.
pub fn trusted_object(field: &str, given: Option<Raw>) -> Result<Raw, Refusal> {
    let Some(given) = given else { return Ok(Raw::empty_object()) };
    Content::default().add_object(&given).map_err(|problem| Refusal::invalid(field, problem))?;
    Ok(given)
}

fn arguments_object(given: Option<Raw>, content: &mut Content) -> Result<Raw, String> {
    let mut arguments = given.unwrap_or_else(Raw::empty_object);
    if arguments.text().starts_with('"') {
        let text = arguments.document().root().as_str().ok_or("The arguments are not valid Unicode")?.into_owned();
        let text = if matches!(text.trim(), "" | "null") { "{}" } else { &text };
        arguments = Raw::parse(text).map_err(|error| {
            format!("The arguments must be one complete JSON object, but are not valid JSON: {error}")
        })?;
    }
    content.add_object(&arguments).map_err(|problem| format!("The arguments {problem}"))?;
    Ok(arguments)
}

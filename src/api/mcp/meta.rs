//! What a runtime says about one call in the request's `_meta`. A model writes only `arguments`, and so none of this.

use serde::de::DeserializeOwned;

use crate::base::json::{self, Kind, Node, Raw, quoted};
use crate::model::call;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;

const PREFIX: &str = "toolgate/";
pub const LISTED: &str = "toolgate/tool";
pub const VARIABLES: &str = "toolgate/variables";

#[derive(Default)]
pub struct Meta {
    pub call_id: Option<RuntimeId>,
    pub session_id: Option<RuntimeId>,
    pub end_user_id: Option<RuntimeId>,
    pub variables: Option<Raw>,
    pub timeout_ms: Option<i64>,
    pub confirmed: bool,
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
}

impl Meta {
    /// A null counts as absent, and other parties' keys are passed over.
    pub fn parse(given: Node) -> Result<Self, Refusal> {
        let (mut meta, mut seen) = (Self::default(), Vec::new());
        for (key, value) in given.entries().filter(|(_, value)| value.kind() != Kind::Null) {
            let id = || RuntimeId::optional(&key, decode(&key, value)?);
            match &*key {
                "toolgate/call_id" => meta.call_id = id()?,
                "toolgate/session_id" => meta.session_id = id()?,
                "toolgate/end_user_id" => meta.end_user_id = id()?,
                VARIABLES => meta.variables = Some(call::trusted_object(&key, Some(value.into()))?),
                "toolgate/timeout_ms" => meta.timeout_ms = Some(call::check_timeout(&key, decode(&key, value)?)?),
                "toolgate/confirmed" => meta.confirmed = decode(&key, value)?,
                "traceparent" => meta.traceparent = decode(&key, value)?,
                "tracestate" => meta.tracestate = decode(&key, value)?,
                // OpenAI Agents copies a tool's listed `_meta` into each of its calls.
                LISTED => continue,
                // A misspelt key would otherwise switch off a safeguard without a word.
                _ if key.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX)) => {
                    return Err(Refusal::invalid("_meta", format!("has the unknown key {}", quoted(&key))));
                }
                _ => continue,
            }
            if seen.contains(&key) {
                return Err(Refusal::invalid(&key, "appears twice"));
            }
            seen.push(key);
        }
        Ok(meta)
    }
}

fn decode<T: DeserializeOwned>(key: &str, value: Node) -> Result<T, Refusal> {
    json::decode_node(value).map_err(|error| Refusal::invalid(key, error.problem))
}

//! The name by which a model calls a tool.

use serde::Deserialize;

use super::ID_PREFIX;
use crate::base::json::quoted;

const MAX_LEN: usize = 64;
const RESERVED: [&str; 2] = ["search_knowledge", "remember_relation"];

/// What voice runtimes call their own tools. A label can arrive at one of these by accident.
const CALL_CONTROL: [&str; 8] = [
    "end_call",
    "transfer_call",
    "hang_up",
    "hangup",
    "transfer_to_agent",
    "transfer_to_number",
    "send_dtmf",
    "skip_turn",
];

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolName(String);

impl ToolName {
    pub fn from_label(label: &str) -> Result<Self, String> {
        let ascii = deunicode::deunicode_with_tofu(label, " ").to_ascii_lowercase();
        let words: Vec<_> =
            ascii.split(|symbol: char| !symbol.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut name = words.join("_");
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            name.insert_str(0, "tool_");
        }
        match name[..name.len().min(MAX_LEN)].trim_end_matches('_') {
            "" => Err("must hold a letter or a digit, to make the tool's name from".into()),
            name if CALL_CONTROL.contains(&name) => {
                Err(format!("gives the name {}, which is reserved for call control", quoted(name)))
            }
            name => name.to_owned().try_into().map_err(|problem| format!("gives a name that {problem}")),
        }
    }
}

impl TryFrom<String> for ToolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let well_formed = name.len() <= MAX_LEN
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if !well_formed {
            let form = format!("1 to {MAX_LEN} lower-case letters, digits and underscores, starting with a letter");
            return Err(format!("must be {form}, not {}", quoted(&name)));
        }
        if name.starts_with(ID_PREFIX) {
            return Err(format!("must not start with {ID_PREFIX}, which marks an id"));
        }
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("must not be {}, which is reserved", quoted(&name)));
        }
        Ok(Self(name))
    }
}

impl From<ToolName> for String {
    fn from(name: ToolName) -> Self {
        name.0
    }
}

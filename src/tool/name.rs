//! The name by which a model calls a tool.

use serde::Deserialize;

use super::ID_PREFIX;
use crate::json::quoted;

const MAX_LEN: usize = 64;
const RESERVED: [&str; 2] = ["search_knowledge", "remember_relation"];

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct ToolName(String);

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

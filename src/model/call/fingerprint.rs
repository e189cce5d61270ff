//! Tells a repeat of a call from a different call under the same id.

use serde::{Deserialize, Serialize};

use super::ParsedCall;
use crate::model::refusal::{Code, Refusal};

/// Sealed as this JSON in a stored call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fingerprint {
    content: [u8; 16],
    background: bool,
    /// Either of these two may match: a repeat can name the tool by its id, or come after it was renamed or deleted.
    tool_as_given: u32,
    tool_id: u32,
}

impl Fingerprint {
    /// `tool_id` is `None` if the call names no tool that exists.
    pub fn of(call: &ParsedCall, tool_id: Option<&str>) -> Self {
        let given = &call.invocation.tool;
        Self {
            content: *call.content_hash.first_chunk().expect("SHA-256 is longer"),
            background: call.background,
            tool_as_given: crc32fast::hash(given.as_bytes()),
            tool_id: crc32fast::hash(tool_id.unwrap_or(given).as_bytes()),
        }
    }

    pub fn check_repeats(&self, first: &Self) -> Result<(), Refusal> {
        let difference = match () {
            () if self.tool_as_given != first.tool_as_given && self.tool_id != first.tool_id => "another tool",
            () if self.background != first.background => "another value of background",
            () if self.content != first.content => "other arguments, variables, agent_id or end_user_id",
            () => return Ok(()),
        };
        Err(Refusal::at(Code::Conflict, "call_id", format!("was already used in this session with {difference}")))
    }
}

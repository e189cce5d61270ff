//! Tells a repeat of a call from another call under the same id.

use serde::{Deserialize, Serialize};

use super::Call;
use crate::model::refusal::{Code, Refusal};
use crate::service::catalog::Tool;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fingerprint<Hash = u64> {
    content: Hash,
    background: bool,
    /// Either may match: a repeat can name the tool by its id, or come after it was renamed or deleted.
    tool_as_given: u32,
    tool_id: u32,
}

pub type StoredFingerprint = Fingerprint<[u8; 16]>;

impl Fingerprint {
    pub fn of(call: &Call, tool: Option<&Tool>) -> Self {
        let given = &call.invocation.tool;
        Self {
            content: call.content,
            background: call.background,
            tool_as_given: crc32fast::hash(given.as_bytes()),
            tool_id: crc32fast::hash(tool.map_or(given, |tool| &tool.record.id).as_bytes()),
        }
    }

    pub fn for_store(self, stored_hash: &[u8; 32]) -> StoredFingerprint {
        let Self { background, tool_as_given, tool_id, .. } = self;
        let content = *stored_hash.first_chunk().expect("SHA-256 is longer");
        Fingerprint { content, background, tool_as_given, tool_id }
    }
}

impl<Hash: Eq> Fingerprint<Hash> {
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

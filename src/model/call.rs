//! A tool call as its endpoint sees it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::json::{ObjectWriter, Raw};
use crate::model::id::RuntimeId;

/// Sealed as this JSON in a background job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub call_id: RuntimeId,
    /// The tool's name.
    pub tool: String,
    pub arguments: Raw,
    pub agent_id: Option<RuntimeId>,
    pub session_id: Option<RuntimeId>,
    pub end_user_id: Option<RuntimeId>,
    pub variables: Raw,
    pub test: bool,
}

/// What identifies a call, hashed: equal on every replica. It is the `Idempotency-Key`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey([u8; 16]);

impl Invocation {
    pub fn size(&self) -> usize {
        self.arguments.text().len() + self.variables.text().len()
    }

    pub fn envelope(&self) -> bytes::Bytes {
        let mut envelope = ObjectWriter::with_capacity(self.size() + 256);
        envelope
            .text("call_id", Some(&self.call_id))
            .text("tool", Some(&self.tool))
            .raw("arguments", Some(&self.arguments))
            .text("agent_id", self.agent_id.as_deref())
            .text("session_id", self.session_id.as_deref())
            .text("end_user_id", self.end_user_id.as_deref())
            .raw("variables", Some(&self.variables))
            .flag("test", self.test);
        envelope.finish()
    }

    pub fn key(&self, org_id: &str) -> CallKey {
        CallKey::new(org_id, self.session_id.as_deref(), &self.call_id)
    }
}

impl CallKey {
    pub fn new(org_id: &str, session_id: Option<&str>, call_id: &str) -> Self {
        // No id holds a line break, so the parts cannot run into each other.
        let parts = [org_id, "\n", session_id.unwrap_or(""), "\n", call_id];
        let mut hash = Sha256::new();
        parts.iter().for_each(|part| hash.update(part));
        let digest = hash.finalize();
        Self(*digest.first_chunk().expect("SHA-256 is longer"))
    }

    pub fn to_hex(self) -> String {
        crate::model::id::with_hex("", self.0)
    }
}

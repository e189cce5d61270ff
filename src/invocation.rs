//! A tool call as its endpoint sees it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::RuntimeId;
use crate::json::{self, Raw};

/// The envelope's JSON, and a background job's sealed payload.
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
        json::to_bytes(self, self.size() + 256)
    }

    /// A hash of what a call asks for, apart from its tool and its id, however its JSON is written.
    pub fn content_hash(&self) -> [u8; 32] {
        let mut content = Vec::with_capacity(self.size() + 128);
        for id in [&self.agent_id, &self.session_id, &self.end_user_id] {
            content.extend_from_slice(id.as_deref().unwrap_or_default().as_bytes());
            content.push(b'\n');
        }
        for value in [&self.arguments, &self.variables] {
            value.document().root().write_canonical(&mut content);
        }
        Sha256::digest(content).into()
    }

    pub fn key(&self, org_id: &str) -> CallKey {
        CallKey::new(org_id, self.session_id.as_deref(), &self.call_id)
    }
}

impl CallKey {
    pub fn new(org_id: &str, session_id: Option<&str>, call_id: &str) -> Self {
        // No id holds a line break, so the parts cannot run into each other.
        let parts = [org_id, "\n", session_id.unwrap_or(""), "\n", call_id];
        let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
        Self(*digest.first_chunk().expect("SHA-256 is longer"))
    }

    pub fn to_hex(self) -> String {
        crate::id::with_hex("", self.0)
    }
}

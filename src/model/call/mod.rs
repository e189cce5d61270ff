//! A call: how it is asked for, what identifies it, and what its endpoint is sent.

mod fingerprint;
mod request;
pub mod stored;
pub mod window;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::fingerprint::Fingerprint;
pub use self::request::{CallRequest, ParsedCall, RuntimeConsent, check_timeout, trusted_object, variables_from_text};
use super::id::{self, RuntimeId};
use super::refusal::Refusal;
use super::rules::CallFacts;
use crate::base::clock::Millis;
use crate::base::json::Raw;
use crate::base::named::named_enum;

/// How long a replica remembers a call that has ended, and a cancel that came before its call.
pub const REMEMBERED: Millis = 10 * 60_000;

/// A call as its tool sees it. This JSON is a webhook's envelope, and is sealed in a background job.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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

/// The ids by which a runtime reads, cancels or retries a call.
pub struct CallRef {
    pub call_id: RuntimeId,
    pub session_id: Option<RuntimeId>,
}

/// The hash of a call's organisation, session and id. It is equal on every replica, and is the `Idempotency-Key`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey([u8; 16]);

/// The hash of all that calls must share to fall into one repeat window. Arguments could be guessed from it, so it is
/// stored only under seal.
pub type WindowKey = [u8; 16];

/// The caller's place in its trace, as W3C Trace Context's two headers give it.
#[derive(Clone, Serialize, Deserialize)]
pub struct TraceParent {
    pub traceparent: String,
    pub tracestate: Option<String>,
}

named_enum! {
    pub enum CallState {
        Queued = "queued",
        Running = "running",
        Done = "done",
        Dead = "dead",
    }
}

impl Invocation {
    pub fn size(&self) -> usize {
        self.arguments.text().len() + self.variables.text().len()
    }

    /// What its rules can read.
    pub fn facts(&self) -> CallFacts<'_> {
        CallFacts {
            arguments: &self.arguments,
            variables: &self.variables,
            tool: &self.tool,
            agent_id: self.agent_id.as_deref(),
            session_id: self.session_id.as_deref(),
            end_user_id: self.end_user_id.as_deref(),
        }
    }

    /// For a request that is made for an end user, and is no call. `purpose` stands where a tool's name would.
    pub fn on_behalf_of(end_user_id: Option<RuntimeId>, purpose: &str) -> Self {
        Self {
            call_id: RuntimeId::for_call(),
            tool: purpose.to_owned(),
            arguments: Raw::empty_object(),
            agent_id: None,
            session_id: None,
            end_user_id,
            variables: Raw::empty_object(),
            test: false,
        }
    }

    /// Enough to pick its grant and to name it in the audit log.
    pub fn without_content(&self) -> Self {
        Self { call_id: self.call_id.clone(), ..Self::on_behalf_of(self.end_user_id.clone(), &self.tool) }
    }

    pub fn key(&self, org_id: &str) -> CallKey {
        CallKey::new(org_id, self.session_id.as_deref(), &self.call_id)
    }
}

impl CallRef {
    pub fn parse(call_id: String, session_id: Option<String>) -> Result<Self, Refusal> {
        Ok(Self {
            call_id: RuntimeId::parse("call_id", call_id)?,
            session_id: RuntimeId::optional("session_id", session_id)?,
        })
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
        id::with_hex("", self.0)
    }
}

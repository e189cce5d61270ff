//! What a call asks for, apart from its tool and its id, however its JSON is written.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use crate::base::json::{Kind, Raw};
use crate::base::offload;
use crate::model::call::Invocation;
use crate::model::id::RuntimeId;

/// SipHash under a key that never leaves the process, so that no caller can aim for a collision.
static LOCAL_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Default)]
pub struct Content(Vec<u8>);

impl Content {
    pub fn new(ids: [&Option<RuntimeId>; 3]) -> Self {
        let mut bytes = Vec::with_capacity(512);
        for id in ids {
            bytes.extend_from_slice(id.as_deref().unwrap_or_default().as_bytes());
            bytes.push(b'\n');
        }
        Self(bytes)
    }

    /// Refuses, and leaves out, anything but an unambiguous object.
    pub fn add_object(&mut self, value: &Raw) -> Result<(), String> {
        let (document, before) = (value.document(), self.0.len());
        match document.root().kind() {
            Kind::Object => document.root().write_canonical(&mut self.0).map_err(|fault| {
                self.0.truncate(before);
                format!("must be unambiguous, but {fault}")
            }),
            other => Err(format!("must be a JSON object, not {}", other.with_article())),
        }
    }

    /// In place of arguments that were refused.
    pub fn add_fault(&mut self, fault: &str) {
        self.0.extend_from_slice(fault.as_bytes());
    }

    /// Means nothing outside this process, but costs a fraction of [`stored_hash`].
    pub fn local_hash(&self) -> u64 {
        LOCAL_HASHER.hash_one(&self.0)
    }

    /// Of a call that was parsed, whose arguments are a string only if that says why they were refused.
    fn of(invocation: &Invocation) -> Self {
        let mut content = Self::new([&invocation.agent_id, &invocation.session_id, &invocation.end_user_id]);
        for value in [&invocation.arguments, &invocation.variables] {
            match value.document().root().as_str() {
                Some(fault) => content.add_fault(&fault),
                None => content.add_object(value).expect("it was added when the call was parsed"),
            }
        }
        content
    }
}

/// Equal on every replica and in every release.
pub async fn stored_hash(invocation: &Invocation) -> [u8; 32] {
    let invocation = invocation.clone();
    offload::sized(invocation.size(), move || Sha256::digest(Content::of(&invocation).0).into()).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::calls::CallRequest;

    #[tokio::test]
    async fn the_stored_hash_never_changes() {
        for (arguments, expected) in [
            (r#"{"b": [1.0], "a": "\u0078"}"#, "0b7ed6683f3a22773eb3d3248d3872c72153451f4e99bd084962e930749b5ceb"),
            ("[]", "97baefe0afa81f6b8abc5951d42aab9361a3f569d94d7e35e10f42b203b8431f"),
        ] {
            let body = format!(r#"{{"tool":"t","session_id":"s1","arguments":{arguments},"variables":{{"v":true}}}}"#);
            let call = crate::base::json::decode::<CallRequest>(body.as_bytes()).unwrap().parse().unwrap();
            assert_eq!(hex::encode(stored_hash(&call.invocation).await), expected, "{arguments}");
        }
    }
}

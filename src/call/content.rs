//! What a call asks for, apart from its tool and its id, however its JSON is written.

use sha2::{Digest, Sha256};

use crate::id::RuntimeId;
use crate::json::{Kind, Raw};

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
    pub fn add_fault(&mut self, fault: Option<&str>) {
        self.0.extend_from_slice(fault.unwrap_or_default().as_bytes());
    }

    pub fn hash(&self) -> [u8; 32] {
        Sha256::digest(&self.0).into()
    }
}

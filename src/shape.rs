//! Cuts an answer to fit a model.

use crate::json::Raw;

#[derive(Clone)]
pub struct Shaping {
    pub max_bytes: usize,
}

#[derive(Default)]
pub struct Shaped {
    pub result: Option<Raw>,
    pub truncated: bool,
    pub is_json: bool,
}

impl Shaping {
    /// `complete` says whether `text` is the whole answer.
    pub fn apply(&self, text: &str, complete: bool) -> Shaped {
        if !complete || text.len() > self.max_bytes {
            let prefix = &text[..text.floor_char_boundary(self.max_bytes)];
            return Shaped { result: Some(Raw::of(prefix)), truncated: true, is_json: false };
        }
        match Raw::parse(text) {
            Ok(json) => Shaped { result: Some(json), truncated: false, is_json: true },
            Err(_) => Shaped { result: (!text.is_empty()).then(|| Raw::of(text)), ..Shaped::default() },
        }
    }
}

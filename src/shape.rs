//! Cuts an answer to fit a model.

use crate::json::Raw;
use crate::outcome::Report;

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

impl Shaped {
    pub fn into_report(self, report: Report) -> Report {
        Report { result: self.result, truncated: self.truncated, ..report }
    }
}

impl Shaping {
    /// An answer that is JSON already. A long string is cut as the text that it holds.
    pub fn apply_to_value(&self, value: Option<Raw>) -> Shaped {
        let Some(value) = value else { return Shaped::default() };
        match value.document().root().as_str() {
            Some(text) if text.len() > self.max_bytes => self.apply(&text, false),
            Some(_) => Shaped { result: Some(value.clone()), ..Shaped::default() },
            None => self.apply(value.text(), true),
        }
    }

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

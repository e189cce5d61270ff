//! Makes an answer fit a model: filters it, then cuts or shrinks it.

mod fields;
mod shrink;

use std::sync::Arc;

pub use fields::Fields;

use crate::base::json::{Document, Raw, SyntaxError};
use crate::model::outcome::{Outcome, Reach, Report};
use crate::model::tool::{Definition, Overflow};

#[derive(Clone)]
pub struct Shaping {
    pub max_bytes: usize,
    pub fields: Option<Arc<Fields>>,
    pub overflow: Overflow,
}

#[derive(Default)]
pub struct Shaped {
    pub result: Option<Raw>,
    pub truncated: bool,
    pub dropped: Option<Raw>,
    pub is_json: bool,
}

/// An answer that `result_fields` cannot filter, and that is therefore not shown.
#[derive(Debug, thiserror::Error)]
pub enum Unfilterable {
    #[error("longer than the gateway reads")]
    TooLong,
    #[error("nested too deeply")]
    TooDeep,
    #[error("not JSON")]
    NotJson,
}

impl Shaping {
    pub fn new(tool: &Definition, platform_max_bytes: usize) -> Self {
        Self {
            max_bytes: tool.result_max_bytes.unwrap_or(usize::MAX).min(platform_max_bytes),
            fields: tool.result_fields.as_ref().map(|paths| Arc::new(Fields::new(paths))),
            overflow: tool.result_overflow,
        }
    }

    pub fn needs_whole_answer(&self) -> bool {
        self.fields.is_some() || self.overflow == Overflow::Shrink
    }

    /// An answer that is JSON already. A long string is cut as the text that it holds.
    pub fn apply_to_value(&self, value: Option<Raw>) -> Result<Shaped, Unfilterable> {
        let Some(value) = value else { return Ok(Shaped::default()) };
        match value.document().root().as_str().filter(|_| !self.needs_whole_answer()) {
            Some(text) if text.len() > self.max_bytes => Ok(self.cut(&text, false)),
            Some(_) => Ok(Shaped { result: Some(value.clone()), ..Shaped::default() }),
            None => self.apply(value.text(), true),
        }
    }

    /// `complete` says whether `text` is the whole answer.
    pub fn apply(&self, text: &str, complete: bool) -> Result<Shaped, Unfilterable> {
        if !self.needs_whole_answer() || (complete && text.is_empty()) {
            return Ok(self.cut(text, complete));
        }
        let parsed = match complete.then(|| Document::parse(text.as_bytes())) {
            Some(Ok(document)) => Ok(document),
            Some(Err(SyntaxError::TooDeep)) => Err(Unfilterable::TooDeep),
            Some(Err(SyntaxError::Malformed(_))) => Err(Unfilterable::NotJson),
            None => Err(Unfilterable::TooLong),
        };
        let Some(fields) = &self.fields else {
            return Ok(
                parsed.map_or_else(|_| self.cut(text, complete), |json| shrink::to_fit(json.root(), self.max_bytes))
            );
        };
        let kept = fields.keep(parsed?.root());
        Ok(match self.overflow {
            Overflow::Cut => Shaped { is_json: true, ..self.cut(&kept, true) },
            Overflow::Shrink => shrink::to_fit(Document::index(&kept).root(), self.max_bytes),
        })
    }

    pub fn cut(&self, text: &str, complete: bool) -> Shaped {
        if !complete || text.len() > self.max_bytes {
            let prefix = &text[..text.floor_char_boundary(self.max_bytes)];
            return Shaped { result: Some(Raw::of(prefix)), truncated: true, ..Shaped::default() };
        }
        match Raw::parse(text) {
            Ok(json) => Shaped { result: Some(json), is_json: true, ..Shaped::default() },
            Err(_) => Shaped { result: (!text.is_empty()).then(|| Raw::of(text)), ..Shaped::default() },
        }
    }
}

impl Shaped {
    pub fn into_report(self, report: Report) -> Report {
        Report { result: self.result, truncated: self.truncated, dropped: self.dropped, ..report }
    }
}

impl From<Unfilterable> for Report {
    fn from(reason: Unfilterable) -> Self {
        let what = format_args!("The tool ran, but its answer is {reason}, so it cannot be filtered and is not shown");
        Self::failed(Outcome::BadResponse, Reach::Answered, what)
    }
}

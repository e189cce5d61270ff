//! JSON that keeps its digits.
//!
//! `serde_json::Value` rounds numbers and drops repeated keys, so what it shows is not what would
//! be signed and sent. Here `serde_json` checks the syntax and a [`Document`] indexes the text.

mod compact;
mod convert;
mod decode;
mod document;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use compact::write_list;
pub use decode::{DecodeError, FieldError, decode, decode_own, present};
pub use document::{Ambiguity, Document, Kind, Node, SyntaxError};

/// The deepest nesting of arrays and objects that is read as JSON.
pub const MAX_DEPTH: usize = 64;

/// One well-formed JSON value, as it was written.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Raw(Box<RawValue>);

impl Raw {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let value: &RawValue = serde_json::from_str(text)?;
        document::check_depth(value.get())?;
        Ok(Self(value.to_owned()))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types have string keys only"))
    }

    pub fn empty_object() -> Self {
        Self::of(&serde_json::Map::new())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn document(&self) -> Document<'_> {
        Document::index(self.text())
    }
}

impl From<Node<'_>> for Raw {
    fn from(node: Node<'_>) -> Self {
        Self(RawValue::from_string(node.text().to_owned()).expect("a node is well-formed"))
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode::raw_text(deserializer).map(Self)
    }
}

pub fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("our types have string keys only")
}

/// Serialises into a buffer sized by the caller, which spares the hot path its regrowth.
pub fn to_bytes(value: &impl Serialize, capacity: usize) -> bytes::Bytes {
    let mut buffer = Vec::with_capacity(capacity);
    serde_json::to_writer(&mut buffer, value).expect("our types have string keys only");
    buffer.into()
}

/// Somebody else's text, shortened and escaped so that it stays text inside a sentence.
pub fn quoted(text: &str) -> String {
    quoted_within(text, 100)
}

pub fn quoted_within(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => to_string(&format!("{}…", &text[..end])),
        None => to_string(text),
    }
}

/// `sentence` with each [`quoted`] part blanked, for places that must hold no argument or answer.
pub fn without_quoted(sentence: &str) -> String {
    let (mut kept, mut chars) = (String::new(), sentence.chars());
    while let Some(next) = chars.next() {
        kept.push(next);
        if next == '"' {
            while let Some(inside) = chars.next().filter(|inside| *inside != '"') {
                if inside == '\\' {
                    chars.next();
                }
            }
            kept.push_str("…\"");
        }
    }
    kept
}

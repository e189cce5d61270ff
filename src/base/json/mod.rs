//! JSON that keeps its digits.
//!
//! `serde_json::Value` rounds numbers and drops repeated keys, so what it shows is not what would
//! be signed and sent. Here a [`Document`] indexes the text as it was written.

mod compact;
mod convert;
mod decimal;
mod decode;
mod document;
mod file;
mod scan;

use serde::{Deserialize, Serialize};

pub use compact::{compact_len, write_compact, write_list};
pub use convert::{
    check_unambiguous, is_same, to_number, to_value, write_by_exact_value, write_by_value, write_canonical,
};
pub use decimal::Decimal;
pub use decode::{DecodeError, FieldError, decode, decode_node, decode_own, present};
pub use document::{Ambiguity, Document, Kind, Node, SyntaxError};
pub use file::{MAX_FILE_BYTES, MAX_FILE_DEPTH, MAX_FILE_VALUES, index_bytes, is_file, most_values};

/// The deepest nesting of arrays and objects that is read as JSON.
pub const MAX_DEPTH: usize = 64;

/// One well-formed JSON value, as it was written.
///
/// Read and write a type that holds one with this module's functions, never with serde_json's. Like serde_json's
/// `RawValue`, it cannot be read inside `#[serde(flatten)]` or a tagged enum, for which serde buffers the input.
#[derive(Clone, Debug)]
pub struct Raw(Box<str>);

impl Raw {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        scan::check(text, MAX_DEPTH).map(|value| Self(value.into())).ok_or_else(|| SyntaxError::of(text.as_bytes()))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(to_string(value).into())
    }

    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn document(&self) -> Document<'_> {
        Document::index(self.text())
    }
}

impl From<Node<'_>> for Raw {
    fn from(node: Node<'_>) -> Self {
        Self(node.text().into())
    }
}

impl Serialize for Raw {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode::raw_text(deserializer).map(Self)
    }
}

pub fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    String::from_utf8(to_vec(value, 128)).expect("JSON is UTF-8")
}

/// Serialises into a buffer sized by the caller, which spares the hot path its regrowth.
pub fn to_bytes(value: &impl Serialize, capacity: usize) -> bytes::Bytes {
    to_vec(value, capacity).into()
}

/// The length that [`to_bytes`] would give, found without holding the text.
pub fn encoded_len(value: &impl Serialize) -> usize {
    let mut serializer = serde_json::Serializer::with_formatter(Counter(0), BytesAreJson);
    value.serialize(&mut serializer).expect("our types have string keys only");
    serializer.into_inner().0
}

struct Counter(usize);

impl std::io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn to_vec(value: &(impl Serialize + ?Sized), capacity: usize) -> Vec<u8> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::with_capacity(capacity), BytesAreJson);
    value.serialize(&mut serializer).expect("our types have string keys only");
    serializer.into_inner()
}

/// Writes a [`Raw`] as it is. serde_json's `RawValue` could too, but making one parses the text a second time,
/// which costs 4% of a small call and over half of one with a 16 KiB answer.
struct BytesAreJson;

impl serde_json::ser::Formatter for BytesAreJson {
    fn write_byte_array<W: std::io::Write + ?Sized>(&mut self, writer: &mut W, json: &[u8]) -> std::io::Result<()> {
        writer.write_all(json)
    }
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

/// `sentence` with each [`quoted`] part blanked unless it is to be kept, for places that must hold no argument or answer.
pub fn without_quoted(sentence: &str, keep: impl Fn(&str) -> bool) -> String {
    let (mut kept, mut rest) = (String::new(), sentence);
    while let Some(start) = rest.find('"') {
        kept.push_str(&rest[..start]);
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { return kept + "\"…\"" };
        let end = start + strings.byte_offset();
        kept.push_str(if keep(&text) { &rest[start..end] } else { "\"…\"" });
        rest = &rest[end..];
    }
    kept + rest
}

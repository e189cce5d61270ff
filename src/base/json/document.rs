//! A flat index over well-formed JSON text.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::scan::{self, Span};
use super::{MAX_DEPTH, MAX_FILE_DEPTH};

pub struct Document<'a> {
    text: &'a str,
    spans: Vec<Span>,
}

/// A value in a [`Document`]. Its first span is its own and the rest are its descendants.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    text: &'a str,
    spans: &'a [Span],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error("{0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

/// Well-formed JSON that two parsers would read differently.
#[derive(Debug, thiserror::Error)]
pub enum Ambiguity {
    #[error("the key {} appears twice", super::quoted(.0))]
    RepeatedKey(String),
    #[error("a string holds half of a surrogate pair")]
    LoneSurrogate,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        Self::parse_within(bytes, MAX_DEPTH)
    }

    pub fn parse_file(bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        Self::parse_within(bytes, MAX_FILE_DEPTH)
    }

    fn parse_within(bytes: &'a [u8], max_depth: usize) -> Result<Self, SyntaxError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = str::from_utf8(bytes).ok();
        let document = text.and_then(|text| Some(Self { text, spans: scan::index(text, max_depth)? }));
        document.ok_or_else(|| SyntaxError::of(bytes))
    }

    /// `text` is well-formed, and at most wraps values that were within the limit on depth.
    pub fn index(text: &'a str) -> Self {
        Self::of_own(text).expect("it was checked or written here")
    }

    /// The same, but `None` for a text that is not JSON.
    pub fn of_own(text: &'a str) -> Option<Self> {
        Some(Self { text, spans: scan::index(text, MAX_FILE_DEPTH)? })
    }

    pub fn root(&self) -> Node<'_> {
        Node { text: self.text, spans: &self.spans }
    }
}

impl<'a> Node<'a> {
    /// The value exactly as it was written.
    pub fn text(self) -> &'a str {
        &self.text[self.spans[0].start as usize..self.spans[0].end as usize]
    }

    /// Its text, with `json` in place of each of these descendants. None of them lies within another.
    pub fn text_replacing(self, descendants: &[Self], json: &str) -> String {
        let mut replaced: Vec<_> = descendants.iter().map(|inner| inner.spans[0]).collect();
        replaced.sort_unstable_by_key(|span| span.start);
        let starts = [self.spans[0].start].into_iter().chain(replaced.iter().map(|span| span.end));
        let ends = replaced.iter().map(|span| span.start).chain([self.spans[0].end]);
        let kept: Vec<_> = starts.zip(ends).map(|(start, end)| &self.text[start as usize..end as usize]).collect();
        kept.join(json)
    }

    /// Where it starts in its document, which tells it from every other value there.
    pub fn position(self) -> usize {
        self.spans[0].start as usize
    }

    /// How many values and keys it is made of, itself included.
    pub fn node_count(self) -> usize {
        self.spans.len()
    }

    pub fn kind(self) -> Kind {
        match self.text.as_bytes()[self.spans[0].start as usize] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Boolean,
            b'"' => Kind::String,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }
    }

    /// `None` for another kind, and for a string that is not valid Unicode.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let Span { start, end, has_escapes, .. } = self.spans[0];
        if has_escapes {
            return self.unescaped().map(Cow::Owned);
        }
        (self.kind() == Kind::String).then(|| Cow::Borrowed(&self.text[start as usize + 1..end as usize - 1]))
    }

    #[cold]
    fn unescaped(self) -> Option<String> {
        serde_json::from_str(self.text()).ok()
    }

    /// Whether this is a number without a fraction, judged on its digits: `1.0` and `1e3` are.
    pub fn is_integer(self) -> bool {
        if self.kind() != Kind::Number {
            return false;
        }
        if self.text().bytes().all(|byte| byte.is_ascii_digit()) {
            return true;
        }
        let (mantissa, exponent) = self.text().split_once(['e', 'E']).unwrap_or((self.text(), "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = whole.trim_start_matches('-').bytes().chain(fraction.bytes());
        let Some(trailing_zeros) = digits.rev().position(|digit| digit != b'0') else {
            return true;
        };
        match exponent.parse::<i64>() {
            Ok(exponent) => exponent >= fraction.len() as i64 - trailing_zeros as i64,
            Err(_) => !exponent.starts_with('-'),
        }
    }

    /// The elements of an array. For an object, its keys and values in turn.
    pub fn items(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let mut rest = &self.spans[1..];
        std::iter::from_fn(move || {
            let (spans, after) = rest.split_at(rest.first()?.size as usize);
            rest = after;
            Some(Node { text: self.text, spans })
        })
    }

    /// The keys and values of an object; nothing for another kind.
    pub fn members(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> + Clone {
        let mut items = (self.kind() == Kind::Object).then(|| self.items());
        std::iter::from_fn(move || {
            let items = items.as_mut()?;
            items.next().zip(items.next())
        })
    }

    /// Like [`Self::members`], with decoded keys. One that is not Unicode stays as written.
    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, Node<'a>)> + Clone {
        self.members().map(|(key, value)| (key.as_str().unwrap_or(key.text().into()), value))
    }

    pub fn get(self, name: &str) -> Option<Node<'a>> {
        self.entries().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The same, but a null counts as absent.
    pub fn get_non_null(self, key: &str) -> Option<Self> {
        self.get(key).filter(|value| value.kind() != Kind::Null)
    }
}

impl Kind {
    pub fn with_article(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        }
    }
}

impl SyntaxError {
    /// Why the scanner refused these bytes.
    pub(super) fn of(bytes: &[u8]) -> Self {
        serde_json::from_slice::<&RawValue>(bytes).map_or_else(Self::Malformed, |_| Self::TooDeep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_judged_on_their_digits() {
        let is_integer = |text: &str| Document::parse(text.as_bytes()).unwrap().root().is_integer();
        for text in ["0", "-0.0", "7", "1.0", "1e3", "1.5e1", "100e-2", "0e-9", "1e99999999999999999999"] {
            assert!(is_integer(text), "{text}");
        }
        for text in ["0.5", "9007199254740993.5", "1.25e1", "10e-2", "1e-99999999999999999999", "\"1\""] {
            assert!(!is_integer(text), "{text}");
        }
    }

    #[test]
    fn keys_are_compared_after_decoding() {
        let document = Document::parse(br#"{"x": [{"a": 1, "\u0061": 2}]}"#).unwrap();
        assert!(
            matches!(crate::base::json::check_unambiguous(document.root()), Err(Ambiguity::RepeatedKey(key)) if key == "a")
        );
    }

    #[test]
    fn depth_counts_brackets_outside_strings_only() {
        let nested = |depth| format!("{}\"\\\"[[[\"{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Document::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(matches!(Document::parse(nested(MAX_DEPTH + 1).as_bytes()), Err(SyntaxError::TooDeep)));
    }
}

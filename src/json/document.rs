//! A flat index over well-formed JSON text.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::value::RawValue;

use super::MAX_DEPTH;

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

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    /// How many spans this value and its descendants take.
    size: u32,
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
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let value: &RawValue = serde_json::from_slice(bytes)?;
        check_depth(value.get())?;
        Ok(Self::index(value.get()))
    }

    /// `text` is well-formed and, by the limits on bodies, shorter than 4 GiB.
    pub fn index(text: &'a str) -> Self {
        let bytes = text.as_bytes();
        let mut spans: Vec<Span> = Vec::with_capacity(32);
        let mut open = Vec::new();
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' => continue,
                b']' | b'}' => {
                    let index: usize = open.pop().expect("well-formed JSON closes what it opened");
                    spans[index].end = at as u32;
                    spans[index].size = (spans.len() - index) as u32;
                    continue;
                }
                b'[' | b'{' => open.push(spans.len()),
                b'"' => at = string_end(bytes, at),
                _ => at += bytes[at..].iter().take_while(|b| is_scalar_byte(**b)).count(),
            }
            spans.push(Span { start: start as u32, end: at as u32, size: 1 });
        }
        Self { text, spans }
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
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inside = self.text().strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') {
            serde_json::from_str(self.text()).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inside))
        }
    }

    /// Whether this is a number without a fraction, judged on its digits: `1.0` and `1e3` are.
    pub fn is_integer(self) -> bool {
        if self.kind() != Kind::Number {
            return false;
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

    pub fn check_unambiguous(self) -> Result<(), Ambiguity> {
        match self.kind() {
            Kind::String if self.as_str().is_none() => Err(Ambiguity::LoneSurrogate),
            Kind::Array | Kind::Object => {
                self.check_distinct_keys()?;
                self.items().try_for_each(Node::check_unambiguous)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_distinct_keys(self) -> Result<(), Ambiguity> {
        let mut seen = HashSet::with_capacity(self.members().count());
        for (key, _) in self.entries() {
            if let Some(repeated) = seen.replace(key) {
                return Err(Ambiguity::RepeatedKey(repeated.into_owned()));
            }
        }
        Ok(())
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

pub(super) fn check_depth(text: &str) -> Result<(), SyntaxError> {
    let bytes = text.as_bytes();
    // Counting vectorises, and most texts have too few brackets to need the walk.
    if bytes.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() <= MAX_DEPTH {
        return Ok(());
    }
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at),
            b'[' | b'{' if depth == MAX_DEPTH => return Err(SyntaxError::TooDeep),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

/// The position after the quote that closes the string whose contents start at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        match bytes[at] {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

fn is_scalar_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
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
        assert!(matches!(document.root().check_unambiguous(), Err(Ambiguity::RepeatedKey(key)) if key == "a"));
    }

    #[test]
    fn depth_counts_brackets_outside_strings_only() {
        let nested = |depth| format!("{}\"\\\"[[[\"{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Document::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(matches!(Document::parse(nested(MAX_DEPTH + 1).as_bytes()), Err(SyntaxError::TooDeep)));
    }
}

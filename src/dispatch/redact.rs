//! Keeps the credentials that a request carried out of its answer.
//!
//! Servers escape what they echo in many ways: `\/`, `\u002B`, `%2f`, or one inside another. So the answer is unescaped,
//! a layer at a time, and searched after each. That takes linear time, however the secrets and the answer are chosen.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use crate::base::json::{Document, Kind, Node};

pub const REDACTED: &str = "[redacted]";
/// Anything shorter could be ordinary text.
const MIN_SECRET_CHARS: usize = 8;
const MIN_HEADER_CHARS: usize = 16;
const SECRET_HEADER_WORDS: [&str; 4] = ["auth", "key", "token", "secret"];
/// An escaped byte takes at most this many: `%5Cu002B` takes eight.
const MAX_GROWTH: usize = 8;
/// From the outermost in: JSON within a JSON string, a URL within a URL's query, and JSON within that.
const LAYERS: [Escaping; 5] = [Escaping::Json, Escaping::Json, Escaping::Percent, Escaping::Percent, Escaping::Json];

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Arc<str>>);

#[derive(Clone, Copy)]
enum Escaping {
    Json,
    Percent,
}

/// An escape's place in a text, and the bytes that it stands for.
struct Escape {
    place: Range<usize>,
    bytes: [u8; 4],
    length: usize,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.chars().nth(MIN_SECRET_CHARS - 1).is_some() {
            self.0.push(secret.into());
            // A form writes a space as a plus sign.
            self.0.extend(secret.contains(' ').then(|| secret.replace(' ', "+").into()));
        }
    }

    /// Adds a saved header if its name and length suggest a credential.
    pub fn add_header(&mut self, name: &str, value: &str) {
        let (name, value) = (name.to_ascii_lowercase(), value.trim());
        if value.chars().count() >= MIN_HEADER_CHARS && SECRET_HEADER_WORDS.iter().any(|word| name.contains(word)) {
            self.add(value);
            // The token of `Bearer …` is a secret without its scheme too.
            value.split_once(' ').into_iter().for_each(|(_, token)| self.add(token.trim()));
        }
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend_from_slice(&more.0);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// For a header's name, which has lost its letter case.
    pub fn are_in_name(&self, name: &str) -> bool {
        self.0.iter().any(|secret| secret.len() <= name.len() && name.contains(&secret.to_ascii_lowercase()))
    }

    /// How far to read past a cut, so that a secret which the cut would split is seen whole.
    pub fn lookahead(&self) -> usize {
        self.0.iter().map(|secret| secret.len() * MAX_GROWTH).max().unwrap_or(0)
    }

    /// Says whether it replaced anything. A text that is not `complete` also loses its last [`Self::lookahead`] bytes,
    /// where a secret may begin whose end was not read.
    pub fn redact(&self, text: &mut String, complete: bool) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let end = if complete { text.len() } else { text.len().saturating_sub(self.lookahead()) };
        let (end, mut found) = (text.floor_char_boundary(end), self.find(text.as_bytes(), &LAYERS));
        found.retain(|place| place.start < end);
        if found.is_empty() {
            text.truncate(end);
            return false;
        }
        let mut numbers = Vec::new();
        Document::of_own(text).iter().for_each(|json| add_numbers(json.root(), &found, &mut numbers));
        found.extend_from_slice(&numbers);
        let (mut redacted, mut copied_to) = (String::with_capacity(end), 0);
        for place in merged(found) {
            // A number becomes a string, so that JSON stays JSON.
            let quote =
                if numbers.binary_search_by_key(&place.start, |number| number.start).is_ok() { "\"" } else { "" };
            redacted.extend([&text[copied_to..place.start], quote, REDACTED, quote]);
            copied_to = place.end;
        }
        *text = redacted + &text[copied_to.min(end)..end];
        true
    }

    /// The places of secrets, in order and apart.
    fn find(&self, text: &[u8], layers: &[Escaping]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in self.0.iter().filter(|secret| secret.len() <= text.len()) {
            let before = found.len();
            found.extend(memmem::find_iter(text, secret.as_bytes()).map(|start| start..start + secret.len()));
            if found.len() > before {
                found = merged(found);
            }
        }
        let Some(next) = layers.iter().position(|layer| layer.escapes(text).next().is_some()) else { return found };
        let inner = self.find(&layers[next].undo(text), &layers[next + 1..]);
        found.extend(layers[next].places_before_undoing(text, inner));
        merged(found)
    }
}

fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    // This sort takes linear time over runs that are in order already.
    places.sort_by_key(|place| place.start);
    places.dedup_by(|later, kept| {
        let overlaps = later.start < kept.end;
        kept.end = if overlaps { kept.end.max(later.end) } else { kept.end };
        overlaps
    });
    places
}

/// Adds, in order, the place of each number within which a secret lies.
fn add_numbers(value: Node, secrets: &[Range<usize>], numbers: &mut Vec<Range<usize>>) {
    let place = value.position()..value.position() + value.text().len();
    let first_inside = secrets.get(secrets.partition_point(|secret| secret.start < place.start));
    match value.kind() {
        _ if first_inside.is_none_or(|secret| secret.end > place.end) => {}
        Kind::Number => numbers.push(place),
        _ => value.items().for_each(|item| add_numbers(item, secrets, numbers)),
    }
}

impl Escaping {
    fn undo(self, text: &[u8]) -> Vec<u8> {
        let (mut plain, mut copied_to) = (Vec::with_capacity(text.len()), 0);
        for Escape { place, bytes, length } in self.escapes(text) {
            plain.extend_from_slice(&text[copied_to..place.start]);
            plain.extend_from_slice(&bytes[..length]);
            copied_to = place.end;
        }
        plain.extend_from_slice(&text[copied_to..]);
        plain
    }

    /// Turns places in what [`Self::undo`] made of `text`, which are in order and apart, into places in `text`.
    fn places_before_undoing(self, text: &[u8], places: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
        let (mut escapes, mut removed) = (self.escapes(text).peekable(), 0);
        let mut original = move |offset: usize| {
            while let Some(escape) = escapes.next_if(|escape| escape.place.start - removed < offset) {
                removed += escape.place.len() - escape.length;
            }
            offset + removed
        };
        places.into_iter().map(move |place| original(place.start)..original(place.end))
    }

    fn escapes(self, text: &[u8]) -> impl Iterator<Item = Escape> {
        let (mark, mut from) = (if let Self::Json = self { b'\\' } else { b'%' }, 0);
        std::iter::from_fn(move || {
            loop {
                let start = from + memchr::memchr(mark, &text[from..])?;
                let escape = self.escape_at(text, start);
                from = escape.as_ref().map_or(start + 1, |escape| escape.place.end);
                if escape.is_some() {
                    return escape;
                }
            }
        })
    }

    fn escape_at(self, text: &[u8], start: usize) -> Option<Escape> {
        let (rest, mut bytes) = (&text[start + 1..], [0; 4]);
        let (written, length) = match self {
            Self::Percent => hex::decode_to_slice(rest.get(..2)?, &mut bytes[..1]).ok().map(|()| (3, 1))?,
            Self::Json => json_escape(rest).map(|(written, symbol)| (written, symbol.encode_utf8(&mut bytes).len()))?,
        };
        Some(Escape { place: start..start + written, bytes, length })
    }
}

/// `rest` follows a backslash. Gives the escape's whole length, and its character.
fn json_escape(rest: &[u8]) -> Option<(usize, char)> {
    let unit = |text: &[u8]| Some(u16::from_be_bytes(hex::FromHex::from_hex(text.get(..4)?).ok()?));
    let symbol = match *rest.first()? {
        b'u' => {
            let second = rest.get(5..).and_then(|after| unit(after.strip_prefix(b"\\u")?));
            let symbol = char::decode_utf16([unit(&rest[1..])?].into_iter().chain(second)).next()?.ok()?;
            return Some((6 * symbol.len_utf16(), symbol));
        }
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        literal @ (b'"' | b'\\' | b'/') => literal.into(),
        _ => return None,
    };
    Some((2, symbol))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn redacted(secret: &str, text: &str, complete: bool) -> String {
        let (mut secrets, mut text) = (Secrets::default(), text.to_owned());
        secrets.add(secret);
        secrets.redact(&mut text, complete);
        text
    }

    /// Each bit of `chosen` says whether one more character is escaped than has to be.
    fn json_escaped(text: &str, chosen: u64) -> String {
        let escape = |(index, symbol): (usize, char)| match chosen >> (index % 64) & 1 == 1 && symbol != '\\' {
            true => symbol.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
            false => {
                let quoted = crate::base::json::to_string(&symbol);
                quoted[1..quoted.len() - 1].replace('/', "\\/")
            }
        };
        text.chars().enumerate().map(escape).collect()
    }

    fn percent_encoded(text: &str) -> String {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_secret_goes_however_it_is_escaped(secret in "s[a-c0-9/+=&%\"\\\\é😀]{7,20}", chosen: u64) {
            for echo in [
                secret.clone(),
                json_escaped(&secret, chosen),
                json_escaped(&json_escaped(&secret, chosen), 0),
                percent_encoded(&secret),
                percent_encoded(&secret).to_lowercase(),
                percent_encoded(&percent_encoded(&secret)),
                json_escaped(&percent_encoded(&secret), chosen),
                percent_encoded(&json_escaped(&secret, chosen)),
            ] {
                let text = format!("é %41 \\n <{echo}> \\u00e9 <{echo}>");
                prop_assert_eq!(redacted(&secret, &text, true), "é %41 \\n <[redacted]> \\u00e9 <[redacted]>");
            }
        }

        #[test]
        fn no_start_of_a_secret_is_left_where_reading_stopped(secret in "s[a-c/]{7,20}", chosen: u64, read in 0..2000_usize) {
            let text = format!("{}.", json_escaped(&secret, chosen)).repeat(250);
            let shown = redacted(&secret, &text[..read], false);
            prop_assert_eq!(shown.replace(REDACTED, "").replace('.', ""), "");
        }
    }

    #[test]
    fn a_number_that_holds_a_secret_becomes_a_string() {
        let shown = redacted("12345678", r#"{"pin": 912345678.5, "n": 7, "text": "a12345678"}"#, true);
        assert_eq!(shown, r#"{"pin": "[redacted]", "n": 7, "text": "a[redacted]"}"#);
    }
}

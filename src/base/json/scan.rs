//! Checks JSON's syntax and depth and notes where each value is, in one pass.
//!
//! Every call's request and answer come through here. serde_json would take three passes for the same, and
//! still words the errors. A fuzz target holds the two to one verdict.

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    /// How many spans this value and its descendants take.
    pub size: u32,
    /// A string with a backslash in it.
    pub has_escapes: bool,
}

/// Each method takes the position to read from and returns the one after what it read, or `None` on a fault.
struct Scanner<'a, const INDEXING: bool> {
    bytes: &'a [u8],
    spans: Vec<Span>,
}

/// The spans in the order of their starts. By the limits on bodies, `text` is shorter than 4 GiB.
pub fn index(text: &str, max_depth: usize) -> Option<Vec<Span>> {
    let mut scanner = Scanner::<true> { bytes: text.as_bytes(), spans: Vec::with_capacity(32) };
    scanner.document(max_depth).map(|_| scanner.spans)
}

/// The value without the space around it.
pub fn check(text: &str, max_depth: usize) -> Option<&str> {
    Scanner::<false> { bytes: text.as_bytes(), spans: Vec::new() }.document(max_depth).map(|value| &text[value])
}

impl<const INDEXING: bool> Scanner<'_, INDEXING> {
    fn document(&mut self, max_depth: usize) -> Option<std::ops::Range<usize>> {
        let (start, _) = self.next_symbol(0)?;
        let end = self.value(start, max_depth)?;
        self.next_symbol(end).is_none().then_some(start..end)
    }

    #[inline(always)]
    fn value(&mut self, start: usize, depth_left: usize) -> Option<usize> {
        let index = self.spans.len();
        if INDEXING {
            self.spans.push(Span::default());
        }
        let word = |word: &[u8]| self.bytes[start..].starts_with(word).then_some(start + word.len());
        let mut has_escapes = false;
        let end = match self.bytes[start] {
            b'"' => self.string(start + 1, &mut has_escapes),
            b'{' => self.list::<b'}'>(start + 1, depth_left.checked_sub(1)?),
            b'[' => self.list::<b']'>(start + 1, depth_left.checked_sub(1)?),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            _ => self.number(start),
        }?;
        if INDEXING {
            let size = (self.spans.len() - index) as u32;
            self.spans[index] = Span { start: start as u32, end: end as u32, size, has_escapes };
        }
        Some(end)
    }

    /// The inside of an array or an object, and its closing bracket.
    fn list<const CLOSE: u8>(&mut self, at: usize, depth_left: usize) -> Option<usize> {
        let (mut at, mut symbol) = self.next_symbol(at)?;
        if symbol == CLOSE {
            return Some(at + 1);
        }
        loop {
            if CLOSE == b'}' {
                let key_end = if symbol == b'"' { self.value(at, 0) } else { None }?;
                let (colon, b':') = self.next_symbol(key_end)? else { return None };
                (at, _) = self.next_symbol(colon + 1)?;
            }
            let end = self.value(at, depth_left)?;
            match self.next_symbol(end)? {
                (comma, b',') => (at, symbol) = self.next_symbol(comma + 1)?,
                (close, symbol) => return (symbol == CLOSE).then_some(close + 1),
            }
        }
    }

    #[inline(always)]
    fn string(&self, mut at: usize, has_escapes: &mut bool) -> Option<usize> {
        loop {
            while let Some(chunk) = self.bytes.get(at..at + 8) {
                let plain = plain_bytes(chunk.try_into().expect("eight bytes"));
                at += plain;
                if plain < 8 {
                    break;
                }
            }
            at = match *self.bytes.get(at)? {
                b'"' => return Some(at + 1),
                b'\\' => {
                    *has_escapes = true;
                    self.escape(at + 1)?
                }
                ..b' ' => return None,
                _ => at + 1,
            };
        }
    }

    /// Half a surrogate pair passes here, as in the grammar.
    fn escape(&self, at: usize) -> Option<usize> {
        match self.bytes.get(at)? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 1),
            b'u' => self.bytes.get(at + 1..at + 5)?.iter().all(u8::is_ascii_hexdigit).then_some(at + 5),
            _ => None,
        }
    }

    fn number(&self, mut at: usize) -> Option<usize> {
        let is = |at: usize, any_of: &[u8]| self.bytes.get(at).is_some_and(|byte| any_of.iter().any(|one| one == byte));
        let digits = |at: usize| {
            let count = self.bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(at + count)
        };
        at += usize::from(is(at, b"-"));
        at = if is(at, b"0") { at + 1 } else { digits(at)? };
        if is(at, b".") {
            at = digits(at + 1)?;
        }
        if is(at, b"eE") {
            at = digits(at + 1 + usize::from(is(at + 1, b"+-")))?;
        }
        Some(at)
    }

    /// The first byte from `at` on that is not a space, after its position.
    #[inline(always)]
    fn next_symbol(&self, mut at: usize) -> Option<(usize, u8)> {
        loop {
            match *self.bytes.get(at)? {
                symbol @ b'!'.. => return Some((at, symbol)),
                b' ' | b'\t' | b'\n' | b'\r' => at += 1,
                symbol => return Some((at, symbol)),
            }
        }
    }
}

/// How many of these bytes come before the first quote, backslash or control character.
fn plain_bytes(chunk: [u8; 8]) -> usize {
    let (word, each) = (u64::from_le_bytes(chunk), |byte| u64::from_le_bytes([byte; 8]));
    // Subtracting sets the top bit of a byte that is below `limit`. The borrow disturbs only later bytes.
    let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let special = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
    special.trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn a_damaged_document_gets_the_verdict_of_serde_json() {
        const DOCUMENT: &str =
            r#" {"a": [0, -1.5e+3, true, false, null, {}], "long key é\"": "\u00e9\\ and some more text"} "#;
        let symbols: Vec<_> =
            "{}[]\",:\\u0-+.eE \n\0\u{1f}\u{7f}é".chars().map(String::from).chain([String::new()]).collect();
        let edits = prop::collection::vec((0..80_usize, 0..3_usize, prop::sample::select(symbols)), 0..3);
        let (mut runner, mut valid) = (TestRunner::deterministic(), 0);
        for _ in 0..20_000 {
            let mut text: Vec<_> = DOCUMENT.chars().collect();
            for (at, removed, added) in edits.new_tree(&mut runner).unwrap().current() {
                text.splice(at..at + removed, added.chars());
            }
            let text = String::from_iter(text);
            let expected = serde_json::from_str::<&RawValue>(&text).ok().map(RawValue::get);
            assert_eq!((check(&text, 64), index(&text, 64).is_some()), (expected, expected.is_some()), "{text}");
            valid += usize::from(expected.is_some());
        }
        assert!((5000..15_000).contains(&valid), "{valid}");
    }
}

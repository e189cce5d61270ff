//! An answer reads the same however it is chunked, and what the model gets is a faithful part of it that fits.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use encoding_rs::{Encoding, ISO_2022_JP, SHIFT_JIS, UTF_8, UTF_16LE, WINDOWS_1252};
use serde_json::Value;

use crate::base::budget::Budget;
use crate::base::json::{self, Document, Kind, MAX_DEPTH, Node, Raw, SyntaxError};
use crate::base::offload::Lane;
use crate::dispatch::http::coding::Coding::{self, Brotli, Deflate, Gzip, Zstd};
use crate::dispatch::http::read::{BodyText, ReadError, ReadLimits, read_text};
use crate::dispatch::own_delay::OwnDelay;
use crate::dispatch::shape::{Fields, Shaped, Shaping};
use crate::model::tool::Overflow;

const BODY_BYTES: usize = 20_000;
const CODINGS: [&[Coding]; 7] = [&[], &[Gzip], &[Deflate], &[Brotli], &[Zstd], &[Gzip, Gzip], &[Zstd, Deflate, Brotli]];
const KEPT_FIELDS: [&str; 2] = ["a", "b.c"];

/// Five bytes choose the encoding, the charset, the shaping, the cap and the chunks' size. The rest is the body.
pub fn check(input: &[u8]) -> bool {
    let Some((&[encoding, charset, mode, cap, chunk], body)) = input.split_first_chunk() else { return false };
    let encoding = CODINGS[usize::from(encoding) % CODINGS.len()];
    let charset = [UTF_8, WINDOWS_1252, UTF_16LE, SHIFT_JIS, ISO_2022_JP][usize::from(charset) % 5];
    let shaping = Shaping {
        fields: (mode & 2 != 0).then(|| Arc::new(Fields::new(&KEPT_FIELDS.map(String::from)))),
        overflow: if mode & 1 == 0 { Overflow::Cut } else { Overflow::Shrink },
        ..Shaping::cut_at(usize::from(cap) + 1)
    };
    let text_bytes = shaping.bytes_needed(BODY_BYTES);
    let read = |chunk| read(body, encoding, charset, chunk, text_bytes);

    // A fault after the cut may or may not be reached.
    let (Ok(answer), Ok(at_once)) = (read(usize::from(chunk) + 1), read(usize::MAX)) else { return false };
    let shown =
        |answer: &BodyText| (answer.text[..answer.text.floor_char_boundary(text_bytes)].to_owned(), answer.complete);
    assert_eq!(shown(&answer), shown(&at_once));
    assert!(answer.bytes_read <= BODY_BYTES);
    if encoding.is_empty() {
        let (whole, _, is_lossy) = charset.decode(body);
        assert!(!answer.complete || answer.is_lossy == is_lossy);
        assert!(if answer.complete { whole == answer.text } else { whole.starts_with(&answer.text) });
    }

    check_syntax(&answer.text);
    let Ok(shaped) = shaping.apply(&answer.text, answer.complete) else { return false };
    let is_string = !shaped.is_json || (shaped.truncated && shaped.dropped.is_none());
    assert!(!shaped.truncated || !shaped.notices.is_empty(), "nothing is lost in silence");
    check_fits(&shaped, is_string, &shaping);
    let Some(result) = &shaped.result else { return true };
    let result = result.document();
    match (&shaping.fields, !is_string) {
        (Some(_), true) => check_filtered(result.root(), &KEPT_FIELDS),
        (Some(_), false) => {}
        (None, true) => check_json(result.root(), &answer.text, shaped.truncated),
        (None, false) => {
            let prefix = result.root().as_str().expect("what is not JSON is a string");
            let next = answer.text.strip_prefix(&*prefix).expect("a cut keeps the start").chars().next();
            assert!(next.is_none_or(|next| shaped.truncated && prefix.len() + next.len_utf8() > shaping.max_bytes));
        }
    }
    true
}

fn read(
    body: &[u8],
    codings: &[Coding],
    charset: &'static Encoding,
    chunk: usize,
    text_bytes: usize,
) -> Result<BodyText, ReadError> {
    let chunks = futures_util::stream::iter(body.chunks(chunk).map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
    let memory = &mut Budget::new(usize::MAX).empty_share();
    let (lane, own_delay) = (&Lane::default(), &mut OwnDelay::default());
    let mut limits = ReadLimits { text_bytes, body_bytes: BODY_BYTES, reserved: 0, memory, lane, own_delay };
    let mut reading = pin!(read_text(codings, charset, chunks, &mut limits));
    loop {
        if let Poll::Ready(read) = reading.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return read;
        }
    }
}

fn check_fits(shaped: &Shaped, is_string: bool, shaping: &Shaping) {
    let Some(result) = &shaped.result else { return };
    serde_json::from_str::<serde::de::IgnoredAny>(result.text()).expect("a result is JSON");
    let text = result.document().root().as_str().filter(|_| is_string).map(|text| text.len());
    assert!(text.unwrap_or(result.text().len()) <= shaping.max_bytes);
}

/// Our scanner and serde_json take the same texts for JSON.
fn check_syntax(text: &str) {
    let expected = serde_json::from_str::<&serde_json::value::RawValue>(text).ok().map(|value| value.get());
    match Raw::parse(text) {
        Err(SyntaxError::TooDeep) => assert!(text.matches(['[', '{']).count() > MAX_DEPTH),
        parsed => assert_eq!(parsed.as_ref().ok().map(Raw::text), expected),
    }
}

/// Our index of the text and serde_json's own reading agree.
fn check_json(result: Node, answer: &str, truncated: bool) {
    let original = Document::parse(answer.as_bytes()).expect("it was JSON");
    assert_eq!(result.kind(), original.root().kind());
    if let Ok(expected) = serde_json::from_str::<Value>(answer)
        && !truncated
        && !answer.contains("serde_json")
    {
        assert!(same(&json::to_value(result), &expected), "{}", result.text());
    }
}

/// But for the last digits of numbers, which serde_json reads loosely.
fn same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Number(_), Value::Number(_)) => ours
            .as_f64()
            .zip(theirs.as_f64())
            .is_some_and(|(ours, theirs)| (ours - theirs).abs() <= ours.abs() * 1e-9 + 1e-300),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys()) && ours.values().zip(theirs.values()).all(|(a, b)| same(a, b))
        }
        _ => ours == theirs,
    }
}

fn check_filtered(value: Node, paths: &[&str]) {
    match value.kind() {
        Kind::Null => {}
        Kind::Array => value.items().for_each(|item| check_filtered(item, paths)),
        Kind::Object => {
            for (key, value) in value.entries().filter(|(key, _)| key.contains('.') || !paths.contains(&&**key)) {
                let below: Vec<_> =
                    paths.iter().filter_map(|path| path.strip_prefix(&*key)?.strip_prefix('.')).collect();
                assert!(!below.is_empty(), "the key {key} got through");
                check_filtered(value, &below);
            }
        }
        _ => panic!("the unnamed value {} got through", value.text()),
    }
}

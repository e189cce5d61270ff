//! Writes the two objects that every call makes, without the pass that serde takes to escape their keys.

use bytes::Bytes;

use super::{Raw, to_string};

pub struct ObjectWriter(Vec<u8>);

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// `key` needs no escaping. Inlined, so that copying it takes no call.
    #[inline(always)]
    fn key(&mut self, key: &'static str) -> &mut Self {
        self.0.extend_from_slice(&[if self.0.is_empty() { b'{' } else { b',' }, b'"']);
        self.push(key).push("\":")
    }

    #[inline(always)]
    fn push(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    #[inline(always)]
    pub fn text(&mut self, key: &'static str, text: Option<&str>) -> &mut Self {
        self.key(key).text_value(text)
    }

    fn text_value(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            None => self.push("null"),
            Some(text) if is_plain(text) => self.push("\"").push(text).push("\""),
            Some(text) => self.push(&to_string(text)),
        }
    }

    #[inline(always)]
    pub fn raw(&mut self, key: &'static str, value: Option<&Raw>) -> &mut Self {
        self.key(key).push(value.map_or("null", Raw::text))
    }

    #[inline(always)]
    pub fn flag(&mut self, key: &'static str, value: bool) -> &mut Self {
        if value { self.key(key).push("true") } else { self.key(key).push("false") }
    }

    #[inline(always)]
    pub fn number(&mut self, key: &'static str, value: Option<u64>) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        self.key(key).push(value.map_or("null", |value| digits.format(value)))
    }

    /// After at least one member.
    pub fn finish(mut self) -> Bytes {
        self.0.push(b'}');
        self.0.into()
    }
}

fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & !matches!(byte, ..b' ' | b'"' | b'\\'))
}

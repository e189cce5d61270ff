//! Writes the two objects that every call makes, for a third of what serde takes to escape their keys and ids.

use bytes::Bytes;

use super::{Raw, to_string};

pub struct ObjectWriter(Vec<u8>);

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// `key` needs no escaping, and `json` is well-formed.
    #[inline(always)]
    fn member(&mut self, key: &'static str, json: &[&str]) -> &mut Self {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        for part in ["\"", key, "\":"].iter().chain(json) {
            self.0.extend_from_slice(part.as_bytes());
        }
        self
    }

    #[inline(always)]
    pub fn text(&mut self, key: &'static str, text: Option<&str>) -> &mut Self {
        match text {
            None => self.member(key, &["null"]),
            Some(text) if is_plain(text) => self.member(key, &["\"", text, "\""]),
            Some(text) => self.member(key, &[&to_string(text)]),
        }
    }

    #[inline(always)]
    pub fn raw(&mut self, key: &'static str, value: Option<&Raw>) -> &mut Self {
        self.member(key, &[value.map_or("null", Raw::text)])
    }

    #[inline(always)]
    pub fn flag(&mut self, key: &'static str, value: bool) -> &mut Self {
        self.member(key, &[if value { "true" } else { "false" }])
    }

    #[inline(always)]
    pub fn number(&mut self, key: &'static str, value: Option<u64>) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        self.member(key, &[value.map_or("null", |value| digits.format(value))])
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

//! What an answer's headers say about its body.

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use mime::Mime;

use super::coding::Coding;
use super::read::BodyText;

const BINARY_APPLICATIONS: [&str; 8] =
    ["octet-stream", "pdf", "zip", "gzip", "x-protobuf", "protobuf", "msgpack", "cbor"];
const MAX_TYPE_BYTES: usize = 1024;

pub struct Media {
    pub codings: Vec<Coding>,
    pub charset: &'static Encoding,
    declared: Declared,
    length: Option<usize>,
}

enum Declared {
    /// The usual type, which is not worth parsing.
    Json,
    Other(Box<Mime>),
    Nothing,
}

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        let (declared, charset) = match headers.get_all(CONTENT_TYPE).iter().next_back() {
            Some(value) if value == "application/json" => (Declared::Json, None),
            Some(value) if value.len() <= MAX_TYPE_BYTES => parse(&String::from_utf8_lossy(value.as_bytes())),
            _ => (Declared::Nothing, None),
        };
        let length = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        Self { codings: Coding::all_in(headers), charset: charset.unwrap_or(UTF_8), declared, length }
    }

    /// What a model is shown in place of a body that is not text.
    pub fn describe_binary(&self, body: &BodyText) -> Option<String> {
        // Text in the wrong charset has bytes that cannot be decoded too, but no control characters.
        let is_noise = || body.is_lossy && body.text.bytes().any(|byte| matches!(byte, 0..=8 | 14..=26));
        let has_nul = || body.text.contains('\0');
        let (is_binary, essence) = match &self.declared {
            Declared::Json => (is_noise(), "application/json"),
            Declared::Nothing => (is_noise() || has_nul(), "unknown type"),
            Declared::Other(mime) => {
                let is_binary = match mime.type_().as_str() {
                    "text" => false,
                    "image" | "audio" | "video" | "font" => mime.suffix() != Some(mime::XML),
                    _ => BINARY_APPLICATIONS.contains(&mime.subtype().as_str()) || has_nul(),
                };
                (is_binary || is_noise(), mime.essence_str())
            }
        };
        is_binary.then(|| {
            let size = match self.length {
                _ if body.complete => body.bytes_read.to_string(),
                Some(length) if length >= body.bytes_read && self.codings.is_empty() => length.to_string(),
                _ => format!("at least {}", body.bytes_read),
            };
            format!("[binary content: {}, {size} bytes]", &essence[..essence.floor_char_boundary(100)])
        })
    }
}

/// The parameters are read apart from the type, since the library refuses the whole for one that is untidy.
fn parse(value: &str) -> (Declared, Option<&'static Encoding>) {
    let mut parts = value.split([';', ',']);
    let mime = parts.next().and_then(|essence| essence.trim().parse().ok());
    let charset = parts.filter_map(|parameter| parameter.split_once('=')).find_map(|(name, label)| {
        let label = label.trim().trim_matches(['"', '\'']).as_bytes();
        Encoding::for_label_no_replacement(label).filter(|_| name.trim().eq_ignore_ascii_case("charset"))
    });
    (mime.map_or(Declared::Nothing, |mime| Declared::Other(Box::new(mime))), charset)
}

//! What an answer's headers say about its body.

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use mime::Mime;

use super::coding::Coding;
use super::read::BodyText;
use crate::dispatch::answer::Garbling;

const BINARY_APPLICATIONS: [&str; 8] =
    ["octet-stream", "pdf", "zip", "gzip", "x-protobuf", "protobuf", "msgpack", "cbor"];
const MAX_TYPE_BYTES: usize = 1024;

pub struct Media {
    pub codings: Vec<Coding>,
    pub charset: &'static Encoding,
    names_unknown_charset: bool,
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
        Self {
            codings: Coding::all_in(headers),
            charset: charset.flatten().unwrap_or(UTF_8),
            names_unknown_charset: charset == Some(None),
            declared,
            length,
        }
    }

    /// Whether its type is this one, such as `text/html`.
    pub fn is(&self, essence: &str) -> bool {
        matches!(&self.declared, Declared::Other(mime) if mime.essence_str() == essence)
    }

    pub fn is_undeclared(&self) -> bool {
        matches!(self.declared, Declared::Nothing)
    }

    pub fn garbling(&self, body: &BodyText) -> Option<Garbling> {
        // ISO-2022-JP is valid as ASCII, so only its escapes give it away.
        let has_shifts = || !matches!(self.declared, Declared::Json) && body.text.contains("\x1b$");
        match body.is_lossy {
            true => Some(Garbling::InvalidIn(self.charset.name())),
            false => (self.names_unknown_charset || has_shifts()).then_some(Garbling::UnknownCharset),
        }
    }

    /// What a model is shown in place of a body that is not text.
    pub fn describe_binary(&self, body: &BodyText) -> Option<String> {
        // Text in the wrong charset has bytes that cannot be decoded too, but hardly any control characters.
        let controls = || body.text.bytes().filter(|byte| matches!(byte, 0..=8 | 14..=26)).count();
        let is_suspect = body.is_lossy || body.text.bytes().take(4).any(|byte| byte == 0);
        let is_noise = || is_suspect && controls() > 1 + body.bytes_read / 32;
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
/// The charset is `Some(None)` if only unknown ones are named.
fn parse(value: &str) -> (Declared, Option<Option<&'static Encoding>>) {
    let mut parts = value.split([';', ',']);
    let mime = parts.next().and_then(|essence| essence.trim().parse().ok());
    let parameters = parts.filter_map(|parameter| parameter.split_once('='));
    let labels = parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    let charsets =
        labels.map(|(_, label)| Encoding::for_label_no_replacement(label.trim().trim_matches(['"', '\'']).as_bytes()));
    (mime.map_or(Declared::Nothing, |mime| Declared::Other(Box::new(mime))), charsets.reduce(Option::or))
}

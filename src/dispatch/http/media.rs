//! What an answer's headers say about its body.

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use mime::Mime;

use super::read::BodyText;

const BINARY_APPLICATIONS: [&str; 8] =
    ["octet-stream", "pdf", "zip", "gzip", "x-protobuf", "protobuf", "msgpack", "cbor"];

pub struct Media(Option<Mime>);

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        // The usual type needs no parsing: it is UTF-8 text, as no type is.
        let declared = headers.get(CONTENT_TYPE).filter(|value| *value != "application/json");
        Self(declared.and_then(|value| value.to_str().ok()?.parse().ok()))
    }

    pub fn charset(&self) -> &'static Encoding {
        let label = self.0.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
        label.and_then(|label| Encoding::for_label_no_replacement(label.as_str().as_bytes())).unwrap_or(UTF_8)
    }

    /// What a model is shown in place of a body that is not text.
    pub fn describe_binary(&self, headers: &HeaderMap, body: &BodyText) -> Option<String> {
        let mime = self.0.as_ref()?;
        let binary = match mime.type_().as_str() {
            "text" => false,
            "image" | "audio" | "video" | "font" => mime.suffix() != Some(mime::XML),
            _ => BINARY_APPLICATIONS.contains(&mime.subtype().as_str()) || body.text.contains('\0'),
        };
        let declared_length = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse::<usize>().ok();
        binary.then(|| {
            let size = match declared_length() {
                _ if body.complete => body.bytes_read.to_string(),
                Some(length) if length >= body.bytes_read => length.to_string(),
                _ => format!("at least {}", body.bytes_read),
            };
            let essence = mime.essence_str();
            format!("[binary content: {}, {size} bytes]", &essence[..essence.floor_char_boundary(100)])
        })
    }
}

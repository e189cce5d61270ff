//! The codings that an answer's headers name, in the order in which they have to be undone.

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};

/// Each takes memory and time of its own.
pub const MAX_CODINGS: usize = 4;
/// The others in IANA's registry, and those in use without being there.
const NOT_DECODED: [&str; 13] = [
    "aes128gcm",
    "bzip2",
    "compress",
    "dcb",
    "dcz",
    "exi",
    "lz4",
    "lzma",
    "pack200-gzip",
    "sdch",
    "snappy",
    "x-compress",
    "xz",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    NotDecoded(&'static str),
}

impl Coding {
    /// Stops one past [`MAX_CODINGS`].
    pub fn all_in(headers: &HeaderMap) -> Vec<Self> {
        // hyper undoes only `chunked`, so a transfer coding before that is still on the body, outside the others.
        let lines = headers.get_all(CONTENT_ENCODING).into_iter().chain(headers.get_all(TRANSFER_ENCODING));
        let names = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
        names.rev().filter_map(|name| Self::named(name.trim_ascii())).take(MAX_CODINGS + 1).collect()
    }

    /// `None` for what is no coding at all. Servers write `UTF-8`, `none` or `binary` here, and send the body as it is.
    fn named(name: &[u8]) -> Option<Self> {
        let decoded = [
            ("gzip", Self::Gzip),
            ("x-gzip", Self::Gzip),
            ("deflate", Self::Deflate),
            ("br", Self::Brotli),
            ("zstd", Self::Zstd),
        ];
        let mut known = decoded.into_iter().chain(NOT_DECODED.map(|name| (name, Self::NotDecoded(name))));
        known.find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())).map(|(_, coding)| coding)
    }
}

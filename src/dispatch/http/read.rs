//! Reads an answer's body as text: decompressed, decoded, and no further than is needed.

use std::io;
use std::pin::{Pin, pin};

use async_compression::tokio::bufread::{DeflateDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use encoding_rs::Encoding;
use futures_util::{Stream, StreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::base::budget::Share;
use crate::base::json::quoted;

/// Bytes are decoded this many at a time, so that reading overshoots its limit by little.
const STEP: usize = 16 << 10;

pub struct ReadLimits<'a> {
    /// Reading stops once the text is longer than this.
    pub text_bytes: usize,
    /// The most that is taken from the wire, and from the decompressor.
    pub body_bytes: usize,
    /// `memory` already covers this much text, and grows for more.
    pub reserved: usize,
    pub memory: &'a mut Share,
}

pub struct BodyText {
    pub text: String,
    /// After decompression.
    pub bytes_read: usize,
    pub complete: bool,
}

/// Each message continues "The tool's answer".
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("has the Content-Encoding {}, which was not asked for and cannot be decoded", quoted(.0))]
    UnknownEncoding(String),
    #[error("ended before it was complete")]
    CutShort,
    #[error("is not valid in its Content-Encoding")]
    Corrupt,
    #[error("is longer than the gateway reads")]
    TooLong,
    #[error("could not be held, because the gateway is short of memory")]
    NoMemory,
}

pub async fn read_text(
    headers: &HeaderMap,
    charset: &'static Encoding,
    body: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    match content_encoding(headers) {
        None => collect(body, charset, limits).await,
        // Boxed, so that a plain answer does not carry a decompressor's state.
        Some(encoding) => Box::pin(decompress(encoding, body, charset, limits)).await,
    }
}

fn content_encoding(headers: &HeaderMap) -> Option<String> {
    headers.get(CONTENT_ENCODING)?;
    let values = headers.get_all(CONTENT_ENCODING).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let values = values.collect::<Vec<_>>().join(",").to_ascii_lowercase();
    let applied: Vec<_> = values.split(',').map(str::trim).filter(|name| !matches!(*name, "" | "identity")).collect();
    (!applied.is_empty()).then(|| applied.join(", "))
}

async fn decompress(
    encoding: String,
    body: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    charset: &'static Encoding,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let mut allowance = limits.body_bytes;
    let mut wire = StreamReader::new(body.map(move |chunk| {
        let chunk = chunk?;
        allowance = allowance.checked_sub(chunk.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        io::Result::Ok(chunk)
    }));
    let first_byte = wire.fill_buf().await?.first().copied();
    let decoder: Pin<Box<dyn AsyncRead + Send>> = match (encoding.as_str(), first_byte) {
        (_, None) => Box::pin(tokio::io::empty()),
        ("gzip" | "x-gzip", _) => {
            let mut decoder = GzipDecoder::new(wire);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        // Servers send `deflate` both with zlib's header, whose low nibble is 8, and without.
        ("deflate", Some(byte)) if byte & 0x0f == 8 => Box::pin(ZlibDecoder::new(wire)),
        ("deflate", _) => Box::pin(DeflateDecoder::new(wire)),
        _ => return Err(ReadError::UnknownEncoding(encoding)),
    };
    // Decompressing what is already buffered never waits, so give other calls their turn.
    let yielding = |chunk| async {
        tokio::task::yield_now().await;
        chunk
    };
    collect(pin!(ReaderStream::with_capacity(decoder, STEP).then(yielding)), charset, limits).await
}

async fn collect(
    mut body: impl Stream<Item = io::Result<Bytes>> + Unpin,
    charset: &'static Encoding,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let mut decoder = charset.new_decoder();
    let mut decode = |bytes: &[u8], text: &mut String, last| {
        text.reserve(decoder.max_utf8_buffer_length(bytes.len()).expect("a step cannot overflow"));
        let _ = decoder.decode_to_string(bytes, text, last);
    };
    let mut read = BodyText { text: String::new(), bytes_read: 0, complete: false };
    while let Some(chunk) = body.next().await {
        for step in chunk?.chunks(STEP) {
            let allowed = &step[..step.len().min(limits.body_bytes - read.bytes_read)];
            decode(allowed, &mut read.text, false);
            read.bytes_read += allowed.len();
            if read.text.len() > limits.text_bytes || allowed.len() < step.len() {
                return Ok(read);
            }
            if read.text.len() > limits.reserved {
                if !limits.memory.grow_if_plenty(read.text.len() - limits.reserved) {
                    return Err(ReadError::NoMemory);
                }
                limits.reserved = read.text.len();
            }
        }
    }
    decode(&[], &mut read.text, true);
    read.complete = read.text.len() <= limits.text_bytes;
    Ok(read)
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionAborted | io::ErrorKind::UnexpectedEof => Self::CutShort,
            io::ErrorKind::FileTooLarge => Self::TooLong,
            _ => Self::Corrupt,
        }
    }
}

//! Reads an answer's body as text: decompressed, decoded, and no further than is needed.

use std::io;

use bytes::Bytes;
use encoding_rs::{Decoder, Encoding};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::inflate::{Inflater, STEP_INPUT, Step};
use crate::base::budget::Share;
use crate::base::json::quoted;
use crate::base::offload::{Cost, Lane};
use crate::dispatch::own_delay::OwnDelay;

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
    pub lane: &'a Lane,
    pub own_delay: &'a mut OwnDelay,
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

/// The text so far.
struct Collector {
    decoder: Decoder,
    read: BodyText,
}

pub async fn read_text(
    headers: &HeaderMap,
    charset: &'static Encoding,
    mut body: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let read = BodyText { text: String::new(), bytes_read: 0, complete: false };
    let mut text = Collector { decoder: charset.new_decoder(), read };
    if let Some(encoding) = content_encoding(headers) {
        // Boxed, so that a plain answer does not carry this state.
        return Box::pin(decompress(encoding, body, text, limits)).await;
    }
    while let Some(chunk) = body.next().await {
        if !text.add(&chunk?, limits)? {
            return Ok(text.read);
        }
    }
    Ok(text.finish(limits))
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
    mut text: Collector,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let mut body = body.try_filter(|chunk| std::future::ready(!chunk.is_empty()));
    let Some(mut chunk) = body.try_next().await? else { return Ok(text.finish(limits)) };
    let mut inflater = Inflater::new(&encoding, chunk[0]).ok_or(ReadError::UnknownEncoding(encoding))?;
    let mut allowance = limits.body_bytes;
    loop {
        let input = chunk.split_to(chunk.len().min(STEP_INPUT));
        allowance = allowance.checked_sub(input.len()).ok_or(ReadError::TooLong)?;
        inflater.feed(input);
        loop {
            let step;
            (step, inflater) = match limits.lane.inline(STEP_INPUT, Cost::Uneven).map(|_inline| inflater.step()) {
                Some(step) => (step, inflater),
                None => limits.own_delay.heavy(limits.lane, move || (inflater.step(), inflater)).await,
            };
            match step? {
                Step::NeedsInput => break,
                Step::Output(output) if !text.add(&output, limits)? => return Ok(text.read),
                // Decompressing what has already arrived never waits, so other calls are given their turn.
                Step::Output(_) => tokio::task::yield_now().await,
                Step::End => return Ok(text.finish(limits)),
            }
        }
        if chunk.is_empty() {
            chunk = body.try_next().await?.unwrap_or_default();
        } else {
            tokio::task::yield_now().await;
        }
    }
}

impl Collector {
    /// False once no more is needed.
    fn add(&mut self, chunk: &[u8], limits: &mut ReadLimits) -> Result<bool, ReadError> {
        for step in chunk.chunks(STEP) {
            let allowed = &step[..step.len().min(limits.body_bytes - self.read.bytes_read)];
            self.decode(allowed, false);
            self.read.bytes_read += allowed.len();
            let length = self.read.text.len();
            if length > limits.text_bytes || allowed.len() < step.len() {
                return Ok(false);
            }
            if length > limits.reserved {
                limits.memory.grow_if_plenty(length - limits.reserved).map_err(|_| ReadError::NoMemory)?;
                limits.reserved = length;
            }
        }
        Ok(true)
    }

    fn finish(mut self, limits: &ReadLimits) -> BodyText {
        self.decode(&[], true);
        BodyText { complete: self.read.text.len() <= limits.text_bytes, ..self.read }
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.read.text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).expect("a step cannot overflow"));
        let _ = self.decoder.decode_to_string(bytes, &mut self.read.text, last);
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionAborted | io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Corrupt,
        }
    }
}

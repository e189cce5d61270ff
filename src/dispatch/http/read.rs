//! Reads an answer's body as text: decompressed, decoded, and no further than is needed.

use std::io;

use bytes::Bytes;
use encoding_rs::{Decoder, Encoding};
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::coding::{Coding, MAX_CODINGS};
use super::decompress::{Decompressor, STEP_INPUT, STEP_OUTPUT, Step};
use crate::base::budget::Share;
use crate::base::offload::{Cost, Lane};
use crate::dispatch::own_delay::OwnDelay;

/// Bytes are decoded this many at a time, so that reading overshoots its limit by little.
const STEP: usize = 16 << 10;

pub struct ReadLimits<'a> {
    /// Reading stops once the text is longer than this.
    pub text_bytes: usize,
    /// The most that is taken from the wire, and from each decompressor.
    pub body_bytes: usize,
    /// `memory` already covers this much text, and grows for more.
    pub reserved: usize,
    pub memory: &'a mut Share,
    pub lane: &'a Lane,
    pub own_delay: &'a mut OwnDelay,
}

#[derive(Default)]
pub struct BodyText {
    pub text: String,
    /// After decompression.
    pub bytes_read: usize,
    pub complete: bool,
    /// Some bytes were not valid in the charset, and became U+FFFD.
    pub is_lossy: bool,
}

/// Each message continues "The tool's answer".
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("has the Content-Encoding {0}, which was not asked for and cannot be decoded")]
    UnknownEncoding(&'static str),
    #[error("is compressed more than {MAX_CODINGS} times over")]
    TooManyEncodings,
    #[error("is compressed with a zstd window of over 8 MiB, which HTTP does not allow")]
    WindowTooLarge,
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

/// One coding that is being undone.
struct Layer {
    /// `None` only while a step runs on another thread.
    decompressor: Option<Box<Decompressor>>,
    bytes_fed: usize,
    memory: Share,
    bytes_held: usize,
}

pub async fn read_text(
    codings: &[Coding],
    charset: &'static Encoding,
    mut body: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let mut text = Collector { decoder: charset.new_decoder(), read: BodyText::default() };
    if !codings.is_empty() {
        // Boxed, so that a plain answer does not carry this state.
        return Box::pin(decompress(codings, body, text, limits)).await;
    }
    while let Some(chunk) = body.next().await {
        if !text.add(&chunk?, limits)? {
            return Ok(text.read);
        }
    }
    Ok(text.finish(limits))
}

/// The first layer is fed from the wire, each other from the one before it, and the last gives the text.
async fn decompress(
    codings: &[Coding],
    body: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    mut text: Collector,
    limits: &mut ReadLimits<'_>,
) -> Result<BodyText, ReadError> {
    let mut body = body.try_filter(|chunk| std::future::ready(!chunk.is_empty()));
    let Some(mut chunk) = body.try_next().await? else { return Ok(text.finish(limits)) };
    if codings.len() > MAX_CODINGS {
        return Err(ReadError::TooManyEncodings);
    }
    let mut layers: Vec<_> = codings.iter().map(|coding| Layer::new(*coding, limits)).collect::<Result<_, _>>()?;
    layers[0].feed(chunk.split_to(chunk.len().min(STEP_INPUT)), limits)?;
    let mut at = 0;
    loop {
        let is_last = at + 1 == layers.len();
        match layers[at].step(if is_last { STEP_OUTPUT } else { STEP_INPUT }, limits).await? {
            Step::NeedsInput if at > 0 => at -= 1,
            Step::NeedsInput => {
                if chunk.is_empty() {
                    chunk = body.try_next().await?.unwrap_or_default();
                }
                layers[0].feed(chunk.split_to(chunk.len().min(STEP_INPUT)), limits)?;
            }
            Step::End if is_last => return Ok(text.finish(limits)),
            Step::Output(output) if is_last => {
                if !text.add(&output, limits)? {
                    return Ok(text.read);
                }
            }
            step => {
                at += 1;
                layers[at].feed(if let Step::Output(output) = step { output } else { Bytes::new() }, limits)?;
            }
        }
        // Decompressing what has already arrived never waits, so other calls are given their turn.
        tokio::task::yield_now().await;
    }
}

impl ReadLimits<'_> {
    /// Makes `memory` cover a text of this length.
    pub fn hold(&mut self, length: usize) -> Result<(), ReadError> {
        if length > self.reserved {
            self.memory.grow_if_plenty(length - self.reserved).map_err(|_| ReadError::NoMemory)?;
            self.reserved = length;
        }
        Ok(())
    }
}

impl Layer {
    fn new(coding: Coding, limits: &ReadLimits) -> Result<Self, ReadError> {
        if let Coding::NotDecoded(name) = coding {
            return Err(ReadError::UnknownEncoding(name));
        }
        Ok(Self {
            decompressor: Some(Decompressor::new(coding)),
            bytes_fed: 0,
            memory: limits.memory.empty(),
            bytes_held: 0,
        })
    }

    fn feed(&mut self, bytes: Bytes, limits: &ReadLimits) -> Result<(), ReadError> {
        self.bytes_fed += bytes.len();
        self.decompressor.as_mut().expect("no step is running").feed(bytes);
        if self.bytes_fed > limits.body_bytes { Err(ReadError::TooLong) } else { Ok(()) }
    }

    async fn step(&mut self, max_output: usize, limits: &mut ReadLimits<'_>) -> Result<Step, ReadError> {
        let mut decompressor = self.decompressor.take().expect("no step is running");
        let inline = limits.lane.inline(STEP_INPUT, Cost::Uneven).filter(|_| !decompressor.has_long_steps());
        let (step, decompressor) = match inline.map(|_inline| decompressor.step(max_output)) {
            Some(step) => (step, decompressor),
            None => limits.own_delay.heavy(limits.lane, move || (decompressor.step(max_output), decompressor)).await,
        };
        let growth = decompressor.held_bytes().saturating_sub(self.bytes_held);
        if growth > 0 {
            self.memory.grow_if_plenty(growth).map_err(|_| ReadError::NoMemory)?;
            self.bytes_held += growth;
        }
        self.decompressor = Some(decompressor);
        Ok(step?)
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
            limits.hold(length)?;
        }
        Ok(true)
    }

    fn finish(mut self, limits: &ReadLimits) -> BodyText {
        self.decode(&[], true);
        BodyText { complete: self.read.text.len() <= limits.text_bytes, ..self.read }
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.read.text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).expect("a step cannot overflow"));
        let (_, _, replaced) = self.decoder.decode_to_string(bytes, &mut self.read.text, last);
        self.read.is_lossy |= replaced;
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionAborted | io::ErrorKind::UnexpectedEof => Self::CutShort,
            io::ErrorKind::FileTooLarge => Self::WindowTooLarge,
            _ => Self::Corrupt,
        }
    }
}

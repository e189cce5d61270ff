//! Undoes one coding in steps of bounded cost, each of which can run on any thread.
//!
//! A few bytes can give megabytes, and megabytes of empty blocks can give nothing, so a step limits both.

use std::io::{self, BufRead, ErrorKind, Read};

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge;
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::coding::Coding;
use crate::base::heap;

/// The most that one step should be fed, and the most that it gives out.
pub const STEP_INPUT: usize = 8 << 10;
pub const STEP_OUTPUT: usize = 32 << 10;
/// 8 MiB, the most that RFC 9659 allows in HTTP.
const ZSTD_WINDOW_LOG: u32 = 23;
const MAGIC_BYTES: usize = 4;

pub struct Decompressor {
    coding: Coding,
    input: Input,
    /// Made at the first byte, which tells the two forms of `deflate` apart.
    decoder: Option<Decoder>,
    /// A stream has ended. gzip and zstd allow another to follow it.
    is_between_streams: bool,
}

/// flate2's decoders own their reader, so they borrow the input for each step.
enum Decoder {
    Gzip(GzDecoder<Input>),
    Zlib(ZlibDecoder<Input>),
    Deflate(DeflateDecoder<Input>),
    Brotli { state: Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>, held: usize },
    Zstd(DCtx<'static>),
}

/// What has arrived and is not yet decompressed.
#[derive(Default)]
struct Input {
    bytes: Bytes,
    is_last: bool,
}

pub enum Step {
    Output(Bytes),
    NeedsInput,
    /// What is left of the input is not compressed data, and is ignored.
    End,
}

impl Decompressor {
    pub fn new(coding: Coding) -> Box<Self> {
        Box::new(Self { coding, input: Input::default(), decoder: None, is_between_streams: false })
    }

    /// Call it after [`Step::NeedsInput`]. No bytes mean that the body has ended.
    pub fn feed(&mut self, bytes: Bytes) {
        let (is_last, left) = (bytes.is_empty(), &self.input.bytes);
        self.input =
            Input { is_last, bytes: if left.is_empty() { bytes } else { [&left[..], &bytes].concat().into() } };
    }

    /// Brotli fills its whole window, of up to 16 MiB, before it gives anything out.
    pub fn has_long_steps(&self) -> bool {
        self.coding == Coding::Brotli
    }

    /// The memory whose size the stream chooses.
    pub fn held_bytes(&self) -> usize {
        match &self.decoder {
            Some(Decoder::Brotli { held, .. }) => *held,
            Some(Decoder::Zstd(context)) => context.sizeof(),
            Some(Decoder::Gzip(_) | Decoder::Zlib(_) | Decoder::Deflate(_)) | None => 0,
        }
    }

    pub fn step(&mut self, max_output: usize) -> io::Result<Step> {
        let mut output = vec![0; max_output];
        match self.read(&mut output) {
            Ok(0) => Ok(Step::End),
            Ok(length) => Ok(Step::Output(Bytes::from(output).split_to(length))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Step::NeedsInput),
            Err(error) => Err(error),
        }
    }

    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let decoder = match &mut self.decoder {
                Some(decoder) => decoder,
                None => match self.input.fill_buf()?.first() {
                    Some(first_byte) => self.decoder.insert(Decoder::new(self.coding, *first_byte)?),
                    None => return Ok(0),
                },
            };
            if self.is_between_streams && !decoder.begin_another(&self.input)? {
                return Ok(0);
            }
            self.is_between_streams = false;
            let length;
            (length, self.is_between_streams) = decoder.read(&mut self.input, output)?;
            if length > 0 {
                return Ok(length);
            }
        }
    }
}

impl Decoder {
    fn new(coding: Coding, first_byte: u8) -> io::Result<Self> {
        Ok(match coding {
            Coding::Gzip => Self::Gzip(GzDecoder::new(Input::default())),
            // Servers send `deflate` both with zlib's header, whose low nibble is 8, and without.
            Coding::Deflate if first_byte & 0x0f == 8 => Self::Zlib(ZlibDecoder::new(Input::default())),
            Coding::Deflate => Self::Deflate(DeflateDecoder::new(Input::default())),
            // The other constructor takes an extension whose window can be a gigabyte.
            Coding::Brotli => {
                let state = BrotliState::new_strict(Default::default(), Default::default(), Default::default());
                Self::Brotli { state: Box::new(state), held: 0 }
            }
            Coding::Zstd => {
                let mut context = DCtx::create();
                context.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_LOG)).expect("it is within zstd's range");
                Self::Zstd(context)
            }
            Coding::NotDecoded(_) => return Err(ErrorKind::Unsupported.into()),
        })
    }

    /// Gives the length of the output, and whether the stream has ended.
    fn read(&mut self, input: &mut Input, output: &mut [u8]) -> io::Result<(usize, bool)> {
        let (taken, length, has_ended) = match self {
            Self::Gzip(decoder) => return read_with(decoder, GzDecoder::get_mut, input, output),
            Self::Zlib(decoder) => return read_with(decoder, ZlibDecoder::get_mut, input, output),
            Self::Deflate(decoder) => return read_with(decoder, DeflateDecoder::get_mut, input, output),
            Self::Brotli { state, held } => {
                let (mark, mut taken, mut length) = (heap::Mark::now(), 0, 0);
                let (bytes, left, room) = (&input.bytes, &mut input.bytes.len(), &mut output.len());
                let result = BrotliDecompressStream(left, &mut taken, bytes, room, &mut length, output, &mut 0, state);
                *held = held.saturating_add_signed(mark.change());
                if matches!(result, BrotliResult::ResultFailure) {
                    return Err(ErrorKind::InvalidData.into());
                }
                (taken, length, matches!(result, BrotliResult::ResultSuccess))
            }
            Self::Zstd(context) => {
                let (mut from, mut to) = (InBuffer::around(&input.bytes), OutBuffer::around(output));
                let wanted = context.decompress_stream(&mut to, &mut from).map_err(zstd_error)?;
                (from.pos(), to.pos(), wanted == 0)
            }
        };
        input.consume(taken);
        if length == 0 && !has_ended && input.fill_buf()?.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok((length, has_ended))
    }

    /// Whether `input` starts with another stream. If so, the decoder is ready for it.
    fn begin_another(&mut self, input: &Input) -> io::Result<bool> {
        match (self, &input.bytes[..]) {
            (Self::Gzip(decoder), [0x1f, 0x8b, ..]) => drop(decoder.reset(Input::default())),
            // A frame of data, or one to skip.
            (Self::Zstd(_), [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]) => {}
            (_, start) if start.len() < MAGIC_BYTES && !input.is_last => return Err(ErrorKind::WouldBlock.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// `FileTooLarge` stands for a window past our limit.
fn zstd_error(code: zstd_safe::ErrorCode) -> ErrorKind {
    // zstd returns its error numbers negated.
    let is_window = code.wrapping_neg() == ZSTD_error_frameParameter_windowTooLarge as usize;
    if is_window { ErrorKind::FileTooLarge } else { ErrorKind::InvalidData }
}

fn read_with<D: Read>(
    decoder: &mut D,
    reader: fn(&mut D) -> &mut Input,
    input: &mut Input,
    output: &mut [u8],
) -> io::Result<(usize, bool)> {
    std::mem::swap(reader(decoder), input);
    let read = decoder.read(output);
    std::mem::swap(reader(decoder), input);
    read.map(|length| (length, length == 0))
}

/// flate2's decoders go on where they were after `WouldBlock`.
impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.is_empty() && !self.is_last { Err(ErrorKind::WouldBlock.into()) } else { Ok(&self.bytes) }
    }

    fn consume(&mut self, amount: usize) {
        self.bytes.advance(amount);
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

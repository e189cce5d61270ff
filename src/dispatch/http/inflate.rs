//! Decompresses an answer in steps of bounded cost, each of which can run on any thread.
//!
//! A few bytes can give megabytes, and megabytes of empty blocks can give nothing, so a step limits both.

use std::io::{self, BufRead, ErrorKind, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

/// The most that one step takes in, and gives out.
pub const STEP_INPUT: usize = 8 << 10;
const STEP_OUTPUT: usize = 32 << 10;

pub enum Inflater {
    Gzip(MultiGzDecoder<Input>),
    Zlib(ZlibDecoder<Input>),
    Deflate(DeflateDecoder<Input>),
}

/// What has arrived and is not yet decompressed.
#[derive(Default)]
pub struct Input {
    bytes: Bytes,
    is_last: bool,
}

pub enum Step {
    Output(Bytes),
    NeedsInput,
    End,
}

impl Inflater {
    /// `None` for an encoding that was not asked for.
    pub fn new(encoding: &str, first_byte: u8) -> Option<Box<Self>> {
        Some(Box::new(match encoding {
            "gzip" | "x-gzip" => Self::Gzip(MultiGzDecoder::new(Input::default())),
            // Servers send `deflate` both with zlib's header, whose low nibble is 8, and without.
            "deflate" if first_byte & 0x0f == 8 => Self::Zlib(ZlibDecoder::new(Input::default())),
            "deflate" => Self::Deflate(DeflateDecoder::new(Input::default())),
            _ => return None,
        }))
    }

    /// Call it after [`Step::NeedsInput`]. No bytes mean that the body has ended.
    pub fn feed(&mut self, bytes: Bytes) {
        *match self {
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Zlib(decoder) => decoder.get_mut(),
            Self::Deflate(decoder) => decoder.get_mut(),
        } = Input { is_last: bytes.is_empty(), bytes };
    }

    pub fn step(&mut self) -> io::Result<Step> {
        let mut output = vec![0; STEP_OUTPUT];
        let read = match self {
            Self::Gzip(decoder) => decoder.read(&mut output),
            Self::Zlib(decoder) => decoder.read(&mut output),
            Self::Deflate(decoder) => decoder.read(&mut output),
        };
        match read {
            Ok(0) => Ok(Step::End),
            Ok(length) => Ok(Step::Output(Bytes::from(output).split_to(length))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Step::NeedsInput),
            Err(error) => Err(error),
        }
    }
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

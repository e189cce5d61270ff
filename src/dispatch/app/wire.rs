//! WebSocket framing (RFC 6455) for the server's side, with tungstenite for the frames' headers.
//!
//! Its whole socket would allocate for a frame before anyone could count that, and keep its largest buffers for as long
//! as it is open. Here a message is counted as soon as its length is known, and freed when it has been handled.

use std::io::{self, Cursor};
use std::sync::Arc;

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};

use super::frames::Closing;
use crate::base::budget::{Budget, Share};

const READ_BUFFER_BYTES: usize = 4096;
const MAX_CONTROL_BYTES: u64 = 125;

pub struct Reader {
    io: BufReader<ReadHalf<TokioIo<Upgraded>>>,
    max_bytes: usize,
    memory: Arc<Budget>,
    /// Control frames can come between a message's fragments.
    unfinished: Option<(Vec<u8>, Share)>,
}

pub struct Writer {
    io: WriteHalf<TokioIo<Upgraded>>,
    memory: Arc<Budget>,
    /// It outlasts a write that was given up, so that a close frame never begins inside another.
    unsent: Option<(Bytes, Share)>,
}

pub enum Incoming {
    /// Not yet checked to be UTF-8.
    Text(Vec<u8>, Share),
    Ping(Vec<u8>),
    /// A pong, or an empty fragment.
    Nothing,
}

pub fn split(socket: Upgraded, max_bytes: usize, memory: &Arc<Budget>) -> (Reader, Writer) {
    let (reading, io) = tokio::io::split(TokioIo::new(socket));
    let reading = BufReader::with_capacity(READ_BUFFER_BYTES, reading);
    let reader = Reader { io: reading, max_bytes, memory: Arc::clone(memory), unfinished: None };
    (reader, Writer { io, memory: Arc::clone(memory), unsent: None })
}

impl Reader {
    /// After an error, or after this was dropped unfinished, only [`Self::discard_rest`] may follow.
    pub async fn next(&mut self) -> Result<Incoming, Closing> {
        loop {
            // Many short fragments fit in the buffer, and reading them would never yield.
            tokio::task::coop::consume_budget().await;
            let (header, length) = self.header().await?;
            let is_plain = !(header.rsv1 || header.rsv2 || header.rsv3);
            let mask = header.mask.filter(|_| is_plain).ok_or_else(Closing::broken)?;
            let (mut text, mut memory) = match (header.opcode, &mut self.unfinished) {
                (OpCode::Control(kind), _) if header.is_final && length <= MAX_CONTROL_BYTES => {
                    let mut payload = Vec::new();
                    self.append(&mut payload, length as usize, mask).await?;
                    return control(kind, payload);
                }
                (OpCode::Data(Data::Text), None) => (Vec::new(), self.memory.empty_share()),
                (OpCode::Data(Data::Binary), None) => {
                    return Err(Closing::new(Closing::NOT_TEXT, "Frames must be JSON text."));
                }
                (OpCode::Data(Data::Continue), unfinished) => unfinished.take().ok_or_else(Closing::broken)?,
                _ => return Err(Closing::broken()),
            };
            if length > (self.max_bytes - text.len()) as u64 {
                return Err(Closing::too_big(self.max_bytes));
            }
            // A short answer is let in for as long as calls are, so that long ones cannot close every socket.
            let grow =
                if text.len() + length as usize <= READ_BUFFER_BYTES { Share::grow } else { Share::grow_if_plenty };
            grow(&mut memory, length as usize).map_err(Closing::no_memory)?;
            self.append(&mut text, length as usize, mask).await?;
            if header.is_final {
                return Ok(Incoming::Text(text, memory));
            }
            self.unfinished = Some((text, memory));
            if length == 0 {
                return Ok(Incoming::Nothing);
            }
        }
    }

    /// Reads up to the end of the connection, and keeps nothing.
    pub async fn discard_rest(mut self) {
        self.unfinished = None;
        let _ = tokio::io::copy_buf(&mut self.io, &mut tokio::io::sink()).await;
    }

    async fn header(&mut self) -> Result<(FrameHeader, u64), Closing> {
        let mut bytes = Vec::new();
        loop {
            bytes.push(self.io.read_u8().await.map_err(|_| Closing::gone())?);
            if let Some(parsed) = FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(|_| Closing::broken())? {
                return Ok(parsed);
            }
        }
    }

    async fn append(&mut self, bytes: &mut Vec<u8>, length: usize, mask: [u8; 4]) -> Result<(), Closing> {
        let start = bytes.len();
        bytes.resize(start + length, 0);
        self.io.read_exact(&mut bytes[start..]).await.map_err(|_| Closing::gone())?;
        let (words, rest) = bytes[start..].as_chunks_mut();
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
        }
        rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        Ok(())
    }
}

impl Writer {
    pub async fn send(&mut self, frame: Frame) -> io::Result<()> {
        self.finish_frame().await?;
        let mut bytes = Vec::with_capacity(frame.len());
        frame.format(&mut bytes).expect("a vector grows");
        let memory = self.memory.overdraw(bytes.len());
        self.unsent = Some((bytes.into(), memory));
        self.finish_frame().await
    }

    pub async fn shut_down(&mut self) -> io::Result<()> {
        self.io.shutdown().await
    }

    async fn finish_frame(&mut self) -> io::Result<()> {
        if let Some((bytes, _)) = &mut self.unsent {
            self.io.write_all_buf(bytes).await?;
            self.io.flush().await?;
        }
        self.unsent = None;
        Ok(())
    }
}

/// A close frame is answered with its own code.
fn control(kind: Control, payload: Vec<u8>) -> Result<Incoming, Closing> {
    match (kind, payload.first_chunk().map(|code| u16::from_be_bytes(*code))) {
        (Control::Ping, _) => Ok(Incoming::Ping(payload)),
        (Control::Pong, _) => Ok(Incoming::Nothing),
        (Control::Close, None) => Err(Closing::new(CloseCode::Normal.into(), "")),
        (Control::Close, Some(code)) if CloseCode::from(code).is_allowed() => Err(Closing::new(code, "")),
        _ => Err(Closing::broken()),
    }
}

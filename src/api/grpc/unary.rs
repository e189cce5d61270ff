//! The framing of one message each way. tonic's generated server does the same through streams and two 8 KiB buffers,
//! which adds 6 to 8% to a call.

use std::borrow::Cow;
use std::future::ready;
use std::io::Read;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataValue;

use crate::api::body::too_large;

/// A flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;
const ENCODING: &str = "grpc-encoding";

/// The message in a request's body.
pub struct Framed {
    body: Vec<u8>,
    compression: Option<CompressionEncoding>,
}

impl Framed {
    pub fn new(body: Vec<u8>, headers: &HeaderMap) -> Result<Self, Status> {
        let (&[flag, ref length @ ..], message) = body.split_first_chunk::<PREFIX_BYTES>().ok_or_else(malformed)?;
        if u32::from_be_bytes(*length) as usize != message.len() {
            return Err(malformed());
        }
        let compression = match (flag != 0).then(|| headers.get(ENCODING).map(HeaderValue::as_bytes)) {
            None => None,
            Some(Some(b"gzip")) => Some(CompressionEncoding::Gzip),
            Some(Some(b"deflate")) => Some(CompressionEncoding::Deflate),
            Some(None | Some(b"identity")) => {
                return Err(Status::internal(
                    "The message is marked as compressed, but grpc-encoding does not say how.",
                ));
            }
            Some(Some(_)) => {
                let mut status = Status::unimplemented("A message can be compressed with gzip or deflate only.");
                status
                    .metadata_mut()
                    .insert("grpc-accept-encoding", MetadataValue::from_static("gzip,deflate,identity"));
                return Err(status);
            }
        };
        Ok(Self { body, compression })
    }

    /// `None` if it is compressed.
    pub fn plain_size(&self) -> Option<usize> {
        self.compression.is_none().then_some(self.body.len())
    }

    /// Decompresses no more than a byte past `max_bytes`.
    pub fn message(&self, max_bytes: usize) -> Result<Cow<'_, [u8]>, Status> {
        let (message, mut plain, most) = (&self.body[PREFIX_BYTES..], Vec::new(), max_bytes as u64 + 1);
        let read = match self.compression {
            None => return Ok(message.into()),
            Some(CompressionEncoding::Gzip) => MultiGzDecoder::new(message).take(most).read_to_end(&mut plain),
            Some(_) => ZlibDecoder::new(message).take(most).read_to_end(&mut plain),
        };
        match read.map_err(|_| Status::internal("The message is not valid in its grpc-encoding."))? {
            length if length > max_bytes => Err(too_large(max_bytes).into()),
            _ => Ok(plain.into()),
        }
    }
}

pub fn decode<M: Message + Default>(message: &[u8]) -> Result<M, Status> {
    M::decode(message).map_err(|_| malformed())
}

fn malformed() -> Status {
    Status::internal("The body is not exactly one message of the method's type.")
}

pub fn encode(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut body = Vec::with_capacity(PREFIX_BYTES + length);
    body.push(0);
    body.extend((length as u32).to_be_bytes());
    message.encode(&mut body).expect("a vector grows");
    body.into()
}

pub fn respond(encoded: Bytes) -> Response {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let mut response = Response::new(Body::new(Full::new(encoded).with_trailers(ready(Some(Ok(trailers))))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

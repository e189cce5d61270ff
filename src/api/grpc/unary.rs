//! The framing of one message each way. tonic's generated server does the same through streams and two 8 KiB buffers,
//! which adds 6 to 8% to a call.

use std::future::ready;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::Status;

/// A flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;

pub fn decode<M: Message + Default>(body: &[u8]) -> Result<M, Status> {
    let malformed = || Status::internal("The body is not exactly one message of the method's type.");
    let (&[compressed, ref length @ ..], message) = body.split_first_chunk::<PREFIX_BYTES>().ok_or_else(malformed)?;
    if compressed != 0 {
        return Err(Status::unimplemented("Compressed messages are not supported."));
    }
    let is_whole = u32::from_be_bytes(*length) as usize == message.len();
    is_whole.then(|| M::decode(message).ok()).flatten().ok_or_else(malformed)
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

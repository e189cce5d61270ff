//! Responses for an origin to give.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use serde_json::Value;

pub type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// 200 with `{"fine": true}`.
pub fn fine() -> Response {
    json(200, serde_json::json!({"fine": true}))
}

pub fn json(status: u16, body: Value) -> Response {
    bytes(status, &[("content-type", "application/json")], body.to_string())
}

pub fn bytes(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
    let mut response = http::Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(Full::new(body.into()).boxed_unsync()).unwrap()
}

/// 200 with text of no declared length.
pub fn stream(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    stream_of("text/plain", chunks)
}

pub fn stream_of(content_type: &str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))));
    http::Response::builder().header("content-type", content_type).body(body.boxed_unsync()).unwrap()
}

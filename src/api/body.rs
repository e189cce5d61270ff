//! Reads a request's body within the limits of size, time and memory.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::error::Rejection;
use crate::base::budget::{Budget, Share};
use crate::infra::config::Seconds;
use crate::infra::limits::no_memory;
use crate::model::refusal::{Code, Refusal};

/// What a request other than a call takes beside its body. It bounds how many of one organisation's can be waiting.
const REQUEST_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct BodyReader {
    pub max_bytes: usize,
    pub timeout: Seconds,
}

pub fn hold_request(memory: &Arc<Budget>) -> Result<Share, Refusal> {
    memory.take_oversized(REQUEST_BYTES).map_err(no_memory)
}

pub fn too_large(limit: usize) -> Refusal {
    Refusal::new(Code::TooLarge, format!("The body is over request_max_bytes = {limit}."))
}

impl BodyReader {
    /// The bytes, and the share of `memory` that they took as they came.
    pub async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
        memory: &Arc<Budget>,
    ) -> Result<(Vec<u8>, Share), Rejection> {
        let limit = self.max_bytes;
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large(limit).into());
        }
        let mut reading = pin!(async {
            let (mut bytes, mut memory) = (Vec::new(), memory.empty_share());
            while !body.is_end_stream()
                && let Some(frame) = body.frame().await
            {
                let frame =
                    frame.map_err(|_| Refusal::new(Code::MalformedJson, "The body ended before it was complete."))?;
                let chunk = frame.into_data().unwrap_or_default();
                if bytes.len() + chunk.len() > limit {
                    return Err(too_large(limit));
                }
                memory.grow(chunk.len()).map_err(no_memory)?;
                bytes.extend_from_slice(&chunk);
            }
            Ok((bytes, memory))
        });
        // A small body usually comes with its headers, and then needs no timer.
        if let Some(read) = reading.as_mut().now_or_never() {
            return Ok(read?);
        }
        let timeout = self.timeout;
        match tokio::time::timeout(timeout.get(), reading).await {
            Ok(read) => Ok(read?),
            Err(_) => {
                let message = format!("The body did not arrive within body_timeout_secs = {}.", timeout.0);
                Err(Rejection(StatusCode::REQUEST_TIMEOUT, Refusal::new(Code::Validation, message)))
            }
        }
    }
}

//! Counts a response against its organisation's memory until the client has taken it.
//! A client that reads nothing could otherwise park one on each connection, and over HTTP/2 a thousand.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;

use crate::base::budget::{Budget, Share};
use crate::infra::limits::no_memory;
use crate::model::refusal::Refusal;

/// A smaller body takes less than its stream or connection does, and those have their own limits.
const MIN_COUNTED_BYTES: usize = 1024;

struct Counted<S> {
    bytes: Bytes,
    _share: S,
}

/// For the answer to a call or a write, which has happened and so cannot be refused.
pub fn owed(bytes: Bytes, memory: &Arc<Budget>) -> Bytes {
    if bytes.len() < MIN_COUNTED_BYTES {
        return bytes;
    }
    Bytes::from_owner(Counted { _share: memory.overdraw(bytes.len()), bytes })
}

/// The same for a body that another library made.
pub fn owed_body(body: Body, memory: &Arc<Budget>) -> Body {
    let size = body.size_hint().lower() as usize;
    if size < MIN_COUNTED_BYTES {
        return body;
    }
    let share = Arc::new(memory.overdraw(size));
    let hold = move |bytes| Bytes::from_owner(Counted { bytes, _share: Arc::<Share>::clone(&share) });
    Body::new(body.map_frame(move |frame| frame.map_data(&hold)))
}

/// For the answer to a read, which is written only if there is room for its `size`.
pub fn if_room(size: usize, memory: &Arc<Budget>, write: impl FnOnce() -> Bytes) -> Result<Bytes, Refusal> {
    let _share = memory.take_oversized(size).map_err(no_memory)?;
    Ok(Bytes::from_owner(Counted { bytes: write(), _share }))
}

impl<S> AsRef<[u8]> for Counted<S> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

//! Counts a response against `buffered_bytes` until its client has taken it.
//! Over HTTP/2, a client that grants no window could otherwise park a thousand on each connection.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;

use crate::base::budget::{Budget, Share};

/// A smaller body takes less than its stream does, and streams have their own limit.
const MIN_COUNTED_BYTES: usize = 1024;

struct Counted {
    bytes: Bytes,
    _share: Arc<Share>,
}

pub fn counted(body: Body, memory: &Arc<Budget>) -> Body {
    let size = body.size_hint().lower() as usize;
    if size < MIN_COUNTED_BYTES {
        return body;
    }
    let share = Arc::new(memory.overdraw(size));
    let hold = move |bytes| Bytes::from_owner(Counted { bytes, _share: Arc::clone(&share) });
    Body::new(body.map_frame(move |frame| frame.map_data(&hold)))
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

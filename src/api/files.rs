//! Files that are compiled into the binary and served to browsers.

use std::sync::{Arc, OnceLock};

use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, StatusCode};

/// `name` gives the media type, and `policy` is the content security policy. A browser asks each time whether its copy
/// is still good, so an upgrade shows at once.
pub fn file<S: Clone + Send + Sync + 'static>(name: &str, policy: &'static str, body: Bytes) -> MethodRouter<S> {
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, policy),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    // It is worked out on first use, so that a file which nobody asks for stays out of memory.
    let tag = Arc::new(OnceLock::new());
    get(async move |request: HeaderMap| {
        let tag: &String = tag.get_or_init(|| format!("\"{:x}-{:x}\"", body.len(), crc32fast::hash(&body)));
        let is_unchanged = request.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
        let (headers, tag) = (headers, [(ETAG, tag.clone())]);
        if is_unchanged {
            return (StatusCode::NOT_MODIFIED, headers, tag).into_response();
        }
        (headers, tag, [(CONTENT_TYPE, content_type)], body).into_response()
    })
}

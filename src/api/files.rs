//! Files that are compiled into the binary and served to browsers.

use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

#[derive(Clone)]
pub struct File {
    /// It gives the media type.
    pub name: &'static str,
    pub content_security_policy: &'static str,
    pub body: Bytes,
}

impl File {
    /// For an address that stays the same across releases.
    pub fn route<S: Clone + Send + Sync + 'static>(self) -> MethodRouter<S> {
        get(async move || self.response("no-cache"))
    }

    pub fn response(self, cache_control: &'static str) -> Response {
        let content_type = match self.name.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("json") => "application/json",
            Some("svg") => "image/svg+xml",
            _ => "text/plain; charset=utf-8",
        };
        let headers = [
            (CACHE_CONTROL, cache_control),
            (CONTENT_SECURITY_POLICY, self.content_security_policy),
            (CONTENT_TYPE, content_type),
            (REFERRER_POLICY, "same-origin"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (headers, self.body).into_response()
    }
}

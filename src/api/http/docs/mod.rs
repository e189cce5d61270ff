//! `/openapi.json`, and `/docs`, where Swagger UI shows it and sends requests.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Router;
use bytes::Bytes;

use crate::api::files::File;

/// Swagger UI's icons are `data:` URLs.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

pub fn routes<S: Clone + Send + Sync + 'static>(document: &serde_json::Value) -> Router<S> {
    let file = |name, body| File { name, content_security_policy: POLICY, body }.route();
    let mut router = Router::new()
        .route("/openapi.json", file("openapi.json", document.to_string().into()))
        .route("/docs", file("index.html", include_str!("index.html").into()))
        .route("/docs/docs.js", file("docs.js", include_str!("docs.js").into()));
    for name in ["swagger-ui.css", "swagger-ui-bundle.js"] {
        router = router.route(&format!("/docs/{name}"), file(name, of_swagger_ui(name)));
    }
    router
}

fn of_swagger_ui(name: &str) -> Bytes {
    match utoipa_swagger_ui::serve(name, Arc::default()).ok().flatten().expect("the crate embeds it").bytes {
        Cow::Borrowed(bytes) => bytes.into(),
        Cow::Owned(bytes) => bytes.into(),
    }
}

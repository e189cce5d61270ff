//! A request as a person may see it.

use http::{HeaderName, HeaderValue};
use serde::Serialize;

use super::credentials::Credential;
use super::redact::REDACTED;
use crate::infra::egress::Outbound;
use crate::model::report::HeaderTexts;
use crate::model::tool::auth::KeyPlace;

/// A request as it would be sent, with `[redacted]` in place of secrets and signatures.
#[derive(Serialize, utoipa::ToSchema)]
pub struct RequestPreview {
    method: String,
    url: String,
    /// By their names in lower case.
    #[schema(value_type = std::collections::HashMap<String, String>)]
    headers: HeaderTexts,
    #[schema(required)]
    body: Option<String>,
}

impl RequestPreview {
    /// `request` has the credential only if that is a key in its query.
    pub(super) fn of(
        request: &Outbound,
        credential: &Credential,
        is_secret: impl Fn(&HeaderName, &HeaderValue) -> bool,
    ) -> Self {
        let shown = request.headers.iter().map(|(name, value)| {
            let text = if is_secret(name, value) { REDACTED.into() } else { String::from_utf8_lossy(value.as_bytes()) };
            (name.to_string(), text.into_owned())
        });
        let (origin, target) = (request.origin, request.target.as_str());
        let has_key = credential.api_key().is_some_and(|key| key.place == KeyPlace::Query);
        Self {
            method: request.method.to_string(),
            url: match target.rsplit_once('=').filter(|_| has_key) {
                Some((before_key, _)) => format!("{origin}{before_key}={REDACTED}"),
                None => format!("{origin}{target}"),
            },
            headers: shown.chain(credential.masked_header()).collect(),
            body: request.body.as_ref().map(|body| String::from_utf8_lossy(body).into_owned()),
        }
    }
}

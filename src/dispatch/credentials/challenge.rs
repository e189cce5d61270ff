//! What a server's `WWW-Authenticate` says about the bearer token that it wants (RFC 6750 and RFC 9728).

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

const MAX_HEADER_BYTES: usize = 4096;
const MAX_HEADERS: usize = 8;

#[derive(Default)]
pub struct Challenge {
    pub lacks_scope: bool,
    pub scope: Option<String>,
    pub resource_metadata: Option<String>,
}

impl Challenge {
    /// It is empty if there is none that can be read.
    pub fn of(headers: &HeaderMap) -> Self {
        let values = headers.get_all(WWW_AUTHENTICATE).iter().take(MAX_HEADERS);
        let texts = values.filter(|value| value.len() <= MAX_HEADER_BYTES).filter_map(|value| value.to_str().ok());
        let mut challenges = texts.flat_map(|text| http_auth::ChallengeParser::new(text).map_while(Result::ok));
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Self::default();
        };
        let param = |wanted: &str| {
            let (_, value) = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped()).filter(|text| !text.trim().is_empty())
        };
        Self {
            lacks_scope: param("error").is_some_and(|error| error == "insufficient_scope"),
            scope: param("scope"),
            resource_metadata: param("resource_metadata"),
        }
    }
}

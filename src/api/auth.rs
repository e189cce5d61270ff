//! Reads a request's key and organisation. HTTP headers and gRPC metadata are read alike.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};

use crate::model::refusal::{Code, Refusal};
use crate::service::access::{Access, Permission, Principal};

const ORG: HeaderName = HeaderName::from_static("toolgate-org");

pub fn principal<P: Permission>(access: &Access, headers: &HeaderMap) -> Result<Principal<P>, Refusal> {
    let no_key = || Refusal::new(Code::Unauthorized, "Send a key as `Authorization: Bearer tg_…`.");
    access.authorize(bearer_token(headers).ok_or_else(no_key)?, named_orgs(headers))
}

pub fn named_orgs(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers.get_all(ORG).iter().map(|value| value.to_str().unwrap_or("").trim())
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

//! What a token endpoint's answer means. Providers differ, and a wrong guess can end every person's grant.

use std::time::Duration;

use http::HeaderValue;

use crate::base::json::Document;
use crate::dispatch::answer::HttpAnswer;
use crate::model::failure::Failure;
use crate::model::grant::{MAX_LIFETIME_SECS, Tokens};
use crate::model::tool::headers;

const MAX_ERROR_BYTES: usize = 64;
/// These say nothing about what the client presented. The second is GitHub's word for the first.
const CLIENT_ERRORS: [&str; 2] = ["invalid_client", "incorrect_client_credentials"];
const PASSING_ERRORS: [&str; 3] = ["temporarily_unavailable", "server_error", "slow_down"];
const SCOPE_ERRORS: [&str; 2] = ["invalid_scope", "invalid_target"];
/// The last two are GitHub's words for the first.
const GRANT_ERRORS: [&str; 3] = ["invalid_grant", "bad_refresh_token", "bad_verification_code"];

pub struct Issued {
    /// The `Authorization` header.
    pub header: HeaderValue,
    pub tokens: Tokens,
    pub scope: Option<String>,
    pub lifetime: Option<Duration>,
}

pub enum NotIssued {
    /// The endpoint knows the client, and will never take what it presented.
    Denied(Failure),
    /// It said no, and would again until the client or the endpoint is mended.
    Refused(Failure),
    /// It is down or broken, which may pass at any moment.
    Failed(Failure),
    /// It gave this new refresh token, and so has spent the old one, but no access token that can be used.
    OnlyRefreshToken(Failure, String),
    /// The call's deadline, the guard or a shortage of the gateway's got in the way.
    NotItsFault(Failure),
}

/// An answer without a usable access token.
pub struct Denial {
    /// OAuth's error code. Some servers give it under a 200.
    pub error: Option<String>,
    pub refresh_token: Option<String>,
}

/// What a denial is about.
#[derive(PartialEq)]
pub enum Cause {
    /// The endpoint is down or broken.
    Passing,
    /// It wants no more requests for now, or is no token endpoint.
    Endpoint,
    /// The client's credentials, or the way in which they were sent.
    Client,
    /// A request that it cannot read, which may also be the fault of that way.
    Form,
    Scope,
    /// The person's code or refresh token.
    Grant,
    /// Any other OAuth error, such as Gitea's `unauthorized_client` for a dead refresh token.
    Other,
}

pub fn read(answer: &HttpAnswer) -> Result<Issued, Denial> {
    let document = Document::parse(answer.text.as_bytes()).ok();
    let member = |name| document.as_ref()?.root().get(name);
    let text = |name| member(name)?.as_str().filter(|text| !text.is_empty()).map(String::from);
    let token = |name| text(name).filter(|_| answer.status.is_success());
    let refresh_token = token("refresh_token");
    let Some((header, access_token)) = token("access_token").and_then(|token| Some((headers::bearer(&token)?, token)))
    else {
        // A firewall or a framework may put a sentence here, which is no verdict of the provider's.
        let is_code = |text: &String| {
            text.len() <= MAX_ERROR_BYTES && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        return Err(Denial { error: text("error").filter(is_code), refresh_token });
    };
    // Some servers write the number as a string.
    let stated = member("expires_in").and_then(|secs| secs.text().trim_matches('"').parse::<f64>().ok());
    let lifetime =
        stated.filter(|secs| *secs >= 0.0).map(|secs| Duration::from_secs_f64(secs.min(MAX_LIFETIME_SECS.into())));
    // PostgreSQL stores no NUL.
    let scope = text("scope").map(|scope| scope.replace('\0', ""));
    Ok(Issued { header, tokens: Tokens { access_token, refresh_token }, scope, lifetime })
}

impl Denial {
    pub fn cause(&self, answer: &HttpAnswer) -> Cause {
        let is_among = |codes: &[&str]| self.error.as_deref().is_some_and(|code| codes.contains(&code));
        match answer.status.as_u16() {
            status if status >= 500 || is_among(&PASSING_ERRORS) => Cause::Passing,
            200..300 if self.error.is_none() => Cause::Passing,
            429 => Cause::Endpoint,
            _ if is_among(&GRANT_ERRORS) => Cause::Grant,
            _ if answer.retry_after.is_some() => Cause::Endpoint,
            _ if is_among(&SCOPE_ERRORS) => Cause::Scope,
            // RFC 6749 keeps this status for a client that failed to sign in, whatever code comes with it.
            401 => Cause::Client,
            200..300 | 400 | 403 | 422 => match self.error.as_deref() {
                _ if self.error.is_none() || is_among(&CLIENT_ERRORS) => Cause::Client,
                Some("invalid_request") => Cause::Form,
                _ => Cause::Other,
            },
            _ => Cause::Endpoint,
        }
    }
}

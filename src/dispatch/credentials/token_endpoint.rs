//! Asks an OAuth2 token endpoint for a token, in the form that it takes. No failure quotes its answer.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;

use crate::base::json::Document;
use crate::dispatch::answer::HttpAnswer;
use crate::dispatch::http::read::ReadLimits;
use crate::dispatch::http::{ESCAPED, Exchange, FORM, common_headers};
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::tool::auth::ClientAuth;
use crate::model::tool::headers;

const MAX_ANSWER_BYTES: usize = 64 << 10;
const UNSTATED_LIFETIME_SECS: f64 = 300.0;
const MAX_LIFETIME_SECS: f64 = 86_400.0;

pub struct TokenEndpoint {
    url: ToolUrl,
    client_id: String,
    client_secret: String,
    /// The ways to try, with the one that last worked first.
    ways: Mutex<Vec<ClientAuth>>,
}

pub struct Issued {
    /// The `Authorization` header.
    pub header: HeaderValue,
    pub lifetime: Duration,
}

pub enum NotIssued {
    /// The endpoint said no, and would again.
    Refused(Failure),
    /// It is down or broken, which may pass at any moment.
    Failed(Failure),
    /// The call's deadline, the guard or a shortage of the gateway's got in the way.
    NotItsFault(Failure),
}

impl TokenEndpoint {
    pub fn new(url: ToolUrl, client_id: &str, client_secret: &str, client_auth: Option<ClientAuth>) -> Self {
        let escaping_matters = [client_id, client_secret].iter().any(|text| escaped(text) != *text);
        let is_worth_trying = |way: &ClientAuth| match client_auth {
            Some(chosen) => *way == chosen,
            None => *way != ClientAuth::BasicRaw || escaping_matters,
        };
        let ways = Mutex::new(ClientAuth::ALL.iter().copied().filter(is_worth_trying).collect());
        Self { url, client_id: client_id.to_owned(), client_secret: client_secret.to_owned(), ways }
    }

    /// `grant` is the form, without the client's credentials.
    pub async fn fetch(&self, exchange: &mut Exchange<'_>, grant: &str) -> Result<Issued, NotIssued> {
        let ways = self.ways.lock().clone();
        let mut first_refusal = None;
        for way in ways {
            let answer = self.request(exchange, grant, way).await?;
            let error = match read_answer(&answer) {
                Ok(issued) => {
                    self.ways.lock().sort_by_key(|other| *other != way);
                    return Ok(issued);
                }
                Err(error) => error,
            };
            let failure = Failure { retry_after: answer.retry_after, ..without_token(&answer) };
            match (answer.status.as_u16(), error.as_deref()) {
                (500.., _) | (200..300, None) => return Err(NotIssued::Failed(failure)),
                // Only a client that the endpoint has recognised gets these.
                (_, Some("invalid_scope" | "invalid_target")) => return Err(NotIssued::Refused(failure)),
                (200..300 | 400 | 401 | 403 | 422, _) if failure.retry_after.is_none() => {
                    first_refusal.get_or_insert(failure);
                }
                _ => return Err(NotIssued::Refused(failure)),
            }
        }
        Err(NotIssued::Refused(first_refusal.expect("there is at least one way")))
    }

    async fn request(
        &self,
        exchange: &mut Exchange<'_>,
        grant: &str,
        way: ClientAuth,
    ) -> Result<HttpAnswer, NotIssued> {
        let Self { url, client_id: id, client_secret: secret, .. } = self;
        let (body, basic) = match way {
            ClientAuth::Basic => (grant.to_owned(), Some(format!("{}:{}", escaped(id), escaped(secret)))),
            ClientAuth::BasicRaw => (grant.to_owned(), Some(format!("{id}:{secret}"))),
            ClientAuth::Form => (format!("{grant}&{}", form([("client_id", &**id), ("client_secret", secret)])), None),
        };
        let mut headers = common_headers();
        headers.insert(CONTENT_TYPE, FORM);
        if let Some(basic) = basic {
            let value = format!("Basic {}", BASE64_STANDARD.encode(basic)).parse().expect("base64 is ASCII");
            headers.insert(AUTHORIZATION, sensitive(value));
        }
        let mut request = Outbound {
            org: exchange.org_id,
            origin: &url.origin,
            identity: None,
            method: Method::POST,
            target: url.target.clone(),
            headers,
            header_case: None,
            body: Some(body.into()),
            is_safe: true,
        };
        // A flag of its own, because reaching the token endpoint does not mean that the tool may have the call.
        let in_doubt = &AtomicBool::new(false);
        let (memory, own_delay) = (&mut *exchange.limits.memory, &mut *exchange.limits.own_delay);
        let limits = ReadLimits { text_bytes: MAX_ANSWER_BYTES, memory, own_delay, ..exchange.limits };
        Exchange { in_doubt, limits, ..*exchange }.fetch(&mut request).await.map_err(unanswered)
    }
}

pub fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs: Vec<_> =
        fields.into_iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value))).collect();
    pairs.join("&")
}

pub fn late() -> Failure {
    Failure::not_sent(Outcome::Timeout, "The tool's token endpoint did not answer in time")
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The error is OAuth's error code, if the answer has one. Some servers give it under a 200.
fn read_answer(answer: &HttpAnswer) -> Result<Issued, Option<String>> {
    let document = Document::parse(answer.text.as_bytes()).map_err(|_| None)?;
    let text = |name| document.root().get(name)?.as_str().filter(|text| !text.is_empty());
    let token = text("access_token").filter(|_| answer.status.is_success());
    let header = token.and_then(|token| headers::parse_value(&format!("Bearer {token}")));
    let header = sensitive(header.ok_or_else(|| text("error").map(Into::into))?);
    // Some servers write the number as a string.
    let stated = document.root().get("expires_in").and_then(|secs| secs.text().trim_matches('"').parse::<f64>().ok());
    let secs = stated.filter(|secs| *secs >= 0.0).unwrap_or(UNSTATED_LIFETIME_SECS).min(MAX_LIFETIME_SECS);
    Ok(Issued { header, lifetime: Duration::from_secs_f64(secs) })
}

fn sensitive(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}

fn without_token(answer: &HttpAnswer) -> Failure {
    match answer.status.is_success() {
        true => failed("gave no usable access_token"),
        false => failed(format_args!("answered HTTP {}", answer.status.as_u16())),
    }
}

/// Restates the token request's failure as the call's, of which nothing was sent.
fn unanswered(report: Report) -> NotIssued {
    let failure = *report.failure.expect("a request without an answer has failed");
    NotIssued::NotItsFault(match failure.outcome {
        _ if failure.own_fault => {
            let clause = "The tool could not sign in, because the gateway is short of open files or memory";
            Failure { own_fault: true, ..Failure::not_sent(Outcome::Unreachable, clause) }
        }
        Outcome::Timeout => late(),
        Outcome::Blocked => Failure::not_sent(Outcome::Blocked, "The tool's token_url is not allowed"),
        other => {
            let restated = failed(format_args!("failed ({})", other.name()));
            return NotIssued::Failed(Failure { connection_failed: failure.connection_failed, ..restated });
        }
    })
}

fn failed(how: impl std::fmt::Display) -> Failure {
    Failure::not_sent(Outcome::AuthFailed, format_args!("The tool could not sign in: its token endpoint {how}"))
}

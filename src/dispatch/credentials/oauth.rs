//! OAuth2 client credentials: one cached token per tool and replica.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use percent_encoding::utf8_percent_encode;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::base::json::Document;
use crate::dispatch::answer::HttpAnswer;
use crate::dispatch::http::read::ReadLimits;
use crate::dispatch::http::{ESCAPED, Exchange, FORM, common_headers};
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::tool::headers;

const MAX_ANSWER_BYTES: usize = 64 << 10;
const UNSTATED_LIFETIME_SECS: f64 = 300.0;
const MAX_LIFETIME_SECS: f64 = 86_400.0;

pub struct OAuth {
    url: ToolUrl,
    grant: String,
    /// Form-encoded, as both ways of sending them require.
    client_id: String,
    client_secret: String,
    /// RFC 6749 has servers take HTTP Basic, but some take credentials only in the body.
    credentials_in_body: AtomicBool,
    /// Held while fetching, so that many callers cause one request.
    latest: Mutex<Latest>,
}

enum Latest {
    None,
    Token { header: HeaderValue, renew_at: Instant },
    Failed { failure: Failure, at: Instant },
}

impl OAuth {
    pub fn new(url: ToolUrl, client_id: &str, client_secret: &str, scope: Option<&str>) -> Self {
        let encoded = |text| utf8_percent_encode(text, ESCAPED).to_string();
        let scope = scope.map(|scope| format!("&scope={}", encoded(scope))).unwrap_or_default();
        Self {
            url,
            grant: format!("grant_type=client_credentials{scope}"),
            client_id: encoded(client_id),
            client_secret: encoded(client_secret),
            credentials_in_body: AtomicBool::new(false),
            latest: Mutex::new(Latest::None),
        }
    }

    /// The `Authorization` header. No failure quotes the token endpoint's answer.
    pub async fn bearer(&self, exchange: &mut Exchange<'_>) -> Result<HeaderValue, Failure> {
        let asked_at = Instant::now();
        let mut latest = timeout_at(exchange.deadline, self.latest.lock()).await.map_err(|_| late())?;
        match &*latest {
            Latest::Token { header, renew_at } if asked_at < *renew_at => return Ok(header.clone()),
            // Calls that waited for a token request share its failure. A timeout is the exception, since they may
            // have more time left than the call that made the request.
            Latest::Failed { failure, at } if asked_at < *at && failure.outcome != Outcome::Timeout => {
                return Err(failure.clone());
            }
            _ => {}
        }
        let requested_at = Instant::now();
        match self.fetch(exchange).await {
            Ok((header, lifetime)) => {
                let margin = (lifetime / 10).min(Duration::from_secs(60));
                *latest = Latest::Token {
                    header: header.clone(),
                    renew_at: (requested_at + lifetime - margin).max(Instant::now()),
                };
                Ok(header)
            }
            Err(failure) => {
                *latest = Latest::Failed { failure: failure.clone(), at: Instant::now() };
                Err(failure)
            }
        }
    }

    /// Drops a token that the endpoint refused, unless another call has replaced it already.
    pub async fn forget(&self, refused: &HeaderValue, deadline: Instant) {
        if let Ok(mut latest) = timeout_at(deadline, self.latest.lock()).await
            && matches!(&*latest, Latest::Token { header, .. } if header == refused)
        {
            *latest = Latest::None;
        }
    }

    async fn fetch(&self, exchange: &mut Exchange<'_>) -> Result<(HeaderValue, Duration), Failure> {
        let mut in_body = self.credentials_in_body.load(Relaxed);
        let mut answer = self.request(exchange, in_body).await?;
        if matches!(answer.status.as_u16(), 400 | 401) {
            in_body = !in_body;
            answer = self.request(exchange, in_body).await?;
        }
        if !answer.status.is_success() {
            return Err(failed(format_args!("answered HTTP {}", answer.status.as_u16())));
        }
        self.credentials_in_body.store(in_body, Relaxed);
        read_token(&answer.text).ok_or_else(|| failed("gave no usable access_token"))
    }

    async fn request(&self, exchange: &mut Exchange<'_>, in_body: bool) -> Result<HttpAnswer, Failure> {
        let Self { url, grant, client_id, client_secret, .. } = self;
        let mut headers = common_headers();
        headers.insert(CONTENT_TYPE, FORM);
        let body = if in_body {
            format!("{grant}&client_id={client_id}&client_secret={client_secret}")
        } else {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{client_id}:{client_secret}")));
            headers.insert(AUTHORIZATION, sensitive(basic.parse().expect("base64 is ASCII")));
            grant.clone()
        };
        let mut request = Outbound {
            org: exchange.org_id,
            origin: &url.origin,
            identity: None,
            method: Method::POST,
            target: url.target.clone(),
            headers,
            body: Some(body.into()),
        };
        // A flag of its own, because reaching the token endpoint does not mean that the tool may have the call.
        let in_doubt = &AtomicBool::new(false);
        let (memory, own_delay) = (&mut *exchange.limits.memory, &mut *exchange.limits.own_delay);
        let limits = ReadLimits { text_bytes: MAX_ANSWER_BYTES, memory, own_delay, ..exchange.limits };
        Exchange { in_doubt, limits, ..*exchange }.fetch(&mut request).await.map_err(request_failed)
    }
}

fn read_token(answer: &str) -> Option<(HeaderValue, Duration)> {
    let document = Document::parse(answer.as_bytes()).ok()?;
    let token = document.root().get("access_token")?.as_str().filter(|token| !token.is_empty())?;
    // Some servers write the number as a string.
    let stated = document.root().get("expires_in").and_then(|secs| secs.text().trim_matches('"').parse::<f64>().ok());
    let secs = stated.filter(|secs| *secs >= 0.0).unwrap_or(UNSTATED_LIFETIME_SECS).min(MAX_LIFETIME_SECS);
    Some((sensitive(headers::parse_value(&format!("Bearer {token}"))?), Duration::from_secs_f64(secs)))
}

fn sensitive(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}

/// Restates the token request's failure as the call's, of which nothing was sent.
fn request_failed(report: Report) -> Failure {
    match report.outcome() {
        Outcome::Timeout => late(),
        Outcome::Blocked => Failure::not_sent(Outcome::Blocked, "The tool's token_url is not allowed"),
        other => Failure {
            connection_failed: report.failure.as_ref().is_some_and(|failure| failure.connection_failed),
            own_fault: report.failure.is_some_and(|failure| failure.own_fault),
            ..failed(format_args!("failed ({})", other.name()))
        },
    }
}

fn failed(how: impl std::fmt::Display) -> Failure {
    Failure::not_sent(Outcome::AuthFailed, format_args!("The tool could not sign in: its token endpoint {how}"))
}

fn late() -> Failure {
    Failure::not_sent(Outcome::Timeout, "The tool's token endpoint did not answer in time")
}

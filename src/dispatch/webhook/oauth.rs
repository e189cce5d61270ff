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

use super::Exchange;
use super::exchange::Answer;
use super::mapped::{ESCAPED, FORM};
use crate::base::json::Document;
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::outcome::{Outcome, Report};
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
    Failure { report: Box<Report>, at: Instant },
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
    pub async fn bearer(&self, exchange: &mut Exchange<'_>, org: &str) -> Result<HeaderValue, Report> {
        let asked_at = Instant::now();
        let mut latest = timeout_at(exchange.deadline, self.latest.lock()).await.map_err(|_| late())?;
        match &*latest {
            Latest::Token { header, renew_at } if asked_at < *renew_at => return Ok(header.clone()),
            // Those who waited for a request share its failure, unless that was only its caller's deadline.
            Latest::Failure { report, at } if asked_at < *at && report.outcome != Outcome::Timeout => {
                return Err(Report::clone(report));
            }
            _ => {}
        }
        let requested_at = Instant::now();
        match self.fetch(exchange, org).await {
            Ok((header, lifetime)) => {
                let margin = (lifetime / 10).min(Duration::from_secs(60));
                *latest = Latest::Token {
                    header: header.clone(),
                    renew_at: (requested_at + lifetime - margin).max(Instant::now()),
                };
                Ok(header)
            }
            Err(report) => {
                *latest = Latest::Failure { report: Box::new(report.clone()), at: Instant::now() };
                Err(report)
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

    async fn fetch(&self, exchange: &mut Exchange<'_>, org: &str) -> Result<(HeaderValue, Duration), Report> {
        let mut in_body = self.credentials_in_body.load(Relaxed);
        let mut answer = self.request(exchange, org, in_body).await?;
        if matches!(answer.head.status.as_u16(), 400 | 401) {
            in_body = !in_body;
            answer = self.request(exchange, org, in_body).await?;
        }
        if !answer.head.status.is_success() {
            return Err(failed(format_args!("answered HTTP {}", answer.head.status.as_u16())));
        }
        self.credentials_in_body.store(in_body, Relaxed);
        read_token(&answer.body.text).ok_or_else(|| failed("gave no usable access_token"))
    }

    async fn request(&self, exchange: &mut Exchange<'_>, org: &str, in_body: bool) -> Result<Box<Answer>, Report> {
        let Self { url, grant, client_id, client_secret, .. } = self;
        let mut headers = super::common_headers();
        headers.insert(CONTENT_TYPE, FORM);
        let body = if in_body {
            format!("{grant}&client_id={client_id}&client_secret={client_secret}")
        } else {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{client_id}:{client_secret}")));
            headers.insert(AUTHORIZATION, sensitive(basic.parse().expect("base64 is ASCII")));
            grant.clone()
        };
        let mut request = Outbound {
            org,
            origin: &url.origin,
            identity: None,
            method: Method::POST,
            target: url.target.clone(),
            headers,
            body: Some(body.into()),
        };
        // Reaching the token endpoint puts the call itself in no doubt.
        let mut exchange = Exchange { in_doubt: &AtomicBool::new(false), memory: exchange.memory, ..*exchange };
        exchange.fetch(&mut request, MAX_ANSWER_BYTES).await.map_err(|failure| match failure.outcome {
            Outcome::Timeout => late(),
            Outcome::Blocked => {
                Report::not_sent(Outcome::Blocked, "The tool's token_url is not allowed, so nothing was sent")
            }
            other => {
                Report { transport_fault: failure.transport_fault, ..failed(format_args!("failed ({})", other.name())) }
            }
        })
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

fn failed(how: impl std::fmt::Display) -> Report {
    Report::not_sent(
        Outcome::AuthFailed,
        format_args!("The tool could not sign in: its token endpoint {how}, so nothing was sent"),
    )
}

fn late() -> Report {
    Report::not_sent(Outcome::Timeout, "The tool's token endpoint did not answer in time; nothing was sent")
}

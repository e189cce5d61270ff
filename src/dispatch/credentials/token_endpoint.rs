//! Asks an OAuth2 token endpoint for a token, in the form that it takes. No failure's sentence quotes its answer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use tokio::time::Instant;

use super::token_answer::{self, Cause, Issued, NotIssued};
use crate::dispatch::answer::HttpAnswer;
use crate::dispatch::http::standalone::{RESERVED_BYTES, Standalone};
use crate::dispatch::http::{ESCAPED, Exchange, FORM, IDENTITY, JSON, Peer, common_headers};
use crate::dispatch::redact::Secrets;
use crate::infra::egress::{Client, Origin, Outbound, Priority, ToolUrl};
use crate::infra::tenant::Tenant;
use crate::model::failure::Failure;
use crate::model::grant::Consent;
use crate::model::outcome::Outcome;
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::tool::auth::{Auth, AuthSecrets, ClientAuth};

const MAX_ANSWER_BYTES: usize = RESERVED_BYTES;
/// For a request that no call's deadline covers. A stopping replica waits longer than this.
const OWN_TIMEOUT: Duration = Duration::from_secs(25);

pub struct TokenEndpoint {
    url: ToolUrl,
    client_id: Option<String>,
    client_secret: Option<String>,
    /// The fields that every form has, each after an `&`.
    more_fields: String,
    ways: Mutex<Ways>,
}

/// The ways of naming the client that are worth trying.
#[derive(Clone)]
struct Ways {
    in_order: Vec<ClientAuth>,
    /// It is also the first of them.
    last_worked: Option<ClientAuth>,
}

#[derive(Clone, Copy)]
pub enum TokenRequest<'a> {
    ClientCredentials,
    Assertion(&'a str),
    Code(&'a str, &'a Consent),
    Refresh(&'a str),
}

impl TokenEndpoint {
    /// `None` for a type of `auth` that has none, and until one is discovered.
    pub fn of(auth: &Auth, secrets: &AuthSecrets) -> Result<Option<Self>, Refusal> {
        let main = Some(&secrets.main).filter(|secret| !secret.is_empty());
        let (token_url, client_id, client_secret, scope, params, client_auth) = match auth {
            Auth::Oauth2ClientCredentials { token_url, client_id, scope, params, client_auth } => {
                (token_url, Some(client_id), main, scope.as_ref(), params, client_auth)
            }
            Auth::Oauth2JwtBearer { token_url, client_id, scope, params, client_auth, .. } => {
                (token_url, client_id.as_ref(), secrets.client_secret.as_ref(), scope.as_ref(), params, client_auth)
            }
            // Its scope is asked for with the person's consent.
            Auth::Oauth2User { token_url: Some(token_url), client_id: Some(id), params, client_auth, .. } => {
                (token_url, Some(id), main, None, params, client_auth)
            }
            Auth::Oauth2User { .. } => return Ok(None),
            Auth::Bearer {} | Auth::Basic { .. } | Auth::ApiKey { .. } | Auth::Mtls { .. } | Auth::UserToken {} => {
                return Ok(None);
            }
        };
        let escaping_matters = client_id.into_iter().chain(client_secret).any(|text| escaped(text) != *text);
        let is_worth_trying = |way: &ClientAuth| match client_auth {
            Some(chosen) => way == chosen,
            None if client_secret.is_none() => *way == ClientAuth::Form,
            None => *way != ClientAuth::BasicRaw || escaping_matters,
        };
        let in_order = ClientAuth::ALL.iter().copied().filter(is_worth_trying).collect();
        let fields =
            scope.map(|scope| ("scope", scope)).into_iter().chain(params.iter().map(|(name, value)| (&**name, value)));
        Ok(Some(Self {
            url: ToolUrl::parse_field("auth.token_url", token_url)?,
            client_id: client_id.cloned(),
            client_secret: client_secret.cloned(),
            more_fields: fields.map(|(name, value)| field(name, value)).collect(),
            ways: Mutex::new(Ways { in_order, last_worked: None }),
        }))
    }

    pub fn origin(&self) -> &Origin {
        &self.url.origin
    }

    /// For a person's tokens, which must not be lost to one call's deadline or to a shortage of memory.
    pub async fn fetch_apart(
        &self,
        client: &Arc<Client>,
        tenant: &Tenant,
        request: TokenRequest<'_>,
    ) -> Result<Issued, NotIssued> {
        let mut standalone = Standalone::new(client, tenant);
        let mut exchange = standalone.exchange(Peer::Endpoint, Instant::now() + OWN_TIMEOUT, MAX_ANSWER_BYTES);
        self.fetch(&mut exchange, request).await
    }

    pub async fn fetch(&self, exchange: &mut Exchange<'_>, request: TokenRequest<'_>) -> Result<Issued, NotIssued> {
        let (Ways { in_order, last_worked }, form) = (self.ways.lock().clone(), request.form() + &self.more_fields);
        let is_a_persons = matches!(request, TokenRequest::Code(..) | TokenRequest::Refresh(_));
        let mut denials = Vec::new();
        for way in in_order {
            let answer = self.send(exchange, &form, way).await?;
            let denial = match token_answer::read(&answer) {
                Ok(issued) => {
                    let mut ways = self.ways.lock();
                    ways.in_order.sort_by_key(|other| *other != way);
                    ways.last_worked = Some(way);
                    return Ok(issued);
                }
                Err(denial) => denial,
            };
            let oauth_error =
                denial.error.as_deref().filter(|code| !self.holds_a_secret(code, request)).map(Into::into);
            let failure = Failure { retry_after: answer.retry_after, oauth_error, ..without_token(&answer) };
            match (denial.cause(&answer), denial.refresh_token) {
                (_, Some(token)) => return Err(NotIssued::OnlyRefreshToken(failure, token)),
                (Cause::Passing, _) => return Err(NotIssued::Failed(failure)),
                (Cause::Endpoint, _) => return Err(NotIssued::Refused(failure)),
                // In these three cases the endpoint has recognised the client, so no other way of naming it is tried.
                (Cause::Scope, _) => return Err(NotIssued::Denied(failure)),
                (Cause::Grant, _) if is_a_persons => return Err(NotIssued::Denied(failure)),
                (Cause::Form | Cause::Other, _) if is_a_persons && last_worked == Some(way) => {
                    return Err(NotIssued::Denied(failure));
                }
                (cause, _) => denials.push((cause, failure)),
            }
        }
        // A way that the endpoint does not take is blamed on the client or the form, so any other error is its verdict.
        let first =
            |wanted: Cause| denials.iter().find(|(cause, _)| *cause == wanted).map(|(_, failure)| failure.clone());
        Err(match (first(Cause::Other).filter(|_| is_a_persons), first(Cause::Client)) {
            (Some(failure), _) => NotIssued::Denied(failure),
            (None, Some(failure)) => NotIssued::Refused(failure),
            (None, None) => NotIssued::Denied(denials.swap_remove(0).1),
        })
    }

    async fn send(&self, exchange: &mut Exchange<'_>, form: &str, way: ClientAuth) -> Result<HttpAnswer, NotIssued> {
        let (id, secret) = (self.client_id.as_deref(), self.client_secret.as_deref());
        let (mut body, mut headers) = (form.to_owned(), common_headers());
        let basic = |encode: fn(&str) -> String| {
            let pair = [id, secret].map(|part| encode(part.unwrap_or_default())).join(":");
            let mut value =
                HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).expect("it is ASCII");
            value.set_sensitive(true);
            value
        };
        match way {
            ClientAuth::Basic => headers.extend([(AUTHORIZATION, basic(escaped))]),
            ClientAuth::BasicRaw => headers.extend([(AUTHORIZATION, basic(str::to_owned))]),
            ClientAuth::Form => {
                body.extend(id.map(|id| field("client_id", id)));
                body.extend(secret.map(|secret| field("client_secret", secret)));
            }
        }
        headers.insert(CONTENT_TYPE, FORM);
        // GitHub answers with a form unless it is asked for JSON.
        headers.insert(ACCEPT, JSON);
        // Decompressing takes memory that can be refused, and a refresh token must not be lost to that.
        headers.insert(ACCEPT_ENCODING, IDENTITY);
        let request = Outbound::new(exchange.org_id(), Method::POST, &self.url, headers);
        let mut request = Outbound { body: Some(body.into()), is_safe: true, priority: Priority::Spare, ..request };
        let in_doubt = AtomicBool::new(false);
        let mut aside = Exchange { peer: Peer::Endpoint, secrets: Secrets::default(), ..exchange.aside(&in_doubt) };
        aside.limits.text_bytes = MAX_ANSWER_BYTES;
        aside.fetch(&mut request).await.map_err(unanswered)
    }

    /// An endpoint could put anything in `error`, even a secret that it was sent.
    fn holds_a_secret(&self, code: &str, request: TokenRequest) -> bool {
        let mut sent = Secrets::default();
        self.client_secret.iter().for_each(|secret| sent.add(secret));
        if let TokenRequest::Refresh(token) = request {
            sent.add(token);
        }
        sent.redact(&mut code.to_owned(), true)
    }
}

impl TokenRequest<'_> {
    fn form(self) -> String {
        let (grant_type, fields): (_, &[_]) = match self {
            Self::ClientCredentials => ("client_credentials", &[]),
            Self::Assertion(jwt) => ("urn:ietf:params:oauth:grant-type:jwt-bearer", &[("assertion", jwt)]),
            Self::Code(code, Consent { code_verifier, redirect_uri, .. }) => (
                "authorization_code",
                &[("code", code), ("redirect_uri", redirect_uri), ("code_verifier", code_verifier)],
            ),
            Self::Refresh(token) => ("refresh_token", &[("refresh_token", token)]),
        };
        fields
            .iter()
            .fold(format!("grant_type={}", escaped(grant_type)), |form, (name, value)| form + &field(name, value))
    }
}

pub fn late() -> Failure {
    Failure::not_sent(Outcome::Timeout, "The tool's token endpoint did not answer in time")
}

/// With the `&` that goes before it.
pub fn field(name: &str, value: &str) -> String {
    format!("&{}={}", escaped(name), escaped(value))
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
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
        _ if failure.proxy_failed => failure,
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

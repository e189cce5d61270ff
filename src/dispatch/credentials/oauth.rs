//! A token of the client's own, by its credentials or by an assertion. Each replica keeps one for each integration, or
//! for each tool that has none.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::assertion::Assertion;
use super::pacing::{BackOff, Replacements, renewal_deadline, renewal_margin};
use super::token_answer::{Issued, NotIssued};
use super::token_endpoint::{TokenEndpoint, TokenRequest, late};
use crate::dispatch::answer::HttpAnswer;
use crate::dispatch::http::Exchange;
use crate::infra::egress::Outbound;
use crate::model::failure::Failure;
use crate::model::outcome::Reach;
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::tool::Delivery;
use crate::model::tool::auth::{Auth, AuthSecrets};

/// The pause after each failed request in a row.
const PAUSES_SECS: [u64; 8] = [0, 1, 2, 4, 8, 15, 30, 60];
/// A refusal will not pass by itself, so it skips the shortest pauses.
const FIRST_AFTER_REFUSAL: usize = 2;
const UNSTATED_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);
/// Warming renews a token that will be due within this time, or within a quarter of its life if that is less.
const WARM_FOR: Duration = Duration::from_secs(300);

pub struct OAuth {
    endpoint: TokenEndpoint,
    assertion: Option<Arc<Assertion>>,
    token: Mutex<Option<Token>>,
    /// Held while fetching, so that many callers cause one request.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With its place in [`PAUSES_SECS`].
    back_off: Option<(BackOff, usize)>,
    replacements: Replacements,
}

struct Token {
    header: HeaderValue,
    warm_until: Instant,
    renew_at: Instant,
    expires_at: Instant,
}

impl OAuth {
    pub fn new(auth: &Auth, secrets: &AuthSecrets) -> Result<Self, Refusal> {
        let mut assertion = None;
        if let Auth::Oauth2JwtBearer { token_url, issuer, subject, audience, key_id, claims, .. } = auth {
            let parties = [
                ("iss", issuer),
                ("sub", subject.as_ref().unwrap_or(issuer)),
                ("aud", audience.as_ref().unwrap_or(token_url)),
            ];
            let parties = parties.into_iter().map(|(name, value)| (name.to_owned(), value.as_str().into()));
            let claims = parties.chain(claims.clone()).collect();
            assertion = Some(Arc::new(Assertion::new(&secrets.main, key_id.as_deref(), claims)?));
        }
        let endpoint = TokenEndpoint::of(auth, secrets)?.ok_or_else(Refusal::internal)?;
        Ok(Self { endpoint, assertion, token: Mutex::default(), state: Default::default() })
    }

    /// A 401 says that the request was not acted on, so it is sent once more if there is a new token to be had.
    pub async fn send(&self, exchange: &mut Exchange<'_>, request: &mut Outbound<'_>) -> Result<HttpAnswer, Report> {
        let was_in_doubt = exchange.in_doubt.load(Relaxed);
        let bearer = self.sign_in(exchange, request).await?;
        let answer = exchange.fetch(&mut request.clone()).await?;
        let is_replaced = answer.status == StatusCode::UNAUTHORIZED && self.replace(&bearer, exchange.deadline).await;
        if !is_replaced || exchange.delivery == Delivery::AtMostOnce {
            return Ok(answer);
        }
        exchange.in_doubt.store(was_in_doubt, Relaxed);
        self.sign_in(exchange, request).await?;
        exchange.fetch(request).await
    }

    pub fn needs_warming(&self) -> bool {
        self.header_before(|token| token.warm_until, Instant::now()).is_none()
    }

    /// A failure that may pass starts no pause, since that would fail the next call unasked.
    pub async fn warm(&self, exchange: &mut Exchange<'_>) {
        let (Ok(mut state), requested_at) = (self.state.try_lock(), Instant::now()) else { return };
        if state.back_off.as_ref().is_some_and(|(back_off, _)| requested_at < back_off.ends_at(false)) {
            return;
        }
        match self.fetch(exchange).await {
            Err(NotIssued::NotItsFault(_) | NotIssued::Failed(Failure { retry_after: None, .. })) => {}
            fetched => drop(self.settle(&mut state, fetched, requested_at)),
        }
    }

    async fn sign_in(&self, exchange: &mut Exchange<'_>, request: &mut Outbound<'_>) -> Result<HeaderValue, Failure> {
        let bearer = self.bearer(exchange).await?;
        exchange.secrets.add(&String::from_utf8_lossy(&bearer.as_bytes()["Bearer ".len()..]));
        request.headers.insert(AUTHORIZATION, bearer.clone());
        Ok(bearer)
    }

    /// The `Authorization` header.
    async fn bearer(&self, exchange: &mut Exchange<'_>) -> Result<HeaderValue, Failure> {
        let asked_at = Instant::now();
        let fresh = || self.header_before(|token| token.renew_at, asked_at);
        if let Some(header) = fresh() {
            return Ok(header);
        }
        let mut locking = pin!(self.state.lock());
        let mut state = match timeout_at(renewal_deadline(asked_at, exchange.deadline), &mut locking).await {
            Ok(state) => state,
            Err(_) => match self.unexpired() {
                Some(header) => return Ok(header),
                None => {
                    let state = timeout_at(exchange.deadline, locking).await;
                    state.map_err(|_| exchange.waited_too_long(self.endpoint.origin(), late()))?
                }
            },
        };
        if let Some(header) = fresh() {
            return Ok(header);
        }
        let is_test = exchange.call.is_some_and(|call| call.test);
        let failure = match state.back_off.as_ref().filter(|(back_off, _)| asked_at < back_off.ends_at(is_test)) {
            Some((back_off, _)) => back_off.failure(),
            None => match self.renew(&mut state, exchange).await {
                Ok(header) => return Ok(header),
                Err(failure) => failure,
            },
        };
        // A token is renewed early, so the old one may still be good.
        self.unexpired().filter(|_| Instant::now() < exchange.deadline).ok_or(failure)
    }

    fn header_before(&self, end: fn(&Token) -> Instant, now: Instant) -> Option<HeaderValue> {
        self.token.lock().as_ref().filter(|token| now < end(token)).map(|token| token.header.clone())
    }

    fn unexpired(&self) -> Option<HeaderValue> {
        self.header_before(|token| token.expires_at, Instant::now())
    }

    /// Drops a token that the API refused, unless the last ones did no better. Says whether the next will be another.
    async fn replace(&self, refused: &HeaderValue, deadline: Instant) -> bool {
        let Ok(mut state) = timeout_at(deadline, self.state.lock()).await else { return false };
        let mut token = self.token.lock();
        if token.as_ref().is_none_or(|token| token.header != refused) {
            return true;
        }
        let may_replace = state.replacements.take_one();
        token.take_if(|_| may_replace);
        may_replace
    }

    async fn renew(&self, state: &mut State, exchange: &mut Exchange<'_>) -> Result<HeaderValue, Failure> {
        let (requested_at, deadline, is_renewal) = (Instant::now(), exchange.deadline, self.unexpired().is_some());
        if is_renewal {
            exchange.deadline = renewal_deadline(requested_at, deadline);
        }
        let fetched = self.fetch(exchange).await;
        exchange.deadline = deadline;
        self.settle(state, fetched, requested_at)
    }

    fn settle(
        &self,
        state: &mut State,
        fetched: Result<Issued, NotIssued>,
        requested_at: Instant,
    ) -> Result<HeaderValue, Failure> {
        match fetched {
            Ok(Issued { header, lifetime, .. }) => {
                *self.token.lock() = Some(state.keep(header.clone(), lifetime, requested_at));
                Ok(header)
            }
            Err(NotIssued::Denied(failure) | NotIssued::Refused(failure)) => {
                Err(state.back_off(failure, FIRST_AFTER_REFUSAL))
            }
            Err(NotIssued::Failed(failure) | NotIssued::OnlyRefreshToken(failure, _)) => {
                Err(state.back_off(failure, 0))
            }
            Err(NotIssued::NotItsFault(failure)) => {
                // The old token is used to its end, or every call would wait for a renewal of its own.
                if let Some(token) = &mut *self.token.lock() {
                    token.renew_at = token.expires_at;
                }
                Err(failure)
            }
        }
    }

    async fn fetch(&self, exchange: &mut Exchange<'_>) -> Result<Issued, NotIssued> {
        let Some(assertion) = self.assertion.clone() else {
            return self.endpoint.fetch(exchange, TokenRequest::ClientCredentials).await;
        };
        let signing = exchange.limits.own_delay.heavy(exchange.limits.lane, move || assertion.sign());
        let signed = timeout_at(exchange.deadline, signing).await;
        let signed = signed.map_err(|_| NotIssued::NotItsFault(Failure::too_busy(Reach::NotSent)))?;
        self.endpoint.fetch(exchange, TokenRequest::Assertion(&signed)).await
    }
}

impl State {
    fn keep(&mut self, header: HeaderValue, lifetime: Option<Duration>, requested_at: Instant) -> Token {
        self.back_off = None;
        let lifetime = lifetime.unwrap_or(UNSTATED_LIFETIME).min(MAX_LIFETIME);
        let expires_at = requested_at + lifetime;
        // The calls that waited for it get it, however short its life.
        let renew_at = (expires_at - renewal_margin(lifetime)).max(Instant::now());
        Token { header, warm_until: renew_at - WARM_FOR.min(lifetime / 4), renew_at, expires_at }
    }

    fn back_off(&mut self, failure: Failure, least_step: usize) -> Failure {
        let step =
            self.back_off.as_ref().map_or(0, |(_, earlier)| earlier + 1).clamp(least_step, PAUSES_SECS.len() - 1);
        self.back_off.insert((BackOff::new(failure, PAUSES_SECS[step]), step)).0.failure()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_minute_and_start_again_after_a_token() {
        let mut state = State::default();
        let pause = |state: &mut State, least_step| {
            state.back_off(late(), least_step);
            let (back_off, _) = state.back_off.as_ref().unwrap();
            (back_off.ends_at(false) - back_off.failed_at).as_secs()
        };
        assert_eq!([FIRST_AFTER_REFUSAL; 7].map(|step| pause(&mut state, step)), [2, 4, 8, 15, 30, 60, 60]);
        state.keep(HeaderValue::from_static("Bearer a"), Some(Duration::ZERO), Instant::now());
        assert_eq!([0; 3].map(|step| pause(&mut state, step)), [0, 1, 2]);
    }
}

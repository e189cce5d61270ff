//! OAuth2 client credentials: one cached token per tool and replica, and the pauses that spare the token endpoint.

use std::time::Duration;

use http::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::token_endpoint::{Issued, NotIssued, TokenEndpoint, late};
use crate::dispatch::http::Exchange;
use crate::model::failure::Failure;

/// The pause after each failed request in a row. A refusal starts further in, since it will not pass by itself.
const PAUSES_SECS: [u64; 8] = [0, 1, 2, 4, 8, 15, 30, 60];
const FIRST_AFTER_REFUSAL: usize = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A 401 replaces the token twice at once, and after that once in this time.
const REPLACEMENT_INTERVAL: Duration = Duration::from_secs(30);

pub struct OAuth {
    endpoint: TokenEndpoint,
    grant: String,
    /// Held while fetching, so that many callers cause one request.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    back_off: Option<BackOff>,
    /// When the replacements so far will have been paid for, at one for each interval.
    replacements_paid_at: Option<Instant>,
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
    expires_at: Instant,
}

struct BackOff {
    failure: Failure,
    /// Its place in [`PAUSES_SECS`].
    step: usize,
    failed_at: Instant,
}

impl OAuth {
    pub fn new(endpoint: TokenEndpoint, grant: String) -> Self {
        Self { endpoint, grant, state: Mutex::default() }
    }

    /// The `Authorization` header.
    pub async fn bearer(&self, exchange: &mut Exchange<'_>) -> Result<HeaderValue, Failure> {
        let asked_at = Instant::now();
        let mut state = timeout_at(exchange.deadline, self.state.lock()).await.map_err(|_| late())?;
        if let Some(token) = state.token.as_ref().filter(|token| asked_at < token.renew_at) {
            return Ok(token.header.clone());
        }
        // Someone who is mending the token endpoint wants a test to try at once.
        let is_test = exchange.invocation.test;
        let failure = match state.back_off.as_ref().filter(|back_off| asked_at < back_off.ends_at(is_test)) {
            Some(back_off) => back_off.failure(),
            None => {
                let requested_at = Instant::now();
                match self.endpoint.fetch(exchange, &self.grant).await {
                    Ok(issued) => return Ok(state.keep(issued, requested_at)),
                    Err(NotIssued::Refused(failure)) => state.back_off(failure, FIRST_AFTER_REFUSAL),
                    Err(NotIssued::Failed(failure)) => state.back_off(failure, 0),
                    Err(NotIssued::NotItsFault(failure)) => failure,
                }
            }
        };
        // A token is renewed early, so the old one may still be good.
        let unexpired = state.token.as_ref().filter(|token| Instant::now() < token.expires_at);
        unexpired.map(|token| token.header.clone()).ok_or(failure)
    }

    /// Drops a token that the API refused, unless the last ones did no better. Says whether the next will be another.
    pub async fn replace(&self, refused: &HeaderValue, deadline: Instant) -> bool {
        let Ok(mut state) = timeout_at(deadline, self.state.lock()).await else { return false };
        if state.token.as_ref().is_none_or(|token| token.header != refused) {
            return true;
        }
        let now = Instant::now();
        let paid_at = state.replacements_paid_at.map_or(now, |paid_at| paid_at.max(now));
        let may_replace = paid_at <= now + REPLACEMENT_INTERVAL;
        if may_replace {
            (state.token, state.replacements_paid_at) = (None, Some(paid_at + REPLACEMENT_INTERVAL));
        }
        may_replace
    }
}

impl State {
    fn keep(&mut self, Issued { header, lifetime }: Issued, requested_at: Instant) -> HeaderValue {
        let (expires_at, margin) = (requested_at + lifetime, (lifetime / 10).min(Duration::from_secs(60)));
        // The calls that waited for it get it, however short its life.
        let renew_at = (expires_at - margin).max(Instant::now());
        (self.token, self.back_off) = (Some(Token { header: header.clone(), renew_at, expires_at }), None);
        header
    }

    fn back_off(&mut self, failure: Failure, least_step: usize) -> Failure {
        let step =
            self.back_off.as_ref().map_or(0, |earlier| earlier.step + 1).clamp(least_step, PAUSES_SECS.len() - 1);
        self.back_off.insert(BackOff { failure, step, failed_at: Instant::now() }).failure()
    }
}

impl BackOff {
    /// Even without a pause, the calls that waited for the failed request share its failure.
    fn ends_at(&self, skips_own_pause: bool) -> Instant {
        let own = Duration::from_secs(if skips_own_pause { 0 } else { PAUSES_SECS[self.step] });
        self.failed_at + own.max(self.failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
    }

    /// A job waits for the pause to end, and a live call is not resent into it.
    fn failure(&self) -> Failure {
        let left = self.ends_at(false) - Instant::now();
        let connection_failed = self.failure.connection_failed && left.is_zero();
        Failure { retry_after: Some(left), connection_failed, ..self.failure.clone() }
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
            state.back_off.as_ref().map(|back_off| (back_off.ends_at(false) - back_off.failed_at).as_secs()).unwrap()
        };
        assert_eq!([FIRST_AFTER_REFUSAL; 7].map(|step| pause(&mut state, step)), [2, 4, 8, 15, 30, 60, 60]);
        state.keep(Issued { header: HeaderValue::from_static("Bearer a"), lifetime: Duration::ZERO }, Instant::now());
        assert_eq!([0; 3].map(|step| pause(&mut state, step)), [0, 1, 2]);
    }
}

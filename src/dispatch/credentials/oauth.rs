//! OAuth2 client credentials: one cached token per tool and replica, and the pauses that spare the token endpoint.

use std::time::Duration;

use http::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::token_endpoint::{Issued, NotIssued, TokenEndpoint, late};
use crate::dispatch::http::Exchange;
use crate::model::failure::Failure;

/// The pause after each failed request in a row.
const PAUSES_SECS: [u64; 8] = [0, 1, 2, 4, 8, 15, 30, 60];
/// A refusal will not pass by itself, so it skips the shortest pauses.
const FIRST_AFTER_REFUSAL: usize = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Replacing a token after a 401 is rate-limited: once in this time, with a burst of two.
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
    /// That rate limit's state: when its whole burst will be available again.
    burst_restored_at: Option<Instant>,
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
            None => match state.fetch(&self.endpoint, &self.grant, exchange).await {
                Ok(header) => return Ok(header),
                Err(failure) => failure,
            },
        };
        // A token is renewed early, so the old one may still be good.
        state.unexpired().filter(|_| Instant::now() < exchange.deadline).cloned().ok_or(failure)
    }

    /// Drops a token that the API refused, unless the last ones did no better. Says whether the next will be another.
    pub async fn replace(&self, refused: &HeaderValue, deadline: Instant) -> bool {
        let Ok(mut state) = timeout_at(deadline, self.state.lock()).await else { return false };
        if state.token.as_ref().is_none_or(|token| token.header != refused) {
            return true;
        }
        let now = Instant::now();
        let restored_at = state.burst_restored_at.map_or(now, |restored_at| restored_at.max(now));
        let may_replace = restored_at <= now + REPLACEMENT_INTERVAL;
        if may_replace {
            (state.token, state.burst_restored_at) = (None, Some(restored_at + REPLACEMENT_INTERVAL));
        }
        may_replace
    }
}

impl State {
    async fn fetch(
        &mut self,
        endpoint: &TokenEndpoint,
        grant: &str,
        exchange: &mut Exchange<'_>,
    ) -> Result<HeaderValue, Failure> {
        let (requested_at, deadline, is_renewal) = (Instant::now(), exchange.deadline, self.unexpired().is_some());
        // A renewal that hangs must leave the call time to use the old token.
        if is_renewal {
            exchange.deadline = requested_at + (deadline - requested_at) / 4;
        }
        let fetched = endpoint.fetch(exchange, grant).await;
        exchange.deadline = deadline;
        match fetched {
            Ok(issued) => Ok(self.keep(issued, requested_at)),
            Err(NotIssued::Refused(failure)) => Err(self.back_off(failure, FIRST_AFTER_REFUSAL)),
            Err(NotIssued::Failed(failure)) => Err(self.back_off(failure, 0)),
            Err(NotIssued::NotItsFault(failure)) => {
                // The old token is used to its end, or every call would wait for a renewal of its own.
                if let Some(token) = &mut self.token {
                    token.renew_at = token.expires_at;
                }
                Err(failure)
            }
        }
    }

    fn unexpired(&self) -> Option<&HeaderValue> {
        self.token.as_ref().filter(|token| Instant::now() < token.expires_at).map(|token| &token.header)
    }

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

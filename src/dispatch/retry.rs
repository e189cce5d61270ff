//! Which failures are worth another try, and how long to wait before it.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::Instant;

use crate::infra::config;
use crate::model::outcome::Outcome;
use crate::model::report::Report;

/// The longest pause before a live call's second, third and fourth send.
const RESEND_PAUSES_MS: [u64; 3] = [50, 150, 450];

#[derive(PartialEq)]
enum Retry {
    /// Another try may succeed while the person is still waiting.
    Soon,
    /// Only a job can wait long enough.
    Later,
    Never,
}

fn classify(report: &Report) -> Retry {
    let Some(failure) = &report.failure else { return Retry::Never };
    match (failure.outcome, report.status) {
        _ if failure.connection_failed => Retry::Soon,
        (_, Some(429 | 502..=504)) => Retry::Soon,
        (_, Some(408 | 500..)) => Retry::Later,
        (Outcome::Timeout | Outcome::Unreachable | Outcome::TlsError | Outcome::AuthFailed, _) => Retry::Later,
        _ => Retry::Never,
    }
}

/// The sends of one attempt.
pub(super) struct Resends {
    pauses_ms: std::slice::Iter<'static, u64>,
    deadline: Instant,
    earlier: Option<Report>,
}

impl Resends {
    pub fn new(allowed: bool, deadline: Instant) -> Self {
        Self { pauses_ms: if allowed { RESEND_PAUSES_MS.iter() } else { [].iter() }, deadline, earlier: None }
    }

    /// Gives the pause before the next send, or else the report of all the sends together.
    pub fn after(&mut self, latest: Report) -> ControlFlow<Report, Duration> {
        let pause_ms = self.pauses_ms.next().filter(|_| classify(&latest) == Retry::Soon);
        let pause =
            pause_ms.map(|&ms| Duration::from_millis(rand::random_range(ms / 2..=ms)).max(asked_pause(&latest)));
        let report = match self.earlier.take() {
            Some(earlier) => latest.after(earlier),
            None => latest,
        };
        match pause {
            Some(pause) if pause < self.deadline - Instant::now() => {
                self.earlier = Some(report);
                ControlFlow::Continue(pause)
            }
            _ => ControlFlow::Break(report),
        }
    }
}

/// The pause before a job's next attempt. `None` if that would fail alike, or the schedule is spent.
pub fn job_pause(settings: &config::Background, retries: usize, report: &Report) -> Option<Duration> {
    let scheduled = settings.retry_schedule_secs.get(retries).filter(|_| classify(report) != Retry::Never)?.get();
    let asked = asked_pause(report).min(settings.retry_after_max_secs.get());
    Some(scheduled.mul_f64(rand::random_range(0.8..=1.2)).max(asked))
}

/// The pause of a job that a rate limit has put off, after it has been taken up `leases` times. It is short at first,
/// since the limit may be raised. It grows, so that many jobs behind one limit do not all ask for each free place.
pub fn rate_limited_pause(report: &Report, leases: i64) -> Duration {
    let grown = |first: Duration| first.mul_f64(1.5_f64.powi(leases.min(40) as i32)).min(Duration::from_secs(3600));
    let spread = grown(Duration::from_millis(20)).mul_f64(rand::random());
    (asked_pause(report) + spread).min(grown(Duration::from_secs(2)))
}

fn asked_pause(report: &Report) -> Duration {
    report.failure.as_ref().and_then(|failure| failure.retry_after).unwrap_or_default()
}

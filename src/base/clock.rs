//! Wall-clock time, as milliseconds since the Unix epoch. It can go back, so what stays in the process uses [`uptime`].

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// The time since this was first called. It never goes back.
pub fn uptime() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

pub fn rfc3339(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at).unwrap_or_default())
}

pub fn now_micros() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// Zero for a negative length.
pub fn duration(length: Millis) -> Duration {
    Duration::from_millis(length.try_into().unwrap_or(0))
}

/// Rounded up, and at least one, so that whoever waits this long has waited enough.
pub fn secs_to_wait(wait: Duration) -> u64 {
    wait.as_secs_f64().ceil().max(1.0) as u64
}

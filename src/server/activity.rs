//! The header and idle timeouts of one connection.
//!
//! hyper's header timeout also runs while a connection is idle, misses a client that stalls before
//! its HTTP version is known, and costs a timer per request. Looking now and then has none of that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

#[derive(Default)]
pub struct Activity {
    started: AtomicU64,
    ended: AtomicU64,
    /// Bytes came between requests, so they begin the next one's headers.
    in_headers: AtomicBool,
    /// HTTP/2 also talks between requests, with pings and window updates.
    http2: AtomicBool,
}

/// A request being served.
pub struct Busy(Arc<Activity>);

#[derive(PartialEq)]
pub enum Overdue {
    Headers,
    Idle,
}

impl Activity {
    pub fn begin(self: &Arc<Self>, version: http::Version) -> Busy {
        self.started.fetch_add(1, Relaxed);
        self.in_headers.store(false, Relaxed);
        self.http2.store(version == http::Version::HTTP_2, Relaxed);
        Busy(Arc::clone(self))
    }

    pub fn saw_bytes(&self) {
        self.in_headers.store(!self.is_busy() && !self.http2.load(Relaxed), Relaxed);
    }

    pub async fn overdue(&self, header_timeout: Duration, idle_timeout: Duration) -> Overdue {
        let tick = (header_timeout.min(idle_timeout) / 4).min(Duration::from_secs(2));
        let (mut quiet_since, mut seen) = (Instant::now(), 0);
        let mut headers_since = Some(quiet_since);
        loop {
            tokio::time::sleep(tick).await;
            let (now, started) = (Instant::now(), self.started.load(Relaxed));
            if self.is_busy() || started != seen {
                (quiet_since, headers_since, seen) = (now, None, started);
            }
            if self.in_headers.load(Relaxed) {
                headers_since.get_or_insert(now);
            }
            match headers_since {
                Some(since) if now - since >= header_timeout => return Overdue::Headers,
                None if now - quiet_since >= idle_timeout => return Overdue::Idle,
                _ => {}
            }
        }
    }

    pub fn is_busy(&self) -> bool {
        self.started.load(Relaxed) != self.ended.load(Relaxed)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
    }
}

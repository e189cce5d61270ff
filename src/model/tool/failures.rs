//! The count of a tool's failed calls.

use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};

/// Stored as this JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FailureStats {
    pub window_started_at: Millis,
    pub in_window: u64,
    pub last_at: Option<Millis>,
    pub last_error: Option<String>,
    pub mailed_at: Option<Millis>,
}

/// Failures that one replica has seen and not yet stored.
pub struct NewFailures {
    pub count: u64,
    pub first_at: Millis,
    pub last_at: Millis,
    pub last_error: String,
}

impl FailureStats {
    pub fn recent(&self, window: Millis) -> u64 {
        if self.last_at.is_some_and(|at| clock::now() - at < window) { self.in_window } else { 0 }
    }

    pub fn add(&mut self, new: &NewFailures, window: Millis) {
        if new.first_at - self.window_started_at >= window {
            (self.window_started_at, self.in_window) = (new.first_at, 0);
        }
        self.in_window += new.count;
        if self.last_at <= Some(new.last_at) {
            (self.last_at, self.last_error) = (Some(new.last_at), Some(new.last_error.clone()));
        }
    }
}

impl NewFailures {
    pub fn merged(self, other: Self) -> Self {
        let (count, first_at) = (self.count + other.count, self.first_at.min(other.first_at));
        Self { count, first_at, ..if self.last_at > other.last_at { self } else { other } }
    }
}

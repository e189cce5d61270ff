//! Keeps warming from flooding a host. One small request can name many tools, so its steps are limited as well.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use governor::Quota;
use parking_lot::Mutex;

use crate::base::budget::Share;
use crate::infra::egress::Destination;
use crate::infra::limits::{Limit, Rate};
use crate::infra::tenant::Tenant;
use crate::model::account::OrgSerial;
use crate::model::refusal::Refusal;

/// After a step, before the same one is taken again. It matters where a step fails, or its result does not last.
const PAUSE: Duration = Duration::from_secs(2);
/// The buffers of a TLS handshake.
const STEP_BYTES: usize = 32 << 10;

/// All workers share one.
pub struct Pace {
    requests: Rate<OrgSerial>,
    steps: Rate<(OrgSerial, Discriminant<Step>)>,
    /// When each recent step ended. `None` while it is under way.
    ended: Mutex<HashMap<(OrgSerial, Step), Option<Instant>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Connection(Destination),
    /// With the id of the grant, the integration or the tool that it is for.
    Token(String),
}

/// A step that is under way.
pub(super) struct Turn<'a> {
    pace: &'a Pace,
    key: (OrgSerial, Step),
    _memory: Share,
}

impl Pace {
    pub fn new(per_minute: u32) -> Self {
        Self {
            requests: Rate::new(Limit::WarmsPerMinute, per_minute, Quota::per_minute),
            steps: Rate::new(Limit::WarmsPerMinute, per_minute, Quota::per_minute),
            ended: Mutex::default(),
        }
    }

    pub(super) fn admit(&self, org: &Tenant) -> Result<(), Refusal> {
        self.requests.check(&org.serial)
    }

    /// `None` if the step is under way or has just been taken, or if the organisation is short of steps or of memory.
    pub(super) fn begin(&self, org: &Tenant, step: Step) -> Option<Turn<'_>> {
        let (key, mut ended) = ((org.serial, step), self.ended.lock());
        if ended.get(&key).is_some_and(is_recent) {
            return None;
        }
        let mut memory = org.memory.empty_share();
        memory.grow_if_plenty(STEP_BYTES).ok()?;
        self.steps.check(&(org.serial, discriminant(&key.1))).ok()?;
        ended.insert(key.clone(), None);
        Some(Turn { pace: self, key, _memory: memory })
    }

    pub fn forget_idle(&self) {
        self.requests.forget_idle();
        self.steps.forget_idle();
        self.ended.lock().retain(|_, ended| is_recent(ended));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.pace.ended.lock().insert(self.key.clone(), Some(Instant::now()));
    }
}

fn is_recent(ended: &Option<Instant>) -> bool {
    ended.is_none_or(|at| at.elapsed() < PAUSE)
}

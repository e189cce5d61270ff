//! The tokens of the end users whom one organisation has lately called for, within its budget of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hashlink::LruCache;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use crate::base::budget::{Budget, Share};
use crate::base::clock::{self, Millis};
use crate::dispatch::credentials::pacing::{BackOff, Replacements, renewal_margin};
use crate::dispatch::redact::Secrets;
use crate::model::failure::Failure;
use crate::model::grant::{StoredGrant, Tokens};
use crate::model::tool::headers;

/// An entry's own size, with its share of the table.
const ENTRY_BYTES: usize = 640;
/// After a second failed refresh in a row. It stays short, because a person is waiting and each grant has its own.
const PAUSE_SECS: u64 = 1;

pub struct GrantCache {
    entries: Mutex<LruCache<Arc<str>, Entry>>,
    budget: Arc<Budget>,
}

struct Entry {
    slot: Arc<Slot>,
    /// Whether a call has needed it since the last sweep.
    was_used: bool,
    memory: Option<Share>,
}

/// What this replica knows of one grant. It is in the cache before the store is read, and forgetting it takes it out. So a
/// read that raced with a deletion fills only a slot that no later call can find.
pub(super) struct Slot {
    pub id: Arc<str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Arc<UserToken>>,
    /// The stamp of the last token that the API refused.
    refused: Option<i64>,
    renewal: Option<Renewed>,
    back_off: Option<Box<BackOff>>,
    replacements: Replacements,
}

pub(super) struct UserToken {
    pub header: HeaderValue,
    pub secrets: Secrets,
    pub stamp: i64,
    pub was_accepted: AtomicBool,
    pub was_refreshed_here: bool,
    renew_at: Millis,
    expires_at: Millis,
    bytes: usize,
}

#[derive(Clone)]
pub(super) enum Unusable {
    NeedsAuthorization,
    /// The same, and this renewal is the one that found it out.
    Ended {
        oauth_error: Option<Box<str>>,
    },
    Failed(Failure),
}

/// Set when a renewal ends.
pub(super) type Renewed = Arc<SetOnce<Result<Arc<UserToken>, Unusable>>>;

pub(super) enum Lookup {
    Fresh(Arc<UserToken>),
    Paused(Failure),
    Renewing(Renewed),
    /// Whoever gets this must start the renewal.
    Due(Renewed),
}

impl GrantCache {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { entries: Mutex::new(LruCache::new_unbounded()), budget }
    }

    pub fn forget(&self, id: &str) {
        self.entries.lock().remove(id);
    }

    pub fn forget_all(&self) {
        // They are freed after the lock is released, since calls wait for that lock.
        let _entries = std::mem::replace(&mut *self.entries.lock(), LruCache::new_unbounded());
    }

    /// Forgets the grants that no call has needed since this was last called.
    pub fn sweep(&self) {
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| std::mem::take(&mut entry.was_used));
        // A table keeps its largest size, which the budget no longer covers.
        if entries.is_empty() {
            *entries = LruCache::new_unbounded();
        }
    }

    /// Whether it has a token of that grant which is not yet due. Asking counts as a use.
    pub(super) fn keep_if_fresh(&self, id: &str) -> bool {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(id) else { return false };
        entry.was_used = true;
        entry.slot.state.lock().token.as_ref().is_some_and(|token| !token.is_due())
    }

    pub(super) fn slot(&self, id: &str) -> Arc<Slot> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(id) {
            entry.was_used = true;
            return Arc::clone(&entry.slot);
        }
        let slot = Arc::new(Slot { id: id.into(), state: Mutex::default() });
        entries.insert(Arc::clone(&slot.id), Entry { slot: Arc::clone(&slot), was_used: true, memory: None });
        slot
    }

    /// Ends a slot's renewal. The slot stays if it holds anything and the least used can make room for it.
    pub(super) fn settle(&self, slot: &Arc<Slot>, result: Result<Arc<UserToken>, Unusable>) {
        let bytes = slot.finish_renewal(result);
        let mut entries = self.entries.lock();
        if !entries.peek(&slot.id).is_some_and(|entry| Arc::ptr_eq(&entry.slot, slot)) {
            return;
        }
        entries.remove(&slot.id);
        let Some(bytes) = bytes else { return };
        loop {
            if let Ok(memory) = self.budget.take(bytes) {
                let entry = Entry { slot: Arc::clone(slot), was_used: true, memory: Some(memory) };
                return drop(entries.insert(Arc::clone(&slot.id), entry));
            }
            // An entry without memory is still being read, and would free none.
            if entries.iter().next().is_none_or(|(_, oldest)| oldest.memory.is_none()) {
                return;
            }
            entries.remove_lru();
        }
    }
}

impl Slot {
    pub fn look_up(&self, for_a_test: bool) -> Lookup {
        let mut state = self.state.lock();
        if let Some(token) = state.token.as_ref().filter(|token| !token.is_due()) {
            return Lookup::Fresh(Arc::clone(token));
        }
        match (&state.renewal, &state.back_off) {
            (Some(renewed), _) => Lookup::Renewing(Arc::clone(renewed)),
            (None, Some(back_off)) if Instant::now() < back_off.ends_at(for_a_test) => {
                Lookup::Paused(back_off.failure())
            }
            (None, _) => Lookup::Due(Arc::clone(state.renewal.insert(Renewed::default()))),
        }
    }

    pub fn unexpired(&self) -> Option<Arc<UserToken>> {
        self.state.lock().token.clone().filter(|token| !token.has_expired())
    }

    /// Drops a token that the API refused, unless that would only mint more that it refuses. Says whether it is gone.
    pub fn refuse(&self, token: &UserToken) -> bool {
        let mut state = self.state.lock();
        if state.token.as_ref().is_none_or(|current| current.stamp != token.stamp) {
            return true;
        }
        let may_replace = token.was_accepted.load(Relaxed) || state.replacements.take_one();
        if may_replace {
            (state.token, state.refused) = (None, Some(token.stamp));
        }
        may_replace
    }

    pub fn has_refused(&self, token: &UserToken) -> bool {
        self.state.lock().refused == Some(token.stamp)
    }

    /// Lets calls fall back on a stored token while it is being refreshed.
    pub fn offer(&self, token: &Arc<UserToken>) {
        self.state.lock().keep(token);
    }

    /// Gives the bytes that the slot takes now, or `None` if it holds nothing.
    fn finish_renewal(&self, result: Result<Arc<UserToken>, Unusable>) -> Option<usize> {
        let mut state = self.state.lock();
        let failed_before = state.back_off.take().is_some();
        match &result {
            Ok(token) => state.keep(token),
            Err(Unusable::NeedsAuthorization | Unusable::Ended { .. }) => state.token = None,
            Err(Unusable::Failed(failure)) => {
                let pause_secs = if failed_before { PAUSE_SECS } else { 0 };
                state.back_off = Some(Box::new(BackOff::new(failure.clone(), pause_secs)));
            }
        }
        let holds_something = matches!(result, Ok(_) | Err(Unusable::Failed(_)));
        state.renewal.take().into_iter().for_each(|renewed| drop(renewed.set(result.clone())));
        holds_something.then(|| ENTRY_BYTES + self.id.len() + state.token.as_ref().map_or(0, |token| token.bytes))
    }
}

impl State {
    fn keep(&mut self, token: &Arc<UserToken>) {
        let is_known = self.token.as_ref().is_some_and(|known| known.stamp == token.stamp);
        if !is_known && self.refused != Some(token.stamp) {
            self.token = Some(Arc::clone(token));
        }
    }
}

impl UserToken {
    /// `None` for a token that no header can carry.
    pub fn new(grant: &StoredGrant, Tokens { access_token, refresh_token }: &Tokens) -> Option<Self> {
        let mut secrets = Secrets::default();
        refresh_token.iter().chain([access_token]).for_each(|token| secrets.add(token));
        let expires_at = grant.expires_at.unwrap_or(Millis::MAX);
        let lifetime = if grant.can_refresh { clock::duration(expires_at - grant.issued_at) } else { Duration::ZERO };
        Some(Self {
            header: headers::bearer(access_token)?,
            secrets,
            stamp: grant.stamp,
            was_accepted: AtomicBool::new(false),
            was_refreshed_here: false,
            renew_at: expires_at - clock::millis(renewal_margin(lifetime)),
            expires_at,
            bytes: access_token.len() * 2 + refresh_token.as_ref().map_or(0, String::len),
        })
    }

    pub fn is_due(&self) -> bool {
        clock::now() >= self.renew_at
    }

    fn has_expired(&self) -> bool {
        clock::now() >= self.expires_at
    }
}

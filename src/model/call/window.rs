//! A repeat window: the time in which a call with the same content repeats the first, whatever its id.

use sha2::{Digest, Sha256};

use super::stored::{CallKind, StoredCall};
use super::{CallState, Invocation, ParsedCall, WindowKey};
use crate::base::clock::{self, Millis};
use crate::base::json::{self, Node};
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;
use crate::model::tool::{Definition, Delivery};

const RETRY_WINDOW: Millis = 120_000;
const NOTICE: &str = "This repeats an earlier call with the same arguments, so the tool was not called again, \
                      and this is that call's result.";

#[derive(Clone, Copy)]
pub struct WindowRule {
    pub length: Millis,
    /// The window outlasts the first call only if its client left without its result.
    pub retries_only: bool,
}

#[derive(Clone, Copy)]
pub struct Window {
    pub key: WindowKey,
    pub rule: WindowRule,
}

impl WindowRule {
    /// `asks_first` is whether the tool, or a rule about this call, does.
    pub fn of(tool: &Definition, call: &ParsedCall, asks_first: bool) -> Option<Self> {
        call.invocation.session_id.as_ref()?;
        match tool.repeat_window_secs {
            Some(0) => None,
            Some(secs) => Some(Self { length: Millis::from(secs) * 1000, retries_only: false }),
            None => (call.may_be_a_retry && (tool.delivery == Delivery::AtMostOnce || asks_first))
                .then_some(Self { length: RETRY_WINDOW, retries_only: true }),
        }
    }

    /// Whether the window stays open after a live call has ended like this.
    pub fn outlasts(self, report: &Report, client_left: bool) -> bool {
        may_be_shared(report) && !is_client_error(report.status) && (client_left || !self.retries_only)
    }

    /// The same for a job or a claim, which took its window at `opened_at`.
    pub fn is_open_for(self, first: &StoredCall, opened_at: Millis) -> bool {
        let has_ended = matches!(first.state, CallState::Done | CallState::Dead);
        let was_cancelled = first.sealed_result.is_none();
        let last_status = || first.readable_attempts().pop().and_then(|attempt| attempt.status);
        if has_ended && (!first.sent || was_cancelled || is_client_error(last_status())) {
            return false;
        }
        let counted_from = match first.kind {
            // A job's caller has its answer at once, and its retries can go on for a day.
            CallKind::Job => opened_at,
            CallKind::Claim if !has_ended => first.given_up_at(),
            CallKind::Claim if first.cancelled || !self.retries_only => first.changed_at,
            CallKind::Claim | CallKind::Cancel | CallKind::Window | CallKind::Repeat => return false,
        };
        clock::now() < counted_from + self.length
    }
}

impl Window {
    /// `invocation` has passed its check, and `is_sent` says which variables the tool is sent.
    pub fn new(rule: WindowRule, tool_id: &str, invocation: &Invocation, is_sent: impl Fn(&str) -> bool) -> Self {
        let mut content = vec![u8::from(rule.retries_only)];
        let Invocation { session_id, agent_id, end_user_id, .. } = invocation;
        // No id holds a line break, so the parts cannot run into each other.
        for id in [Some(tool_id), session_id.as_deref(), agent_id.as_deref(), end_user_id.as_deref()] {
            content.extend(id.unwrap_or_default().bytes().chain([b'\n']));
        }
        let (arguments, variables) = (invocation.arguments.document(), invocation.variables.document());
        let mut sent: Vec<_> = variables.root().members().filter(|(name, _)| is_sent(&text_of(*name))).collect();
        sent.sort_by_cached_key(|(name, _)| text_of(*name));
        for part in [arguments.root()].into_iter().chain(sent.into_iter().flat_map(<[_; 2]>::from)) {
            json::write_by_exact_value(&mut content, part).expect("a checked call is unambiguous");
        }
        Self { key: *Sha256::digest(content).first_chunk().expect("SHA-256 is longer"), rule }
    }
}

/// Whether the repeats that are waiting get this report. If not, they run by themselves.
pub fn may_be_shared(report: &Report) -> bool {
    report.reach() != Reach::NotSent && report.outcome() != Outcome::Cancelled
}

/// The tool may have acted on such a call, and nobody will learn how.
pub fn was_aborted_in_doubt(report: &Report) -> bool {
    report.reach() == Reach::MaybeDelivered && report.outcome() == Outcome::Cancelled
}

/// The first call's report, as a repeat gets it.
pub fn repeated(first: &Report) -> Report {
    let notice = first.notice.as_ref().map_or_else(|| NOTICE.to_owned(), |own| format!("{own} {NOTICE}"));
    Report { notice: Some(notice), ..first.clone() }
}

fn is_client_error(status: Option<u16>) -> bool {
    matches!(status, Some(400..500))
}

fn text_of(name: Node) -> String {
    name.as_str().unwrap_or_default().into_owned()
}

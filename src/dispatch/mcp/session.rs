//! Finds out which revision a server speaks, and keeps a session with it for each end user.
//!
//! A request is sent again here only if its session had ended before it arrived, so that it cannot have run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::Mutex;
use tokio::time::timeout_at;

use super::message::{
    CLIENT_INFO, HANDSHAKE_REVISIONS, METHOD_NOT_FOUND, Params, Request, STATELESS_REVISION, Session, Verdict,
};
use super::rpc::{Conversation, Response};
use crate::base::cache::Lifetime;
use crate::base::json::{self, Document, Node, Raw};
use crate::dispatch::answer::HttpAnswer;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;

const LIFETIME: Lifetime = Lifetime::Idle(Duration::from_secs(3600));
const SLOT_BYTES: usize = 128;
/// A handshake's answer is read on the calling thread.
const MAX_HANDSHAKE_BYTES: usize = 128 << 10;

/// Locked while a session is opened, so that calls which come together open one.
type Slot = Mutex<Option<Session>>;

pub async fn ask(conversation: &mut Conversation<'_, '_>, request: &Request<'_>) -> Result<Response, Report> {
    let (session, was_in_doubt) = (current(conversation, None).await?, conversation.exchange.in_doubt.load(Relaxed));
    let response = conversation.request(&session, request).await?;
    if !matches!(response.answer.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) {
        return Ok(response);
    }
    let next = match session.id {
        Some(_) if Box::pin(has_ended(conversation, &session, &response)).await => {
            conversation.exchange.in_doubt.store(was_in_doubt, Relaxed);
            current(conversation, Some(&session)).await?
        }
        Some(_) => return Ok(response),
        // If the server now speaks another revision, or has come to want sessions, it did not understand the request.
        None => match current(conversation, Some(&session)).await {
            Ok(next) if next != session => next,
            _ => return Ok(response),
        },
    };
    conversation.exchange.in_doubt.store(was_in_doubt, Relaxed);
    Box::pin(conversation.request(&next, request)).await
}

/// MCP says 404 for that. But many servers say 400, and some give a tool's own error under either. A server that has
/// forgotten the session refuses a ping just as it did the call.
async fn has_ended(conversation: &mut Conversation<'_, '_>, session: &Session, refusal: &Response) -> bool {
    let (status, code) = (refusal.answer.status, refusal.error_code());
    if status == StatusCode::NOT_FOUND && !matches!(refusal.verdict, Some(Verdict::Error { has_id: true, .. })) {
        return true;
    }
    let (in_doubt, Conversation { server, tenant, exchange }) = (AtomicBool::new(false), conversation);
    let mut aside = Conversation { server, tenant, exchange: &mut exchange.aside(&in_doubt) };
    let pinged = aside.request(session, &Request::new("ping", Params::default())).await;
    pinged.is_ok_and(|response| {
        (response.answer.status, response.error_code()) == (status, code) && code != Some(METHOD_NOT_FOUND)
    })
}

/// The end user's session. One that is `stale` is replaced, unless another call has done that already.
async fn current(conversation: &mut Conversation<'_, '_>, stale: Option<&Session>) -> Result<Session, Report> {
    let Conversation { server, tenant, exchange } = conversation;
    if stale.is_none() && server.is_stateless.load(Relaxed) {
        return Ok(Session::STATELESS);
    }
    let end_user = exchange.call.and_then(|call| call.end_user_id.as_deref());
    let key = [&server.key, " ", end_user.unwrap_or_default()].concat();
    let slot: Arc<Slot> = tenant.sessions.get_or_default(&key, SLOT_BYTES, LIFETIME);
    let mut held = match slot.try_lock() {
        Ok(held) => held,
        Err(_) => Box::pin(timeout_at(exchange.deadline, slot.lock()))
            .await
            .map_err(|_| exchange.waited_too_long(server.origin(), late()))?,
    };
    if let Some(session) = held.take().filter(|session| Some(session) != stale) {
        return Ok(held.insert(session).clone());
    }
    let in_doubt = AtomicBool::new(false);
    let mut aside = exchange.aside(&in_doubt);
    aside.limits.body_bytes = aside.limits.body_bytes.min(MAX_HANDSHAKE_BYTES);
    let opened = Box::pin(open(&mut Conversation { server, tenant, exchange: &mut aside })).await;
    let session = opened.map_err(|mut report| {
        report.failure.iter_mut().for_each(|failure| failure.reach = Reach::NotSent);
        report
    })?;
    server.is_stateless.store(session.is_stateless(), Relaxed);
    server.needs_handshake.store(!session.is_stateless(), Relaxed);
    tenant.sessions.put(&key, &slot, SLOT_BYTES + session.id.as_ref().map_or(0, |id| id.len()), LIFETIME);
    Ok(held.insert(session).clone())
}

/// It starts with what the server spoke last, and else with the newest revision.
async fn open(conversation: &mut Conversation<'_, '_>) -> Result<Session, Report> {
    if !conversation.server.needs_handshake.load(Relaxed) {
        return if is_stateless(conversation).await? {
            Ok(Session::STATELESS)
        } else {
            shake_hands(conversation).await
        };
    }
    match shake_hands(conversation).await {
        Err(refused) if refused.status.is_some() && is_stateless(conversation).await.unwrap_or(false) => {
            Ok(Session::STATELESS)
        }
        shaken => shaken,
    }
}

async fn is_stateless(conversation: &mut Conversation<'_, '_>) -> Result<bool, Report> {
    let answer =
        match conversation.request(&Session::STATELESS, &Request::new("server/discover", Params::default())).await {
            Ok(response) => response.answer,
            // An older server may make anything of a method that it does not know.
            Err(report) if report.outcome() == Outcome::BadResponse => return Ok(false),
            Err(report) => return Err(report),
        };
    // These say nothing about the revision, and a handshake would only get the same.
    let was_stateless = conversation.server.is_stateless.load(Relaxed);
    if matches!(answer.status.as_u16(), 300..=399 | 401 | 429 | 502..=504)
        || (was_stateless && answer.status.is_server_error())
    {
        return Err(refused(&answer));
    }
    let document = Document::of_own(&answer.text);
    let at = |path: &[&str]| path.iter().try_fold(document.as_ref()?.root(), |object, step| object.get(step));
    let revisions = at(&["result", "supportedVersions"]).or_else(|| at(&["error", "data", "supported"]));
    Ok(revisions
        .into_iter()
        .flat_map(Node::items)
        .filter_map(Node::as_str)
        .any(|revision| revision == STATELESS_REVISION))
}

async fn shake_hands(conversation: &mut Conversation<'_, '_>) -> Result<Session, Report> {
    let (protocol_version, capabilities) = (Some(HANDSHAKE_REVISIONS[0]), Some(&Raw::empty_object()));
    let params = Params { protocol_version, capabilities, client_info: Some(&CLIENT_INFO), ..Params::default() };
    let Response { answer, verdict, session_id } =
        conversation.request(&Session::UNOPENED, &Request::new("initialize", params)).await?;
    let Some(Verdict::Result) = verdict else { return Err(refused(&answer)) };
    let session = Session { revision: Some(revision_in(&answer)?), id: session_id };
    let ready = Request::new("notifications/initialized", Params::default()).encode(&session, None);
    match conversation.tell(&session, ready).await? {
        answer if answer.status.is_success() => Ok(session),
        answer => Err(refused(&answer)),
    }
}

fn revision_in(answer: &HttpAnswer) -> Result<&'static str, Report> {
    let document = Document::index(&answer.text);
    let named = document.root().get("result").and_then(|result| result.get("protocolVersion")?.as_str());
    let mut named = named.unwrap_or_default().into_owned();
    HANDSHAKE_REVISIONS.into_iter().find(|revision| *revision == named).ok_or_else(|| {
        answer.secrets.redact(&mut named, true);
        let (named, oldest) = (json::quoted_within(&named, 20), HANDSHAKE_REVISIONS[HANDSHAKE_REVISIONS.len() - 1]);
        let clause = format!(
            "The MCP server speaks the revision {named}, and the gateway those from {oldest} to {STATELESS_REVISION}"
        );
        Report { status: Some(answer.status.as_u16()), ..Failure::not_sent(Outcome::BadResponse, clause).into() }
    })
}

fn refused(answer: &HttpAnswer) -> Report {
    let failure = match answer.status_failure() {
        Some(Failure { personal, .. }) => {
            let clause = format!("The MCP server opened no session: it {}", answer.status_clause());
            Failure { personal, retry_after: answer.retry_after, ..Failure::not_sent(Outcome::HttpError, clause) }
        }
        None => Failure::not_sent(
            Outcome::BadResponse,
            "The MCP server opened no session: it answered with a JSON-RPC error",
        ),
    };
    Report { status: Some(answer.status.as_u16()), ..failure.into() }
}

fn late() -> Failure {
    Failure::not_sent(Outcome::Timeout, "The MCP server did not open a session in time")
}

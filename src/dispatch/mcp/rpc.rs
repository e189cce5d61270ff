//! Sends one JSON-RPC request and finds its response, in a JSON body or among the events of a stream.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use http::{HeaderName, HeaderValue, StatusCode};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{sleep, timeout, timeout_at};

use super::cancel::CancelGuard;
use super::message::{self, MAX_SERVER_REQUESTS, Received, Request, Session, Verdict};
use super::server::{SESSION_ID, Server};
use crate::base::offload::Cost;
use crate::dispatch::answer::{HttpAnswer, Unread};
use crate::dispatch::http::Exchange;
use crate::dispatch::http::media::Media;
use crate::dispatch::http::read::ReadError;
use crate::infra::egress::AnswerBody;
use crate::infra::tenant::Tenant;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const EVENT_STREAM: &str = "text/event-stream";
/// Other calls get a turn after this many bytes of events.
const STEP_BYTES: usize = 8 << 10;
const MAX_SESSION_ID_BYTES: usize = 4096;
/// The pause before a stream is resumed, unless the server asks for a longer one.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// How long a stream may stay open after its response, before its connection is given up.
const LINGER: Duration = Duration::from_millis(250);

/// The requests of one attempt, for one end user.
pub struct Conversation<'a, 'b> {
    pub server: &'a Arc<Server>,
    pub tenant: &'a Arc<Tenant>,
    pub exchange: &'a mut Exchange<'b>,
}

pub struct Response {
    /// Its text is the JSON-RPC response if there is a verdict, and else the body.
    pub answer: HttpAnswer,
    /// `None` for an HTTP error that holds no response.
    pub verdict: Option<Verdict>,
    pub session_id: Option<HeaderValue>,
}

/// One request's events, over as many connections as they take.
struct Events {
    decoder: SseDecoder,
    bytes_read: usize,
    server_requests: usize,
    pause: Duration,
}

impl Response {
    pub fn error_code(&self) -> Option<i32> {
        if let Some(Verdict::Error { code, .. }) = self.verdict { code } else { None }
    }
}

impl Conversation<'_, '_> {
    pub async fn request(&mut self, session: &Session, request: &Request<'_>) -> Result<Response, Report> {
        let (id, Self { server, tenant, exchange }) = (self.server.next_id(), &mut *self);
        let guard = CancelGuard::new(server, tenant, exchange, session, id);
        let response = self.await_response(session, request, id).await;
        if response.as_ref().map_or_else(|report| report.reach() != Reach::MaybeDelivered, |_| true) {
            guard.disarm();
        }
        response
    }

    /// For a notification, or a reply to the server. Gives the answer, whose body says nothing unless it is an error.
    pub async fn tell(&mut self, session: &Session, body: Bytes) -> Result<HttpAnswer, Report> {
        let in_doubt = AtomicBool::new(false);
        let request = self.server.address(self.exchange.org_id(), session, Some(body));
        let (answer, unread) = self.server.send(&mut self.exchange.aside(&in_doubt), request).await?;
        self.let_end(unread.body);
        Ok(answer)
    }

    async fn await_response(&mut self, session: &Session, request: &Request<'_>, id: u32) -> Result<Response, Report> {
        let outbound = self.server.post(self.exchange.org_id(), session, request, Some(id));
        let (mut answer, Unread { headers, body }) = self.server.send(self.exchange, outbound).await?;
        let (media, status) = (Media::of(&headers), Some(answer.status.as_u16()));
        let with_status = |failure: Failure| Report { status, ..failure.into() };
        // It is copied, since it would otherwise keep all the connection's buffer.
        let session_id = match headers.get(SESSION_ID).filter(|_| *session == Session::UNOPENED) {
            Some(id) if id.len() > MAX_SESSION_ID_BYTES => {
                return Err(with_status(not_mcp("has too long a session id")));
            }
            id => id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok()),
        };
        drop(headers);

        let found = if answer.status.is_success() && media.is(EVENT_STREAM) {
            if !media.codings.is_empty() {
                return Err(with_status(not_mcp("is a compressed event stream, which was not asked for")));
            }
            // A server may ask something in the middle of the handshake, under the session that it has just named.
            let session = Session { id: session_id.clone().or_else(|| session.id.clone()), ..*session };
            let found = timeout_at(self.exchange.deadline, self.read_events(&session, id, body)).await;
            let (verdict, text) = found.unwrap_or_else(|_| Err(self.exchange.too_late())).map_err(with_status)?;
            (answer.text, answer.complete, answer.secrets) = (text, true, self.exchange.secrets.clone());
            Some(verdict)
        } else {
            self.exchange.read(&mut answer, &media, body).await?;
            self.find_in_body(&mut answer, id).await.map_err(with_status)?
        };
        Ok(Response { answer, verdict: found, session_id })
    }

    async fn find_in_body(&mut self, answer: &mut HttpAnswer, id: u32) -> Result<Option<Verdict>, Failure> {
        // Since 2026-07-28, some JSON-RPC errors come under these.
        let may_hold_an_error = matches!(answer.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
        if !answer.status.is_success() && !may_hold_an_error {
            return Ok(None);
        }
        let (received, text) = self.receive(std::mem::take(&mut answer.text), id).await?;
        match received.response.filter(|(verdict, _)| !may_hold_an_error || matches!(verdict, Verdict::Error { .. })) {
            Some((verdict, place)) => {
                answer.text = cut_to(text, place);
                Ok(Some(verdict))
            }
            None if may_hold_an_error => {
                answer.text = text;
                Ok(None)
            }
            None if answer.complete => {
                Err(not_mcp("holds no JSON-RPC response, so its URL may not be an MCP endpoint"))
            }
            None => Err(ReadError::TooLong.into()),
        }
    }

    /// A server may end the stream early, and have the client come back for the rest.
    async fn read_events(
        &mut self,
        session: &Session,
        id: u32,
        mut body: AnswerBody,
    ) -> Result<(Verdict, String), Failure> {
        let limit = NonZero::new(self.exchange.limits.body_bytes).unwrap_or(NonZero::<usize>::MIN);
        let mut events =
            Events { decoder: SseDecoder::with_limit(limit), bytes_read: 0, server_requests: 0, pause: MIN_PAUSE };
        loop {
            while let Some(Ok(mut chunk)) = body.next().await {
                while !chunk.is_empty() {
                    let step = chunk.split_to(chunk.len().min(STEP_BYTES));
                    if let Some(found) = self.read_step(&mut events, step, session, id).await? {
                        self.let_end(body);
                        return Ok(found);
                    }
                    tokio::task::yield_now().await;
                }
            }
            drop(body);
            body = Box::pin(self.resume(&mut events, session)).await.ok_or(ReadError::CutShort)?;
        }
    }

    async fn read_step(
        &mut self,
        events: &mut Events,
        mut step: Bytes,
        session: &Session,
        id: u32,
    ) -> Result<Option<(Verdict, String)>, Failure> {
        let limits = &mut self.exchange.limits;
        events.bytes_read += step.len();
        if events.bytes_read > limits.body_bytes {
            return Err(ReadError::TooLong.into());
        }
        limits.hold(events.bytes_read)?;
        while let Some(event) = events.decoder.next(&mut step) {
            let data = match event.map_err(|_| ReadError::TooLong)? {
                SseEvent::Message(message) => message.data,
                SseEvent::Retry(millis) => {
                    events.pause = Duration::from_millis(millis.into()).max(MIN_PAUSE);
                    continue;
                }
            };
            let (Received { response, replies }, text) = self.receive(data, id).await?;
            if let Some((verdict, place)) = response {
                return Ok(Some((verdict, cut_to(text, place))));
            }
            events.server_requests += replies.len();
            if events.server_requests > MAX_SERVER_REQUESTS {
                return Err(not_mcp(&format!("holds over {MAX_SERVER_REQUESTS} requests of its own")));
            }
            for reply in replies {
                // If the reply is lost, the server's own patience decides what becomes of the call.
                let _ = Box::pin(self.tell(session, reply)).await;
            }
        }
        Ok(None)
    }

    /// `None` if the stream cannot be resumed.
    async fn resume(&mut self, events: &mut Events, session: &Session) -> Option<AnswerBody> {
        let last_id =
            events.decoder.last_event_id().filter(|id| !session.is_stateless() && id.len() <= MAX_SESSION_ID_BYTES)?;
        let mut request = self.server.address(self.exchange.org_id(), session, None);
        request.headers.insert(LAST_EVENT_ID, HeaderValue::from_str(last_id).ok()?);
        events.decoder.reconnect();
        sleep(events.pause).await;
        let in_doubt = AtomicBool::new(true);
        let (answer, unread) = self.server.send(&mut self.exchange.aside(&in_doubt), request).await.ok()?;
        // It may have signed in with a newer token.
        self.exchange.secrets = answer.secrets;
        (answer.status.is_success() && Media::of(&unread.headers).is(EVENT_STREAM)).then_some(unread.body)
    }

    async fn receive(&mut self, text: String, id: u32) -> Result<(Received, String), Failure> {
        let (deadline, limits) = (self.exchange.deadline, &mut self.exchange.limits);
        if let Some(_inline) = limits.lane.inline(text.len(), Cost::Linear) {
            return Ok((message::receive(&text, id), text));
        }
        let receiving = limits.own_delay.heavy(limits.lane, move || (message::receive(&text, id), text));
        Box::pin(timeout_at(deadline, receiving)).await.map_err(|_| Failure::too_busy(Reach::MaybeDelivered))
    }

    /// Only a body that was read to its end leaves its connection for the next call. Nobody waits for that.
    fn let_end(&self, mut body: AnswerBody) {
        if let Some(None) = body.next().now_or_never() {
            return;
        }
        let Ok(in_flight) = self.tenant.in_flight.take(1) else { return };
        tokio::spawn(async move {
            let _ = timeout(LINGER, body.take(4).count()).await;
            drop(in_flight);
        });
    }
}

fn cut_to(mut text: String, place: std::ops::Range<usize>) -> String {
    text.truncate(place.end);
    text.drain(..place.start);
    text
}

fn not_mcp(fault: &str) -> Failure {
    Failure::new(Outcome::BadResponse, Reach::MaybeDelivered, format_args!("The MCP server's answer {fault}"))
}

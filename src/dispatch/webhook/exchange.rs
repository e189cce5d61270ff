//! One request and its answer under one deadline. Calls, tests and jobs all come through here.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::response::Parts;
use tokio::time::{Instant, timeout_at};

use super::Endpoint;
use super::media::Media;
use super::oauth::OAuth;
use super::read::{BodyText, ReadError, ReadLimits, read_text};
use crate::base::budget::Share;
use crate::base::json::Raw;
use crate::base::offload;
use crate::dispatch::shape::{Shaping, Unfilterable};
use crate::infra::egress::{Client, Outbound, SendError};
use crate::infra::telemetry::audit;
use crate::model::call::{CallKey, Invocation};
use crate::model::outcome::{Outcome, Reach, Report};

pub struct Exchange<'a> {
    pub client: &'a Client,
    pub invocation: &'a Invocation,
    /// Set once the endpoint may have a request.
    pub in_doubt: &'a AtomicBool,
    pub deadline: Instant,
    pub response_max_bytes: usize,
    /// Covers `reserved` bytes of answer already.
    pub memory: &'a mut Share,
    pub reserved: usize,
}

pub struct Answer {
    pub head: Parts,
    pub body: BodyText,
    media: Media,
}

impl Exchange<'_> {
    /// Sends `request` and reads up to `text_bytes` of its answer. The error is ready for the model.
    pub async fn fetch(&mut self, request: &mut Outbound<'_>, text_bytes: usize) -> Result<Box<Answer>, Report> {
        let (org, origin, mut status) = (request.org, request.origin, None);
        let limits = ReadLimits {
            text_bytes,
            body_bytes: self.response_max_bytes,
            reserved: self.reserved,
            memory: self.memory,
        };
        let exchanged = {
            // Pinned in place, since handing over the future itself would copy all its state.
            let exchange = pin!(async {
                let sent = self.client.send(request, self.in_doubt).await;
                if let Err(SendError::Blocked(rule)) = sent {
                    audit::blocked(org, origin, rule, Some(self.invocation));
                }
                let (head, mut body) = sent?.into_parts();
                status = Some(head.status.as_u16());
                let media = Media::of(&head.headers);
                let body = read_text(&head.headers, media.charset(), &mut body, limits).await?;
                Ok(Box::new(Answer { head, body, media }))
            });
            timeout_at(self.deadline, exchange).await
        };
        let failure: Report = match exchanged {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(failure)) => failure,
            Err(_) if self.in_doubt.load(Relaxed) => {
                Report::failed(Outcome::Timeout, Reach::MaybeDelivered, "The tool's endpoint did not answer in time")
            }
            Err(_) => {
                Report::not_sent(Outcome::Timeout, "The tool's endpoint could not be reached in time; nothing was sent")
            }
        };
        Err(Report { status, ..failure })
    }

    /// Builds, signs and sends one request, and shapes its answer.
    pub async fn call(&mut self, endpoint: &Endpoint, org: &str, key: CallKey, shaping: &Shaping) -> Report {
        let mut request = match endpoint.request(org, self.invocation, key) {
            Ok(request) => request,
            Err(fault) => return Report::not_sent(Outcome::InvalidArguments, fault),
        };
        let text_bytes = if shaping.needs_whole_answer() { self.response_max_bytes } else { shaping.max_bytes };
        let answer = match &endpoint.oauth {
            None => self.fetch(&mut request, text_bytes).await,
            Some(oauth) => {
                Box::pin(self.fetch_with_token(oauth, endpoint.at_most_once, &mut request, text_bytes)).await
            }
        };
        match answer {
            Ok(answer) if answer.body.text.len() <= offload::INLINE_BYTES => answer.report(shaping),
            Ok(answer) => {
                let shaping = shaping.clone();
                Box::pin(offload::heavy(move || answer.report(&shaping))).await
            }
            Err(failure) => failure,
        }
    }

    /// A 401 says that the request was not acted on, so it is sent once more with a new token.
    async fn fetch_with_token(
        &mut self,
        oauth: &OAuth,
        at_most_once: bool,
        request: &mut Outbound<'_>,
        text_bytes: usize,
    ) -> Result<Box<Answer>, Report> {
        let was_in_doubt = self.in_doubt.load(Relaxed);
        let mut may_resend = !at_most_once;
        loop {
            let bearer = oauth.bearer(self, request.org).await?;
            request.headers.insert(AUTHORIZATION, bearer.clone());
            let answer = self.fetch(&mut request.clone(), text_bytes).await?;
            if answer.head.status != StatusCode::UNAUTHORIZED {
                return Ok(answer);
            }
            oauth.forget(&bearer, self.deadline).await;
            if !std::mem::take(&mut may_resend) {
                return Ok(answer);
            }
            self.in_doubt.store(was_in_doubt, Relaxed);
        }
    }
}

impl Answer {
    pub fn describe_binary(&self) -> Option<String> {
        self.media.describe_binary(&self.head.headers, &self.body)
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.head.headers.get(RETRY_AFTER)?.to_str().ok()?;
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
        }
        Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
    }

    pub fn report(&self, shaping: &Shaping) -> Report {
        let status = self.head.status;
        let mut shaped = match shaping.apply(&self.body.text, self.body.complete) {
            Ok(shaped) => shaped,
            // An error page holds no fields to hide, and says what went wrong.
            Err(Unfilterable::NotJson) if !status.is_success() => shaping.cut(&self.body.text, true),
            Err(reason) => {
                return Report { status: Some(status.as_u16()), retry_after: self.retry_after(), ..reason.into() };
            }
        };
        if shaped.result.is_some()
            && !shaped.is_json
            && let Some(description) = self.describe_binary()
        {
            (shaped.result, shaped.truncated) = (Some(Raw::of(&description)), false);
        }
        let report = match status_problem(status) {
            Some(problem) => Report {
                retry_after: self.retry_after(),
                ..Report::failed(Outcome::HttpError, Reach::Answered, problem)
            },
            None => Report::ok(None),
        };
        shaped.into_report(Report { status: Some(status.as_u16()), ..report })
    }
}

pub fn status_problem(status: StatusCode) -> Option<String> {
    let answered = || {
        let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
        format!("The tool's endpoint answered HTTP {}{reason}", status.as_u16())
    };
    match status {
        _ if status.is_success() => None,
        _ if status.is_redirection() => Some(format!("{}, and redirects are not followed", answered())),
        _ => Some(answered()),
    }
}

impl From<SendError> for Report {
    fn from(error: SendError) -> Self {
        let outcome = match error {
            SendError::Blocked(_) => Outcome::Blocked,
            SendError::Tls(_) => Outcome::TlsError,
            SendError::Malformed => Outcome::BadResponse,
            _ => Outcome::Unreachable,
        };
        let reach = if error.may_have_been_processed() { Reach::MaybeDelivered } else { Reach::NotSent };
        let transport_fault = outcome == Outcome::Unreachable || error == SendError::CLOSED_IN_HANDSHAKE;
        Self {
            transport_fault,
            own_fault: error == SendError::NoDescriptors,
            ..Self::failed(outcome, reach, format_args!("The tool's endpoint {error}"))
        }
    }
}

impl From<ReadError> for Report {
    fn from(error: ReadError) -> Self {
        let transport_fault = matches!(error, ReadError::CutShort);
        Self {
            transport_fault,
            own_fault: matches!(error, ReadError::NoMemory),
            ..Self::failed(Outcome::BadResponse, Reach::MaybeDelivered, format_args!("The tool's answer {error}"))
        }
    }
}

//! One HTTP request and its answer, under the attempt's deadline. Every transport but the apps' uses it.

pub mod coding;
pub mod decompress;
pub mod media;
pub mod read;
pub mod standalone;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use http::header::{ACCEPT, ACCEPT_ENCODING, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use tokio::time::{Instant, timeout_at};

use self::media::Media;
use self::read::{ReadError, ReadLimits, read_text};
use super::answer::{HttpAnswer, Unread};
use super::redact::Secrets;
use crate::base::budget::Share;
use crate::infra::egress::{AnswerBody, Client, ConnectTo, HostVerdict, Origin, Outbound, ProxyError, SendError};
use crate::infra::telemetry::audit;
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::host::Host;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::{HeaderTexts, Report};
use crate::model::tool::Delivery;

/// All but the unreserved characters of RFC 3986.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");
pub const IDENTITY: HeaderValue = HeaderValue::from_static("identity");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// All that a request needs to know of its attempt.
pub struct Exchange<'a> {
    pub client: &'a Arc<Client>,
    pub tenant: &'a Tenant,
    pub peer: Peer,
    /// `None` for a request about a grant, which belongs to no one call.
    pub call: Option<&'a Invocation>,
    pub delivery: Delivery,
    /// True whenever the endpoint may have the request.
    pub in_doubt: &'a AtomicBool,
    pub deadline: Instant,
    pub limits: ReadLimits<'a>,
    pub kept_headers: KeptHeaders<'a>,
    /// All that the request signs in with.
    pub secrets: Secrets,
}

/// Which of an answer's headers are wanted.
#[derive(Clone, Copy)]
pub enum KeptHeaders<'a> {
    None,
    Named(&'a [(HeaderName, String)]),
    All,
}

/// Whom a request goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// A webhook or a token endpoint.
    Endpoint,
    /// Whoever serves OAuth metadata, or registers clients.
    Discovery,
    /// Here and for a page, the body is left unread, since the head decides how to read it.
    McpServer,
    /// One that a model chose.
    Page,
}

impl<'a> Exchange<'a> {
    pub fn org_id(&self) -> &'a str {
        &self.tenant.id
    }

    /// Any status is an answer. The error has the status too, if it was the body that failed.
    pub async fn fetch(&mut self, request: &mut Outbound<'_>) -> Result<HttpAnswer, Report> {
        let mut status = None;
        // Pinned in place, because passing the future by value would copy all its state.
        let fetched = timeout_at(self.deadline, pin!(self.send_and_read(request, &mut status))).await;
        fetched.unwrap_or_else(|_| Err(self.too_late())).map_err(|failure| Report { status, ..failure.into() })
    }

    /// Reads a body that [`Self::fetch`] left unread.
    pub async fn read(&mut self, answer: &mut HttpAnswer, media: &Media, body: AnswerBody) -> Result<(), Report> {
        let read = timeout_at(self.deadline, pin!(self.read_into(answer, media, body))).await;
        let status = Some(answer.status.as_u16());
        read.unwrap_or_else(|_| Err(self.too_late())).map_err(|failure| Report { status, ..failure.into() })
    }

    /// Opens a connection for later requests, under the same rules as theirs.
    pub async fn connect(&self, to: ConnectTo<'_>) -> Result<(), Failure> {
        self.check_host_lists(to.origin)?;
        let warming = self.client.warm(to, &self.tenant.wide_connections, self.deadline);
        let warmed = timeout_at(self.deadline, warming).await.map_err(|_| self.too_late())?;
        warmed.map_err(|error| self.send_failure(to.origin, error))
    }

    /// For a request beside the call, such as for a token. It has a flag of its own, because its being sent does not
    /// mean that the tool may have the call.
    pub fn aside<'b>(&'b mut self, in_doubt: &'b AtomicBool) -> Exchange<'b> {
        let (memory, own_delay) = (&mut *self.limits.memory, &mut *self.limits.own_delay);
        Exchange {
            in_doubt,
            limits: ReadLimits { memory, own_delay, ..self.limits },
            delivery: Delivery::Standard,
            kept_headers: KeptHeaders::None,
            secrets: self.secrets.clone(),
            ..*self
        }
    }

    pub fn too_late(&self) -> Failure {
        let peer = self.peer.subject();
        match self.in_doubt.load(Relaxed) {
            true => {
                Failure::new(Outcome::Timeout, Reach::MaybeDelivered, format_args!("{peer} did not answer in time"))
            }
            false => Failure::not_sent(Outcome::Timeout, format_args!("{peer} could not be reached in time")),
        }
    }

    /// For a call that ran out of time while it waited for another's request to `origin`. That is `late`, unless it is
    /// the proxy that holds that request up.
    pub fn waited_too_long(&self, origin: &Origin, late: Failure) -> Failure {
        let is_at_proxy = self.client.egress().policy().proxy().is_some_and(|proxy| proxy.is_holding_up(origin));
        if is_at_proxy { self.peer.failure(SendError::Proxy(ProxyError::Late)) } else { late }
    }

    async fn send_and_read(
        &mut self,
        request: &mut Outbound<'_>,
        answered: &mut Option<u16>,
    ) -> Result<HttpAnswer, Failure> {
        self.check_host_lists(request.origin)?;
        let (memory, wide) = (&*self.limits.memory, &self.tenant.wide_connections);
        let sent = self.client.send(request, self.in_doubt, memory, wide, self.deadline).await;
        // The headers can be long, so they are not held while the body arrives.
        let (mut answer, media, body) = {
            let (head, body) = sent.map_err(|error| self.send_failure(request.origin, error))?.into_parts();
            *answered = Some(head.status.as_u16());
            let answer = HttpAnswer {
                status: head.status,
                retry_after: if head.status.is_success() { None } else { retry_after(&head.headers) },
                text: String::new(),
                complete: false,
                binary_description: None,
                garbling: None,
                headers: self.kept_headers.copy(&head.headers, self.limits.memory),
                secrets: self.secrets.clone(),
                is_personal: false,
                unread: None,
            };
            if let Peer::McpServer | Peer::Page = self.peer {
                return Ok(HttpAnswer { unread: Some(Box::new(Unread { headers: head.headers, body })), ..answer });
            }
            (answer, Media::of(&head.headers), body)
        };
        self.read_into(&mut answer, &media, body).await.map(|()| answer)
    }

    /// They are checked for each request, since pooled connections are shared between organisations.
    fn check_host_lists(&self, origin: &Origin) -> Result<(), Failure> {
        match self.tenant.host_rule(&origin.host) {
            None => Ok(()),
            Some(HostVerdict::Reported(rule)) => {
                METRICS.egress_reported.with_label_values(&[rule.name()]).inc();
                audit::reported(self.org_id(), self.for_audit(origin), rule.name(), self.call);
                Ok(())
            }
            Some(HostVerdict::Refused(rule)) => {
                METRICS.egress_blocked.with_label_values(&[rule.name()]).inc();
                Err(self.send_failure(origin, SendError::Blocked(rule)))
            }
        }
    }

    /// A refusal is audited too.
    fn send_failure(&self, origin: &Origin, error: SendError) -> Failure {
        if let SendError::Blocked(rule) = error {
            audit::blocked(self.org_id(), self.for_audit(origin), rule.name(), self.call);
        }
        self.peer.failure(error)
    }

    fn for_audit<'o>(&self, origin: &'o Origin) -> Option<(&'o Host, u16)> {
        (self.peer != Peer::Page).then_some((&origin.host, origin.port))
    }

    async fn read_into(&mut self, answer: &mut HttpAnswer, media: &Media, mut body: AnswerBody) -> Result<(), Failure> {
        let lookahead = self.secrets.lookahead();
        self.limits.text_bytes += lookahead;
        let body = read_text(&media.codings, media.charset, &mut body, &mut self.limits).await?;
        self.limits.text_bytes -= lookahead;
        (answer.binary_description, answer.garbling) = (media.describe_binary(&body), media.garbling(&body));
        (answer.text, answer.complete) = (body.text, body.complete);
        Ok(())
    }
}

impl Peer {
    /// As the start of a sentence.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Endpoint => "The tool's endpoint",
            Self::Discovery => "A server that discovery led to",
            Self::McpServer => "The MCP server",
            Self::Page => "The page's server",
        }
    }

    pub fn failure(self, error: SendError) -> Failure {
        let outcome = match error {
            SendError::Proxy(error) => {
                let failure = Failure::not_sent(Outcome::Unreachable, format_args!("The gateway's proxy {error}"));
                return Failure {
                    connection_failed: !error.is_a_refusal(),
                    own_fault: true,
                    proxy_failed: true,
                    ..failure
                };
            }
            SendError::Blocked(_) => Outcome::Blocked,
            SendError::Tls(_) => Outcome::TlsError,
            SendError::Malformed | SendError::HeadTooLong | SendError::NoMemory => Outcome::BadResponse,
            _ => Outcome::Unreachable,
        };
        let reach = if error.may_have_been_processed() { Reach::MaybeDelivered } else { Reach::NotSent };
        let connection_failed = outcome == Outcome::Unreachable || error == SendError::CLOSED_IN_HANDSHAKE;
        Failure {
            connection_failed,
            own_fault: error.is_own_fault(),
            ..Failure::new(outcome, reach, format_args!("{} {error}", self.subject()))
        }
    }
}

impl KeptHeaders<'_> {
    fn copy(self, headers: &HeaderMap, memory: &mut Share) -> Option<Box<HeaderTexts>> {
        let names: Vec<_> = match self {
            Self::None => return None,
            Self::Named(names) => {
                names.iter().map(|(name, _)| name).filter(|name| headers.contains_key(*name)).collect()
            }
            Self::All => headers.keys().collect(),
        };
        let copy = |name: &HeaderName| {
            let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            let joined = values.collect::<Vec<_>>().join(", ");
            memory.overdraw(joined.len());
            (name.to_string(), joined)
        };
        Some(Box::new(names.into_iter().map(copy).collect()))
    }
}

/// The headers that every request starts with. Brotli and zstd are decoded, but not asked for: each takes megabytes.
pub fn common_headers() -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(12);
    headers.insert(USER_AGENT, const { HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION"))) });
    headers.insert(ACCEPT, const { HeaderValue::from_static("application/json, */*;q=0.8") });
    headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip, deflate") });
    headers
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
    }
    Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        let connection_failed = matches!(error, ReadError::CutShort);
        Self {
            connection_failed,
            own_fault: matches!(error, ReadError::NoMemory),
            ..Self::new(Outcome::BadResponse, Reach::MaybeDelivered, format_args!("The tool's answer {error}"))
        }
    }
}

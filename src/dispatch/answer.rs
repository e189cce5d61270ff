//! What a transport brings back, before it is shaped.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};

use super::redact::Secrets;
use crate::base::json::Raw;
use crate::infra::egress::AnswerBody;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::{HeaderTexts, Report};

/// Searching a text for this many secrets takes about as long as reading it as JSON.
const SEARCHES_PER_READING: usize = 8;

pub enum Answer {
    Http(HttpAnswer),
    /// Its text is the JSON-RPC response to a `tools/call`.
    Mcp(HttpAnswer),
    Page(PagePart),
    Json(Option<Raw>),
    /// There is nothing to shape: the transport failed, or another replica has shaped the answer.
    Final(Report),
}

pub struct HttpAnswer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub text: String,
    /// Whether `text` is the whole body.
    pub complete: bool,
    /// What a model is shown in place of a body that is not text.
    pub binary_description: Option<String>,
    pub garbling: Option<Garbling>,
    /// Those that the exchange was asked to keep, by their names in lower case.
    pub headers: Option<Box<HeaderTexts>>,
    /// What the request signed in with. None of it may be shown.
    pub secrets: Secrets,
    /// The request carried one end user's token.
    pub is_personal: bool,
    /// While this is set, the body has not been read and `text` is empty.
    pub unread: Option<Box<Unread>>,
}

/// An answer whose head has arrived.
pub struct Unread {
    pub headers: HeaderMap,
    pub body: AnswerBody,
}

/// A page as a model reads it.
pub struct Page {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// After redirects.
    pub url: String,
    pub title: Option<String>,
    pub text: String,
    pub garbling: Option<Garbling>,
    /// Why `text` ends before the page does. It continues "The page".
    pub cut_because: Option<&'static str>,
}

pub struct PagePart {
    pub page: Arc<Page>,
    /// In characters.
    pub offset: usize,
    /// The text before `offset` was read from another copy of the page.
    pub is_of_another_copy: bool,
}

/// Why an answer's text may not be what its endpoint meant.
#[derive(Clone, Copy)]
pub enum Garbling {
    /// Some bytes were not valid in this charset, and became U+FFFD.
    InvalidIn(&'static str),
    /// It was read as UTF-8.
    UnknownCharset,
}

impl Answer {
    /// About how many bytes shaping it reads.
    pub fn size(&self) -> usize {
        match self {
            Self::Page(part) => part.page.text.len(),
            Self::Http(answer) | Self::Mcp(answer) => {
                (answer.text.len() + answer.header_bytes()) * (1 + answer.secrets.count() / SEARCHES_PER_READING)
            }
            Self::Json(value) => value.as_ref().map_or(0, |value| value.text().len()),
            Self::Final(_) => 0,
        }
    }
}

pub fn status_in_words(status: StatusCode) -> String {
    let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    format!("HTTP {}{reason}", status.as_u16())
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        Self::Final(failure.into())
    }
}

impl Page {
    pub fn heap_bytes(&self) -> usize {
        self.text.capacity() + self.url.len() + self.title.as_ref().map_or(0, String::len)
    }
}

impl HttpAnswer {
    /// It continues a subject such as "The tool's endpoint".
    pub fn status_clause(&self) -> String {
        let redirect = if self.status.is_redirection() { ", and redirects are not followed" } else { "" };
        format!("answered {}{redirect}", status_in_words(self.status))
    }

    /// `None` for a 2xx.
    pub fn status_failure(&self) -> Option<Failure> {
        if self.status.is_success() {
            return None;
        }
        let clause = format!("The tool's endpoint {}", self.status_clause());
        let personal = self.is_personal && matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        Some(Failure { personal, ..Failure::new(Outcome::HttpError, Reach::Answered, clause) })
    }

    /// Says whether it replaced anything.
    pub fn redact(&mut self) -> bool {
        let mut was_redacted = self.secrets.redact(&mut self.text, self.complete);
        self.headers.iter_mut().for_each(|headers| headers.retain(|name, _| !self.secrets.are_in_name(name)));
        let header_values = self.headers.iter_mut().flat_map(|headers| headers.values_mut());
        for text in header_values.chain(&mut self.binary_description) {
            was_redacted |= self.secrets.redact(text, true);
        }
        was_redacted
    }

    fn header_bytes(&self) -> usize {
        self.headers.iter().flat_map(|headers| headers.iter()).map(|(name, value)| name.len() + value.len()).sum()
    }
}

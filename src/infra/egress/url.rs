//! A tenant's URL, parsed once by WHATWG rules.

use std::sync::Arc;

use http::HeaderValue;
use http::uri::{Authority, PathAndQuery};
use url::{Position, Url};

use super::Rule;
use crate::model::host::Host;
use crate::model::refusal::{Code, Refusal};

pub const MAX_URL_CHARS: usize = 2048;

#[derive(Clone, Debug)]
pub struct ToolUrl {
    pub origin: Arc<Origin>,
    /// The path and query, as sent.
    pub target: PathAndQuery,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    pub secure: bool,
    pub host: Host,
    pub port: u16,
    pub authority: Authority,
    /// The same, ready to send.
    pub host_header: HeaderValue,
}

/// A fault of form. Its message holds no part of the URL, which may carry a token.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("is longer than {MAX_URL_CHARS} characters")]
    TooLong,
    #[error("is not a valid absolute URL: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("must start with https://")]
    Scheme,
    #[error("must not hold a user name or password; send credentials in headers")]
    Userinfo,
    #[error("has a host that is not a valid DNS name or address")]
    Host,
    #[error("has port 0")]
    Port,
    #[error("has a path or query that HTTP cannot carry")]
    Target,
}

impl ToolUrl {
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        Self::from_whatwg(&Self::parse_whatwg(text)?)
    }

    /// For a URL in the request's `field`.
    pub fn parse_field(field: &str, text: &str) -> Result<Self, Refusal> {
        Self::parse(text.trim()).map_err(|error| Refusal::at(Code::InvalidToolUrl, field, error))
    }

    /// The first half of [`Self::parse`], for `check-url`, which shows the host even of a refused URL.
    pub fn parse_whatwg(text: &str) -> Result<Url, UrlError> {
        if text.chars().nth(MAX_URL_CHARS).is_some() {
            return Err(UrlError::TooLong);
        }
        Ok(Url::parse(text)?)
    }

    pub fn from_whatwg(url: &Url) -> Result<Self, UrlError> {
        let secure = match url.scheme() {
            "https" => true,
            "http" => false,
            _ => return Err(UrlError::Scheme),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(UrlError::Userinfo);
        }
        let host = url.host().and_then(Host::from_parsed).ok_or(UrlError::Host)?;
        let port = url.port_or_known_default().filter(|port| *port != 0).ok_or(UrlError::Port)?;
        let authority = url.port().map_or_else(|| host.to_string(), |port| format!("{host}:{port}"));
        let (authority, host_header) = authority.parse().ok().zip(authority.parse().ok()).ok_or(UrlError::Host)?;
        let target = url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| UrlError::Target)?;
        Ok(Self { origin: Arc::new(Origin { secure, host, port, authority, host_header }), target })
    }
}

impl UrlError {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Scheme => Rule::Scheme,
            Self::Userinfo => Rule::Userinfo,
            Self::TooLong | Self::Syntax(_) | Self::Host | Self::Port | Self::Target => Rule::Syntax,
        }
    }
}

impl std::hash::Hash for Origin {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.host, self.port).hash(state);
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}://{}", if self.secure { "https" } else { "http" }, self.authority)
    }
}

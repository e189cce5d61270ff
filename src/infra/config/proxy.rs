//! `egress.proxy` and `egress.no_proxy`. The URL holds a password, so no error or `Debug` shows any of it.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize, Serializer};
use url::{Position, Url};

use super::Cidr;
use crate::model::host::Host;

const FORM: &str = "must be like http://user:password@host:3128, with any of / ? # @ in the password percent-encoded";
/// In `no_proxy`, this word stands for the ranges of `egress.allow`.
const ALLOW: &str = "allow";

/// `None` for an empty string.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ProxySetting(pub Option<ProxyUrl>);

#[derive(Clone, PartialEq)]
pub struct ProxyUrl {
    pub host: Host,
    pub port: u16,
    /// `user:password`, decoded.
    pub credentials: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum NoProxy {
    Allow,
    Range(Cidr),
}

impl TryFrom<String> for ProxySetting {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() {
            return Ok(Self(None));
        }
        let is_usable = |url: &Url| url.scheme() == "http" && &url[Position::BeforePath..] == "/";
        let url = Url::parse(&text).ok().filter(is_usable).ok_or(FORM)?;
        let host = url.host().and_then(Host::from_parsed).ok_or(FORM)?;
        let port = url.port_or_known_default().filter(|port| *port != 0).ok_or(FORM)?;
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let credentials = (pair != ":").then(|| percent_decode_str(&pair).collect());
        Ok(Self(Some(ProxyUrl { host, port, credentials })))
    }
}

/// Without its credentials.
impl Serialize for ProxySetting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().map(|url| format!("http://{}:{}", url.host, url.port)).unwrap_or_default().serialize(serializer)
    }
}

impl TryFrom<String> for NoProxy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(ALLOW) { Ok(Self::Allow) } else { text.try_into().map(Self::Range) }
    }
}

impl From<NoProxy> for String {
    fn from(entry: NoProxy) -> Self {
        match entry {
            NoProxy::Allow => ALLOW.to_owned(),
            NoProxy::Range(range) => range.into(),
        }
    }
}

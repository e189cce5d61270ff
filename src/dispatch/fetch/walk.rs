//! The way from the URL that a model chose to its page. Each step on it is judged anew.

use http::header::{ACCEPT, LOCATION};
use http::{HeaderValue, Method};
use tokio::time::timeout_at;
use url::Url;

use crate::dispatch::answer::{HttpAnswer, Unread};
use crate::dispatch::http::media::Media;
use crate::dispatch::http::{Exchange, common_headers};
use crate::infra::egress::{Outbound, Priority, Rule, ToolUrl, UrlError};
use crate::infra::telemetry::audit;
use crate::model::failure::Failure;
use crate::model::host::HostList;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;
use crate::model::tool::fetch::FetchRules;

const MAX_REDIRECTS: usize = 5;
/// Signed URLs, to which downloads redirect, are longer than any that a model may give.
const MAX_LOCATION_BYTES: usize = 8192;
const WANTED: HeaderValue =
    HeaderValue::from_static("text/html, text/markdown, text/plain, application/json, */*;q=0.5");

#[derive(Clone)]
pub struct Walk<'a> {
    rules: &'a FetchRules,
    pub url: Url,
    pub next: ToolUrl,
    /// The tool names this very host, and no other host has been on the way.
    pub may_be_private: bool,
    redirects: usize,
}

/// Why the tool's own rules refuse a URL.
pub struct Refused {
    rule: Rule,
    problem: String,
}

impl<'a> Walk<'a> {
    /// Judges `url` by the tool's rules. The guard judges it when it is sent.
    pub fn start(rules: &'a FetchRules, mut url: Url, keeps_http: bool) -> Result<Self, Refused> {
        if url.scheme() == "http" && !keeps_http {
            url.set_scheme("https").expect("both are schemes of the web");
        }
        url.set_fragment(None);
        let next = ToolUrl::from_whatwg(&url)?;
        let host = &next.origin.host;
        if let Some(list) = host.refused_by(&rules.allow_hosts, &rules.deny_hosts) {
            let (rule, problem) = match list {
                HostList::Deny => (Rule::DenyHosts, "names a host that this tool denies"),
                HostList::Allow => (Rule::AllowHosts, "names a host outside this tool's allowed hosts"),
            };
            return Err(Refused { rule, problem: problem.into() });
        }
        let may_be_private = rules.allow_hosts.iter().any(|allowed| allowed.names(host));
        Ok(Self { rules, url, next, may_be_private, redirects: 0 })
    }

    pub async fn begin(rules: &'a FetchRules, url: Url, exchange: &mut Exchange<'_>) -> Result<Self, Failure> {
        Self::arrive(rules, url, None, exchange).await
    }

    /// The same origin's `robots.txt`, with redirects of its own.
    pub fn to_robots(&self) -> Self {
        let url = self.url.join("/robots.txt").expect("it is a path");
        let next = ToolUrl { target: http::uri::PathAndQuery::from_static("/robots.txt"), ..self.next.clone() };
        Self { url, next, redirects: 0, ..*self }
    }

    pub fn request<'b>(&'b self, org: &'b str) -> Outbound<'b> {
        let mut headers = common_headers();
        headers.insert(ACCEPT, WANTED);
        Outbound {
            public_only: !self.may_be_private,
            priority: Priority::Spare,
            ..Outbound::new(org, Method::GET, &self.next, headers)
        }
    }

    /// Sends one request. `None` if it was redirected, and the walk now stands where that led.
    pub async fn step(&mut self, exchange: &mut Exchange<'_>) -> Result<Option<(HttpAnswer, Media)>, Report> {
        let mut answer = exchange.fetch(&mut self.request(exchange.org_id())).await?;
        let Unread { headers, body } = *answer.unread.take().expect("a page is left unread");
        let is_redirect = matches!(answer.status.as_u16(), 301..=303 | 307 | 308);
        let Some(location) = headers.get(LOCATION).filter(|_| is_redirect) else {
            let media = Media::of(&headers);
            drop(headers);
            return exchange.read(&mut answer, &media, body).await.map(|()| Some((answer, media)));
        };
        let fail = |how: &str| {
            let failure = Failure::new(Outcome::HttpError, Reach::Answered, format_args!("The page redirects {how}"));
            Report { status: Some(answer.status.as_u16()), ..failure.into() }
        };
        if self.redirects == MAX_REDIRECTS {
            return Err(fail(&format!("more than {MAX_REDIRECTS} times")));
        }
        let unusable = || fail("to something that is not a usable URL");
        if location.len() > MAX_LOCATION_BYTES {
            return Err(unusable());
        }
        let (base, location) = (self.url.clone(), String::from_utf8_lossy(location.as_bytes()).into_owned());
        drop((headers, body));
        let joining = exchange.limits.lane.uneven(location.len(), move || base.join(&location));
        let url = timeout_at(exchange.deadline, joining).await.map_err(|_| Failure::too_busy(Reach::Answered))?;
        let url = url.ok().filter(|url| url.as_str().len() <= MAX_LOCATION_BYTES).ok_or_else(unusable)?;
        *self = Self::arrive(self.rules, url, Some(self), exchange).await?;
        Ok(None)
    }

    async fn arrive(
        rules: &'a FetchRules,
        url: Url,
        from: Option<&Self>,
        exchange: &mut Exchange<'_>,
    ) -> Result<Self, Failure> {
        let judged = |keeps_http| {
            let mut walk = Self::start(rules, url.clone(), keeps_http)?;
            if let Some(from) = from {
                walk.may_be_private &= from.may_be_private && from.next.origin.host == walk.next.origin.host;
                walk.redirects = from.redirects + 1;
            }
            Ok(walk)
        };
        // Plain HTTP stays only where the operator allows it, which is never for a public address.
        if let Some(plain) = judged(true).ok().filter(|walk: &Self| walk.may_be_private && !walk.next.origin.secure) {
            let verdict =
                timeout_at(exchange.deadline, exchange.client.egress().preview(&plain.next.origin, exchange.org_id()));
            if verdict.await.map_err(|_| exchange.too_late())?.is_ok() {
                return Ok(plain);
            }
        }
        judged(false).map_err(|refused: Refused| {
            audit::blocked(exchange.org_id(), None, refused.rule.name(), exchange.call);
            refused.into_failure(if from.is_some() { "The page redirects to a URL that" } else { "The URL" })
        })
    }
}

impl Refused {
    fn into_failure(self, subject: &str) -> Failure {
        Failure::not_sent(Outcome::Blocked, format_args!("{subject} {} (rule {})", self.problem, self.rule.name()))
    }
}

impl From<Refused> for Failure {
    fn from(refused: Refused) -> Self {
        refused.into_failure("The URL")
    }
}

impl From<UrlError> for Refused {
    fn from(error: UrlError) -> Self {
        let problem = match error {
            UrlError::Scheme => "does not start with https:// or http://".into(),
            UrlError::Userinfo => Rule::Userinfo.explanation().into(),
            _ => error.to_string(),
        };
        Self { rule: error.rule(), problem }
    }
}

//! The transport of `fetch` tools: a GET of a page that the model chose, with nothing in it that identifies anyone.

pub mod html;
mod robots;
mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use url::Url;

use self::walk::Walk;
use super::answer::{Answer, HttpAnswer, Page, PagePart};
use super::credentials::Credential;
use super::http::Exchange;
use super::http::media::Media;
use super::http::read::ReadError;
use super::preview::RequestPreview;
use crate::base::cache::Lifetime;
use crate::base::json::{Node, Raw};
use crate::base::offload::Lane;
use crate::infra::egress::{MAX_URL_CHARS, Origin, ToolUrl, UrlError};
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::outcome::Reach;
use crate::model::report::Report;
use crate::model::tool::ToolRecord;
use crate::model::tool::fetch::FetchRules;

/// How long a page is kept for reading on, after its last part was read.
const KEPT: Lifetime = Lifetime::Idle(Duration::from_secs(600));
/// The longest URL, with each of its characters escaped.
const MAX_ARGUMENTS_BYTES: usize = 16 * MAX_URL_CHARS;

pub struct Fetcher {
    rules: FetchRules,
    /// Its pages are cached under this, so that a change of its rules holds at once.
    key: String,
}

struct Kept {
    page: Arc<Page>,
    /// Someone with the same ids may have begun to read the page when it had another text.
    replaces_another: bool,
}

struct Arguments {
    url: Url,
    offset: usize,
}

impl Fetcher {
    pub fn new(tool: &ToolRecord, rules: &FetchRules) -> Self {
        Self { rules: rules.clone(), key: format!("page {} {}", tool.id, tool.version) }
    }

    /// The parts of a page come from one copy of it, so that they join up even if the page keeps changing.
    pub(super) async fn fetch(&self, exchange: &mut Exchange<'_>, tenant: &Tenant, call: &Invocation) -> Answer {
        let Arguments { url, offset } = match Arguments::read(&tenant.lane, call).await {
            Ok(arguments) => arguments,
            Err(clause) => return Failure::invalid_arguments(clause).into(),
        };
        let ids = [&call.session_id, &call.end_user_id].map(|id| id.as_deref().unwrap_or_default());
        let key = |url: &str| [&self.key, ids[0], ids[1], url].join("\n");
        if let Some(kept) = (offset > 0).then(|| tenant.pages.get::<Kept>(&key(url.as_str()))).flatten() {
            return Answer::Page(PagePart {
                page: Arc::clone(&kept.page),
                offset,
                is_of_another_copy: kept.replaces_another,
            });
        }
        let page = match self.get(exchange, tenant, &url).await {
            Ok(page) => Arc::new(page),
            Err(report) => return Answer::Final(report),
        };
        // The model may read on by the URL that it asked for, or by the one that it was told.
        for key in BTreeSet::from([url.as_str(), &page.url]).into_iter().map(key).filter(|_| page.status.is_success()) {
            let earlier = tenant.pages.get::<Kept>(&key);
            let replaces_another =
                earlier.is_some_and(|earlier| earlier.replaces_another || earlier.page.text != page.text);
            tenant.pages.put(
                &key,
                &Arc::new(Kept { page: Arc::clone(&page), replaces_another }),
                page.heap_bytes(),
                KEPT,
            );
        }
        Answer::Page(PagePart { page, offset, is_of_another_copy: true })
    }

    /// The error is a clause for the model.
    pub(super) async fn check(lane: &Lane, call: &Invocation) -> Result<(), String> {
        Arguments::read(lane, call).await.map(drop)
    }

    pub(super) fn preview(&self, call: &Invocation) -> Result<(RequestPreview, Arc<Origin>), Failure> {
        let Arguments { url, .. } = Arguments::of(&call.arguments).map_err(Failure::invalid_arguments)?;
        let walk = Walk::start(&self.rules, url, false)?;
        let request = walk.request("");
        Ok((RequestPreview::of(&request, &Credential::None, |_, _| false), Arc::clone(request.origin)))
    }

    async fn get(&self, exchange: &mut Exchange<'_>, tenant: &Tenant, url: &Url) -> Result<Page, Report> {
        let mut walk = Walk::begin(&self.rules, url.clone(), exchange).await?;
        loop {
            if self.rules.robots {
                robots::check(&walk, exchange, tenant).await?;
            }
            if let Some((answer, media)) = walk.step(exchange).await? {
                return Ok(readable(answer, &media, walk.url, exchange).await?);
            }
        }
    }
}

impl Arguments {
    async fn read(lane: &Lane, call: &Invocation) -> Result<Self, String> {
        let arguments = call.arguments.clone();
        lane.uneven(arguments.text().len(), move || Self::of(&arguments)).await
    }

    /// A test sends arguments that do not fit the schema too, so nothing is taken for granted.
    fn of(arguments: &Raw) -> Result<Self, String> {
        let unusable = |problem: UrlError| format!("The argument \"url\" {problem}");
        if arguments.text().len() > MAX_ARGUMENTS_BYTES {
            return Err(unusable(UrlError::TooLong));
        }
        let document = arguments.document();
        let text = document.root().get("url").and_then(Node::as_str).ok_or("The argument \"url\" must be a string")?;
        let mut url = match ToolUrl::parse_whatwg(text.trim()) {
            // People write `example.com/page`, and so do models.
            Err(UrlError::Syntax(url::ParseError::RelativeUrlWithoutBase))
                if text.trim().starts_with(char::is_alphanumeric) =>
            {
                ToolUrl::parse_whatwg(&format!("https://{}", text.trim()))
            }
            parsed => parsed,
        }
        .map_err(unusable)?;
        url.set_fragment(None);
        let offset = document.root().get_non_null("offset");
        let offset = offset.map_or(Ok(0), |offset| offset.text().parse());
        Ok(Self { url, offset: offset.map_err(|_| "The argument \"offset\" must be 0, or a next_offset")? })
    }
}

async fn readable(answer: HttpAnswer, media: &Media, url: Url, exchange: &mut Exchange<'_>) -> Result<Page, Failure> {
    let HttpAnswer { status, retry_after, text, complete, binary_description, garbling, .. } = answer;
    let cut_because = (!complete).then_some(html::TOO_LONG);
    let page =
        Page { status, retry_after, url: url.to_string(), title: None, text: String::new(), garbling, cut_because };
    if let Some(text) = binary_description {
        return Ok(Page { text, garbling: None, cut_because: None, ..page });
    }
    let starts_with =
        |start: &str| text.trim_start().get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    let is_untyped_html = media.is_undeclared() && (starts_with("<!doctype html") || starts_with("<html"));
    if !media.is("text/html") && !media.is("application/xhtml+xml") && !is_untyped_html {
        return Ok(Page { text, ..page });
    }
    let (deadline, limits) = (exchange.deadline, &mut exchange.limits);
    let (memory, time_left) = (limits.memory.empty(), deadline - Instant::now());
    let converting = limits.own_delay.heavy(limits.lane, move || html::to_markdown(&text, &url, memory, time_left));
    let converted = timeout_at(deadline, converting).await.map_err(|_| Failure::too_busy(Reach::Answered))?;
    let html::Converted { title, markdown, cut_because: cut } = converted.map_err(|_| ReadError::NoMemory)?;
    limits.hold(markdown.len())?;
    Ok(Page { title, text: markdown, cut_because: cut.or(cut_because), ..page })
}

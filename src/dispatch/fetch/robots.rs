//! Obeys a site's `robots.txt`, by RFC 9309.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use robotxt::Robots;
use tokio::time::timeout_at;

use super::walk::Walk;
use crate::base::cache::Lifetime;
use crate::base::heap;
use crate::dispatch::answer::status_in_words;
use crate::dispatch::http::Exchange;
use crate::infra::tenant::Tenant;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;

/// The name in `User-Agent`.
const AGENT: &str = "toolgate";
/// The least that the RFC wants read.
const MAX_BYTES: usize = 500 << 10;
const KEPT: Lifetime = Lifetime::Fixed(Duration::from_secs(3600));

/// Whether the site lets the walk take its next step.
pub async fn check(walk: &Walk<'_>, exchange: &mut Exchange<'_>, tenant: &Tenant) -> Result<(), Report> {
    // A private site's rules would show a tool that may not reach it that it exists.
    let key = format!("robots {} {}", walk.may_be_private, walk.next.origin);
    let (known, target) = (tenant.pages.get::<Robots>(&key), walk.next.target.clone());
    let text = if known.is_none() { read(walk.to_robots(), exchange).await? } else { String::new() };
    // Each rule can search the whole path.
    let work = text.len() * 100 + known.as_ref().map_or(0, |robots| robots.rules().len() * target.as_str().len());
    let judging = tenant.lane.sized(work, move || {
        if let Some(robots) = known {
            return (robots.is_allowed(target.as_str()), None);
        }
        let mark = heap::Mark::now();
        let robots = Arc::new(Robots::parse(text.as_bytes(), AGENT));
        let bytes = mark.growth();
        (robots.is_allowed(target.as_str()), Some((robots, bytes)))
    });
    let (is_allowed, new) =
        timeout_at(exchange.deadline, judging).await.map_err(|_| Failure::too_busy(Reach::NotSent))?;
    new.iter().for_each(|(robots, bytes)| tenant.pages.put(&key, robots, *bytes, KEPT));
    match is_allowed {
        true => Ok(()),
        false => {
            Err(Failure::not_sent(Outcome::Blocked, "The site's robots.txt does not allow reading this page").into())
        }
    }
}

/// Empty if the site has none.
async fn read(mut walk: Walk<'_>, exchange: &mut Exchange<'_>) -> Result<String, Report> {
    let in_doubt = AtomicBool::new(false);
    let mut aside = exchange.aside(&in_doubt);
    aside.limits.text_bytes = MAX_BYTES;
    let answer = loop {
        let mut report = match walk.step(&mut aside).await {
            Ok(Some((answer, _))) => break answer,
            Ok(None) => continue,
            Err(report) => report,
        };
        // A file behind too many redirects, or behind one that may not be followed, counts as absent. The flag is
        // set once the site has been sent anything, so it tells a blocked redirect from a blocked site.
        let leads_nowhere = match report.outcome() {
            Outcome::HttpError => true,
            Outcome::Blocked => in_doubt.load(Relaxed),
            _ => false,
        };
        report.failure.iter_mut().for_each(|failure| failure.reach = Reach::NotSent);
        return if leads_nowhere { Ok(String::new()) } else { Err(Report { status: None, ..report }) };
    };
    match answer.status.as_u16() {
        200..300 => Ok(answer.text),
        // The RFC takes a server's error for a ban on everything, for as long as it lasts.
        status @ (429 | 500..) => {
            let clause =
                format!("The site's robots.txt answered {}, so its pages are not read", status_in_words(answer.status));
            let failure = Failure { retry_after: answer.retry_after, ..Failure::not_sent(Outcome::HttpError, clause) };
            Err(Report { status: Some(status), ..failure.into() })
        }
        _ => Ok(String::new()),
    }
}

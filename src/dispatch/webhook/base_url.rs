//! An integration's `base_url`, and the rules that keep its tools' requests below it.

use percent_encoding::percent_decode_str;

use crate::infra::egress::ToolUrl;
use crate::model::refusal::{Code, Refusal};

/// How many times a path may be decoded on its way through proxies to its application.
const DECODINGS: usize = 3;

pub struct BaseUrl(pub ToolUrl);

impl BaseUrl {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let url = ToolUrl::parse_field("base_url", text)?;
        let refuse = |problem| Err(Refusal::at(Code::InvalidToolUrl, "base_url", problem));
        if text.contains(['?', '#']) {
            return refuse("must have no query or fragment; a key in the query belongs in auth");
        }
        if text.contains('{') || text.to_ascii_lowercase().contains("%7b") {
            return refuse("must hold no placeholder; fill it in, or move that part of the path to the tools");
        }
        Ok(Self(url))
    }

    /// The whole URL of a tool whose `url` is `path`.
    pub fn join(&self, path: &str) -> Result<String, Refusal> {
        let refuse = |problem| Err(Refusal::at(Code::InvalidToolUrl, "url", problem));
        let before_query = path.split(['?', '#']).next().unwrap_or(path);
        if !before_query.is_empty() && (!path.starts_with('/') || path.starts_with("//")) {
            return refuse("must be a path such as /orders, because the tool has an integration");
        }
        // URL parsers drop tabs and line breaks, and read a backslash as a slash.
        if path.contains(char::is_control)
            || before_query.contains('\\')
            || before_query.split('/').any(|step| climbs(step) > 0)
        {
            return refuse(
                "must stay below the integration's base_url, so it cannot hold .., a backslash or a control character",
            );
        }
        let own_path = if before_query.is_empty() { self.0.target.path() } else { self.path() };
        Ok(format!("{}{own_path}{path}", self.0.origin))
    }

    /// What the path of every request starts with.
    pub fn path(&self) -> &str {
        self.0.target.path().trim_end_matches('/')
    }
}

/// Whether some server would read this path as leading above where it starts. nginx, for one, decodes `..%2F` before it
/// routes, and Tomcat reads `..;` as `..`.
pub fn climbs_out(path: &str) -> bool {
    let descend = |depth: usize, segment| match climbs(segment) {
        0 => Some(depth + usize::from(steps(&decoded(segment)).any(|step| !matches!(step, "" | ".")))),
        levels => depth.checked_sub(levels),
    };
    path.split('/').try_fold(0, descend).is_none()
}

/// By how many levels some server could read this one segment as going up.
fn climbs(segment: &str) -> usize {
    steps(&decoded(segment)).filter(|step| *step == "..").count()
}

fn decoded(segment: &str) -> String {
    (0..DECODINGS).fold(segment.to_owned(), |text, _| percent_decode_str(&text).decode_utf8_lossy().into_owned())
}

fn steps(decoded: &str) -> impl Iterator<Item = &str> {
    decoded.split(['/', '\\']).map(|step| step.split([';', '?', '#', '\0']).next().unwrap_or(step).trim())
}

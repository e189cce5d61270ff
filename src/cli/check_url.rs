//! `toolgate check-url`.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::{CommandError, ConfigFile};
use crate::base::json;
use crate::infra::egress::{self, Dns, Policy, Rule, ToolUrl, UrlError};
use crate::model::account::DEFAULT_ORG;
use crate::model::refusal::Code;
use crate::server::StartError;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigFile,
    /// Send no DNS query either, so that an ordinary name passes
    #[arg(long)]
    offline: bool,
    /// Read each line as a JSON string, and write each verdict as a JSON object
    #[arg(long)]
    json: bool,
    /// The organisation to judge for
    #[arg(long, default_value = DEFAULT_ORG)]
    org: String,
    /// Without any, one per line from standard input
    #[arg(value_name = "URL")]
    urls: Vec<String>,
}

#[derive(Serialize)]
struct Verdict {
    allowed: bool,
    code: Option<Code>,
    rule: Option<Rule>,
    host: Option<String>,
    #[serde(skip)]
    reason: String,
}

struct Judge {
    policy: Policy,
    dns: Option<Dns>,
    org: String,
}

pub async fn run(options: Options) -> Result<ExitCode, CommandError> {
    let config = options.config.load()?;
    let judge = Judge {
        policy: Policy::new(config.egress.clone(), egress::own_services(&config, options.offline).await?),
        dns: (!options.offline).then(|| Dns::new(&config.dns)).transpose().map_err(StartError)?,
        org: options.org,
    };
    if let Some(proxy) = judge.policy.proxy().filter(|_| !options.offline) {
        proxy.resolve().await;
    }
    let urls: Box<dyn Iterator<Item = io::Result<Result<String, String>>>> = if options.urls.is_empty() {
        Box::new(read_urls(options.json))
    } else {
        Box::new(options.urls.into_iter().map(|url| Ok(Ok(url))))
    };
    let mut all_allowed = true;
    for url in urls {
        let (verdict, url) = match url? {
            Ok(url) => (judge.verdict(&url).await, url),
            Err(line) => (Verdict::refused(Rule::Syntax, &"is not a JSON string", None), line),
        };
        all_allowed &= verdict.allowed;
        let line = match verdict.rule {
            _ if options.json => json::to_string(&verdict),
            None => format!("allowed {url:?}"),
            Some(rule) => format!("refused {url:?}: it {} (rule {})", verdict.reason, rule.name()),
        };
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(if all_allowed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each line that is not blank: a URL, or the line itself if it should be a JSON string and is not.
fn read_urls(as_json: bool) -> impl Iterator<Item = io::Result<Result<String, String>>> {
    let text = |line: Vec<u8>| encoding_rs::UTF_8.decode_with_bom_removal(&line).0.trim().to_owned();
    let lines = io::stdin().lock().split(b'\n').map(move |line| line.map(text));
    let parse = move |line: String| if as_json { serde_json::from_str(&line).map_err(|_| line) } else { Ok(line) };
    lines.filter(|line| !line.as_ref().is_ok_and(String::is_empty)).map(move |line| line.map(parse))
}

impl Judge {
    async fn verdict(&self, text: &str) -> Verdict {
        let malformed = |error: UrlError, host| Verdict::refused(error.rule(), &error, host);
        let parsed = match ToolUrl::parse_whatwg(text) {
            Ok(parsed) => parsed,
            Err(error) => return malformed(error, None),
        };
        let host = parsed.host_str().map(str::to_owned);
        match ToolUrl::from_whatwg(&parsed) {
            Err(error) => malformed(error, host),
            Ok(url) => match egress::preview(&self.policy, self.dns.as_ref(), &url.origin, &self.org).await {
                Ok(()) => Verdict { allowed: true, code: None, rule: None, host, reason: String::new() },
                Err(rule) => Verdict::refused(rule, &rule.explanation(), host),
            },
        }
    }
}

impl Verdict {
    fn refused(rule: Rule, reason: &dyn std::fmt::Display, host: Option<String>) -> Self {
        Self { allowed: false, code: Some(rule.code()), rule: Some(rule), host, reason: reason.to_string() }
    }
}

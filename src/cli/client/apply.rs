//! `toolgate apply`.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;
use http::Method;
use indexmap::IndexSet;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::placeholders::{self, Fault, Use};
use super::{Answer, Gateway, items_at, refused, text_at};
use crate::base::json::{Document, Kind, Node, Raw};
use crate::base::yaml::{self, ReadError};
use crate::cli::CommandError;
use crate::cli::terminal::{self, counted, one_line};
use crate::infra::egress::ToolUrl;
use crate::model::integration::as_meant;
use crate::server::StartError;

#[derive(Args)]
pub struct Options {
    /// A library file in YAML or JSON, or - for standard input
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete what the file lacks, from the parts that it has
    #[arg(long)]
    prune: bool,
    /// Go on even if end users' grants end
    #[arg(long)]
    force: bool,
    /// Print the gateway's answer as it is
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { file, dry_run, prune, force, json: as_json }: Options) -> Result<(), CommandError> {
    let (bytes, name) = (terminal::read_file(&file)?, file.display());
    let text = yaml::to_json(&bytes).map_err(|error| {
        let is_of_a_variable =
            |line: Option<&[u8]>| line.is_some_and(|line| line.array_windows().any(|pair| pair == b"${"));
        let hint = match &error {
            ReadError::Malformed { at, .. }
                if is_of_a_variable(bytes.split(|byte| *byte == b'\n').nth(at.line().saturating_sub(1))) =>
            {
                "; between braces, a ${NAME} needs quotes"
            }
            _ => "",
        };
        StartError(format!("{name} cannot be read: {error}{hint}"))
    })?;
    let document = Document::index(&text);
    let root = document.root();
    if root.kind() != Kind::Object || root.get("openapi").or(root.get("swagger")).is_some() {
        let parts = "integrations, tools and agents; `toolgate import openapi` makes one";
        return Err(StartError(format!("{name} is not a library file, which has {parts}")).into());
    }
    let (gateway, filled) = (Gateway::from_environment()?, placeholders::fill(&text, root));
    filled.warnings.iter().for_each(|warning| eprintln!("{}", one_line(warning)));
    let path = |dry_run: bool| format!("/v1/library?dry_run={dry_run}&prune={prune}&force={force}");
    if !filled.faults.is_empty() {
        // No variable's value is sent, but the gateway can still find the file's other faults.
        let others = gateway.send(Method::PUT, &path(true), text.to_string()).await.ok().and_then(Answer::err);
        return Err(list_faults(filled.faults, others.as_ref(), as_json)?.into());
    }
    for line in destinations(&gateway, root, &filled.uses).await? {
        if as_json { eprintln!("{line}") } else { terminal::print(&format!("{line}\n"))? }
    }

    let progress = terminal::progress("Applying");
    let answer = gateway.send(Method::PUT, &path(dry_run), filled.json).await?;
    drop(progress);
    match answer {
        Ok(changes) if as_json => Ok(terminal::print(&format!("{}\n", changes.text()))?),
        Ok(changes) => Ok(terminal::print(&describe(changes.document().root(), root, dry_run))?),
        Err(refusal) if as_json || faults_of(&refusal).is_empty() => Ok(refused(&refusal, as_json)?),
        Err(refusal) => Err(list_faults(Vec::new(), Some(&refusal), false)?.into()),
    }
}

/// A line for each variable and the origin that will get it, since a file can ask for any variable.
async fn destinations(gateway: &Gateway, file: Node<'_>, uses: &[Use<'_>]) -> Result<IndexSet<String>, StartError> {
    let in_file =
        items_at(file, "integrations").map(|item| (as_meant(&text_at(item, "name")), url_at(item, "base_url")));
    let (mut base_urls, mut lines) = (HashMap::<_, _>::from_iter(in_file), IndexSet::new());
    for Use { variable, item, url, by_discovery } in uses {
        let joined = as_meant(&text_at(*item, "integration"));
        if !joined.is_empty() && !base_urls.contains_key(&joined) {
            let path = format!("/v1/integrations/{}", utf8_percent_encode(&joined, NON_ALPHANUMERIC));
            let saved = gateway.send(Method::GET, &path, String::new()).await?.unwrap_or_else(|refusal| refusal);
            let saved = saved.document();
            // The tool may name by its id an integration that the file moves.
            let moved = base_urls.get(&text_at(saved.root(), "name")).cloned();
            base_urls.insert(joined.clone(), moved.unwrap_or_else(|| url_at(saved.root(), "base_url")));
        }
        let url = match url {
            Some(url) => url.clone(),
            None if joined.is_empty() => url_at(*item, if item.get("base_url").is_some() { "base_url" } else { "url" }),
            None => base_urls[&joined].clone(),
        };
        // Without a usable address the gateway refuses the file, and nobody gets the variable.
        lines.extend(ToolUrl::parse(url.trim()).map(|url| match by_discovery {
            true => format!("{variable} goes to the authorisation server that {} names", url.origin),
            false => format!("{variable} goes to {}", url.origin),
        }));
    }
    Ok(lines)
}

/// As it is written, since a URL is read without the line breaks that printing would turn into spaces.
fn url_at(object: Node, key: &str) -> String {
    object.get(key).and_then(Node::as_str).unwrap_or_default().into_owned()
}

fn faults_of(refusal: &Raw) -> Vec<Fault> {
    let document = refusal.document();
    let faults = document.root().get("error").into_iter().flat_map(|error| items_at(error, "faults"));
    faults
        .map(|fault| Fault {
            code: text_at(fault, "code"),
            message: text_at(fault, "message"),
            field: text_at(fault, "field"),
        })
        .collect()
}

/// `own` were found here. With any, the gateway saw placeholders for secrets, so what it says of a key in PEM means nothing.
fn list_faults(mut own: Vec<Fault>, refusal: Option<&Raw>, as_json: bool) -> Result<StartError, StartError> {
    let saw_placeholders = !own.is_empty();
    let is_of_a_secret =
        |fault: &Fault| [".auth.private_key", ".auth.certificate"].iter().any(|field| fault.field.ends_with(field));
    own.extend(
        refusal.map(faults_of).into_iter().flatten().filter(|fault| !(saw_placeholders && is_of_a_secret(fault))),
    );
    let summary = format!("nothing was changed, because the file has {}", counted(own.len(), "fault"));
    if as_json {
        let error =
            json!({"code": "validation", "cause": "request", "message": summary, "field": own[0].field, "faults": own});
        terminal::print(&format!("{}\n", json!({"error": error})))?;
    }
    Ok(StartError(own.iter().fold(summary + ":", |lines, fault| lines + "\n  " + &one_line(&fault.message))))
}

fn describe(changes: Node, file: Node, dry_run: bool) -> String {
    let label = |item| format!("{} {}", text_at(item, "type"), text_at(item, "name"));
    let joined = |item| Vec::from_iter(items_at(item, "fields").filter_map(Node::as_str)).join(", ");
    let fields: HashMap<_, _> =
        items_at(changes, "changed_fields").map(|item| (label(item), one_line(&joined(item)))).collect();
    let mut text = String::new();
    for (list, mark) in [("created", '+'), ("updated", '~'), ("deleted", '-')] {
        for label in items_at(changes, list).map(label) {
            let fields = fields.get(&label).map(|fields| format!(" ({fields})"));
            let _ = writeln!(text, "{mark} {label}{}", fields.unwrap_or_default());
        }
    }
    // An existing API verifies no signature, so its tools' secrets would only fill a build's log.
    let is_set = |tool: Node, field| tool.get(field).is_some_and(|value| value.kind() != Kind::Null);
    let mapped = items_at(file, "tools").filter(|tool| is_set(*tool, "request") && !is_set(*tool, "signature_scheme"));
    let mapped: HashSet<_> = mapped.map(|tool| text_at(tool, "name")).collect();
    for (name, secret) in
        changes.get("secrets").into_iter().flat_map(Node::entries).filter(|(name, _)| !mapped.contains(&**name))
    {
        let _ = writeln!(
            text,
            "The signing secret of {}, shown only this once: {}",
            one_line(&name),
            one_line(&secret.as_str().unwrap_or_default())
        );
    }
    let counts = ["created", "updated", "unchanged", "deleted"]
        .map(|list| format!("{} {list}", items_at(changes, list).count()));
    text + &counts.join(", ") + if dry_run { ". This was a dry run, so nothing was changed.\n" } else { ".\n" }
}

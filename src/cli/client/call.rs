//! `toolgate call`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use http::Method;
use indexmap::IndexMap;

use super::{Gateway, refused, text_at};
use crate::base::json::{self, Kind, Node, Raw};
use crate::base::yaml;
use crate::cli::CommandError;
use crate::cli::terminal;
use crate::server::StartError;

#[derive(Args)]
pub struct Options {
    /// The tool's name or id
    tool: String,
    /// A JSON object
    #[arg(value_parser = object)]
    arguments: Option<Raw>,
    /// The runtime's variables, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = object)]
    variables: Option<Raw>,
    /// Call as this agent, which must have the tool
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The session that the call belongs to
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The end user whose grant is used
    #[arg(long, value_name = "ID")]
    end_user: Option<String>,
    /// Agree, if the tool asks first
    #[arg(long)]
    yes: bool,
    /// Print the whole result as it is
    #[arg(long)]
    json: bool,
}

/// It fails for any outcome but `ok`.
pub async fn run(options: Options) -> Result<ExitCode, CommandError> {
    let Options { tool, arguments, variables, agent, session, end_user, yes, json: as_json } = options;
    let ids = [("tool", Some(tool)), ("agent_id", agent), ("session_id", session), ("end_user_id", end_user)];
    let fields = ids.into_iter().map(|(name, id)| (name, id.map(|id| Raw::of(&id))));
    let fields = fields.chain([("arguments", arguments), ("variables", variables)]);
    let mut call: IndexMap<_, _> = fields.filter_map(|(name, value)| Some((name, value?))).collect();

    let gateway = Gateway::from_environment()?;
    let mut result = send(&gateway, &call, as_json).await?;
    let [prompt, token] =
        ["confirmation_prompt", "confirmation_token"].map(|key| text_at(result.document().root(), key));
    if !token.is_empty() && (yes || is_agreed(&prompt)?) {
        call.insert("confirmation_token", Raw::of(&token));
        result = send(&gateway, &call, as_json).await?;
    }
    let document = result.document();
    if as_json {
        terminal::print(&format!("{}\n", result.text()))?;
    } else {
        show(document.root())?;
    }
    Ok(if text_at(document.root(), "outcome") == "ok" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn object(text: &str) -> Result<Raw, String> {
    let value = Raw::parse(text.trim_start_matches('\u{feff}')).map_err(|error| format!("it is not JSON: {error}"))?;
    if value.text().starts_with('{') { Ok(value) } else { Err("it must be a JSON object".into()) }
}

async fn send(gateway: &Gateway, call: &IndexMap<&str, Raw>, as_json: bool) -> Result<Raw, StartError> {
    let _progress = terminal::progress("Calling");
    gateway.send(Method::POST, "/v1/calls", json::to_string(call)).await?.or_else(|refusal| refused(&refusal, as_json))
}

fn is_agreed(prompt: &str) -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        eprintln!("The tool asks first: {prompt} Add --yes to agree.");
        return Ok(false);
    }
    eprint!("{prompt} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}

/// The answer goes to standard output, and the outcome to standard error.
fn show(result: Node) -> io::Result<()> {
    let shown = ["result", "headers", "variables"].into_iter().filter_map(|key| Some((key, result.get(key)?)));
    let shown: IndexMap<_, Raw> =
        shown.filter(|(_, value)| value.kind() != Kind::Null).map(|(key, value)| (key, value.into())).collect();
    if !shown.is_empty() {
        terminal::print(&yaml::from_json(Raw::of(&shown).document().root()))?;
    }
    let number = |key| result.get(key).filter(|value| value.kind() == Kind::Number).map(Node::text);
    let status = number("status").map(|status| format!(", status {status}")).unwrap_or_default();
    let summary = format!("{}{status}, in {} ms.", text_at(result, "outcome"), number("duration_ms").unwrap_or("0"));
    eprintln!("{}", [summary, text_at(result, "error"), text_at(result, "notice")].join(" ").trim_end());
    Ok(())
}

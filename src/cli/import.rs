//! `toolgate import`, which needs no gateway.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use indexmap::IndexMap;

use super::terminal::{self, counted, one_line};
use crate::base::json::{self, Raw};
use crate::base::yaml;
use crate::server::StartError;
use crate::service::import::{self, ImportOptions, Imported};

#[derive(Subcommand)]
pub enum Format {
    /// From Swagger 2.0 or OpenAPI 3.0 or 3.1, in JSON or YAML
    Openapi(Options),
}

#[derive(Args)]
pub struct Options {
    /// The document, or - for standard input
    file: PathBuf,
    /// The name to give the integration, from which the names in ${NAME} are made too
    #[arg(long, value_name = "NAME")]
    integration: String,
    /// Only operations whose tool name, id, path or "METHOD path" matches; * and ? are wildcards
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Only operations with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// A parameter that the runtime gives as a variable, and that the model never sees
    #[arg(long = "variable", value_name = "PARAMETER")]
    variables: Vec<String>,
    /// In place of the document's server and base path
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Put before every tool's name, to keep two APIs' tools apart
    #[arg(long)]
    prefix: Option<String>,
    /// Print JSON, with what was skipped
    #[arg(long)]
    json: bool,
}

pub fn run(Format::Openapi(options): Format) -> Result<(), StartError> {
    let Options { file, integration, only, tags, variables, base_url, prefix, json } = options;
    let (options, document) =
        (ImportOptions { integration, only, tags, variables, base_url, prefix }, terminal::read_file(&file)?);
    let progress = terminal::progress("Importing");
    let imported = import::import(&document, &options, &mut |done, total| {
        progress.set_prefix(format!("{done}/{total}"));
        Ok(())
    });
    drop(progress);
    let imported = imported.map_err(|refusal| StartError(one_line(&format!("{}: {refusal}", file.display()))))?;

    let skipped = imported.skipped.iter().map(|skipped| format!("Skipped {}: {}", skipped.operation, skipped.reason));
    let remarks: Vec<_> = imported.notes.iter().cloned().chain(skipped).map(|remark| one_line(&remark)).collect();
    terminal::print(&if json { json::to_string(&imported) + "\n" } else { as_yaml(&imported, &remarks) })?;
    remarks.iter().for_each(|remark| eprintln!("{remark}"));
    eprintln!("Imported {}, and skipped {}.", counted(imported.tools.len(), "tool"), imported.skipped.len());
    Ok(())
}

/// The remarks stay in the file as comments, for whoever reads it next.
fn as_yaml(imported: &Imported, remarks: &[String]) -> String {
    let parts = Raw::of(&IndexMap::from([
        ("integrations", Raw::of(&imported.integrations)),
        ("tools", Raw::of(&imported.tools)),
    ]));
    let comments: String = remarks.iter().map(|remark| format!("# {remark}\n")).collect();
    let head = "# Edit this freely, and save it with `toolgate apply`, which reads the secrets from the environment.\n";
    format!("{head}{comments}\n{}", yaml::from_json(parts.document().root()))
}

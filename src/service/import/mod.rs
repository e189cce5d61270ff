//! Makes a library file of an OpenAPI document. It needs no store and no network.
//!
//! The document is walked as plain JSON, because real ones break their own specification. Whatever is odd in one operation
//! costs only that operation, which is skipped with its reason.

mod arguments;
mod body;
mod document;
mod for_tenant;
mod hosts;
mod names;
mod operations;
mod options;
mod parameters;
mod schema;
mod schemes;
mod servers;
mod sign_in;
mod tool;
mod url;

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

pub use self::document::shortened;
use self::document::{Api, Skip};
pub use self::for_tenant::Imports;
use self::hosts::Hosts;
pub use self::names::{ToolNames, snake_case};
use self::operations::Operation;
pub use self::options::ImportOptions;
use self::schema::Patterns;
pub use self::schema::fitted as fitted_schema;
use self::tool::Maker;
use crate::base::json::{self, Document, MAX_FILE_BYTES, quoted};
use crate::base::yaml::{self, ReadError};
use crate::model::refusal::{Code, Refusal};
use crate::service::control::library::Fields;

#[derive(Default, Serialize, ToSchema)]
pub struct Imported {
    /// One for each server. A `base_url` that the document does not give in full is left to fill in.
    #[schema(value_type = Vec<Object>)]
    pub integrations: Vec<Value>,
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Fields>,
    #[schema(inline)]
    pub skipped: Vec<Skipped>,
    /// Sentences on what a person has to fill in, or would not expect.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Skipped {
    /// Its method and path, and its id if it has one.
    pub operation: String,
    pub reason: String,
}

/// It is told how many operations are done, and of how many. Its error ends the import.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<(), Refusal>;

pub fn import(file: &[u8], options: &ImportOptions, progress: Progress) -> Result<Imported, Refusal> {
    let options = options.checked()?;
    let text = yaml::to_json_lossy(file).map_err(unreadable)?;
    let document = Document::index(&text);
    progress(0, 0)?;
    let api = Api::new(document.root())?;
    let mut imported = Imported::default();
    let operations = operations::list(&api, &options, &mut imported.skipped)?;

    // An integration's credential depends on all its operations, and each tool is then checked against it.
    let (mut hosts, mut placed) = (Hosts::new(&api, &options), Vec::new());
    for operation in &operations {
        progress(0, operations.len())?;
        let host = attempt(&api, operation, &mut imported.skipped, || hosts.add(operation))?;
        placed.extend(host.map(|host| (operation, host)));
    }
    let (integrations, patterns) = (hosts.into_integrations(), Patterns::default());

    let (mut used_hosts, mut used_variables, mut bytes) = (HashSet::new(), HashSet::new(), 0);
    for (done, &(operation, host)) in placed.iter().enumerate() {
        progress(done, placed.len())?;
        let maker = Maker { api: &api, options: &options, patterns: &patterns, integration: &integrations[host] };
        let Some(made) = attempt(&api, operation, &mut imported.skipped, || maker.make(operation))? else { continue };
        bytes += json::encoded_len(&made.fields) + made.note.as_ref().map_or(0, String::len);
        if bytes > MAX_FILE_BYTES {
            let limit = format!("the {} MiB of a library file", MAX_FILE_BYTES >> 20);
            return Err(invalid(format!("At {}, its tools pass {limit}; choose fewer operations", operation.label)));
        }
        used_hosts.insert(host);
        used_variables.extend(made.variables);
        imported.notes.extend(made.note);
        imported.tools.push(made.fields);
    }
    // A misspelt name would leave with the model the very parameter that was to be kept from it.
    if let Some(unused) = options.variables.iter().find(|name| !used_variables.contains(*name)) {
        return Err(Refusal::invalid(
            "variable",
            format!("{} is a parameter of no imported operation", quoted(unused)),
        ));
    }
    let is_used = |host: &usize| used_hosts.contains(host) || (used_hosts.is_empty() && *host == 0);
    let (integrations, notes): (_, Vec<_>) = integrations
        .into_iter()
        .enumerate()
        .filter(|(host, _)| is_used(host))
        .map(|(_, one)| (one.fields, one.notes))
        .unzip();
    Ok(Imported { integrations, notes: [notes.concat(), imported.notes].concat(), ..imported })
}

/// `None` if the operation is skipped.
fn attempt<T>(
    api: &Api,
    operation: &Operation,
    skipped: &mut Vec<Skipped>,
    work: impl FnOnce() -> Result<T, Skip>,
) -> Result<Option<T>, Refusal> {
    api.begin(&operation.label)?;
    Ok(work().map_err(|Skip(reason)| skipped.push(Skipped { operation: operation.label.clone(), reason })).ok())
}

fn unreadable(error: ReadError) -> Refusal {
    let code =
        if matches!(error, ReadError::TooLarge | ReadError::TooManyValues) { Code::TooLarge } else { Code::Validation };
    Refusal::new(code, format!("The document cannot be read: {error}."))
}

fn invalid(sentence: String) -> Refusal {
    Refusal::new(Code::Validation, sentence + ".")
}

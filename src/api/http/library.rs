//! `/v1/library` and `/v1/import`.

use http::{StatusCode, Uri};

use super::extract::{FileBody, Service, query_flag, query_value, query_values};
use super::reply::{Reply, listing, read_reply, write_reply};
use crate::api::error::ErrorBody;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::control::library::{ApplyOptions, Changes, Exported, Libraries};
use crate::service::import::Imports;
use crate::service::import::{ImportOptions, Imported};

/// Export the library
///
/// The organisation's integrations, tools and agents as one file, without secrets. Scope `agent`.
#[utoipa::path(get, path = "/v1/library", tag = "Library",
    responses((status = 200, body = Exported), (status = 409, body = ErrorBody, description = "This replica cannot read all of it.")))]
pub async fn export_library(libraries: Service<Libraries>, caller: Principal<CanRead>) -> Reply {
    listing(caller, move |caller| libraries.export(caller)).await
}

/// Apply a library
///
/// Wholly or not at all, and up to 32 MiB. Things are matched by name. A secret that is left out is kept, and any other
/// field returns to its default. A refusal lists every fault in `faults`. Scope `agent:write`.
#[utoipa::path(put, path = "/v1/library", tag = "Library", request_body = Exported,
    params(("dry_run" = Option<bool>, Query, description = "Answers the same, and changes nothing."),
        ("prune" = Option<bool>, Query, description = "Deletes what the file lacks, from the parts that it has."),
        ("force" = Option<bool>, Query, description = "Without it, a file that would end grants is 409.")),
    responses((status = 200, body = Changes)))]
pub async fn apply_library(
    libraries: Service<Libraries>,
    caller: Principal<CanWrite>,
    uri: Uri,
    body: FileBody,
) -> Reply {
    let [dry_run, prune, force] = ["dry_run", "prune", "force"].map(|name| query_flag(&uri, name));
    let options = ApplyOptions { dry_run: dry_run?, prune: prune?, force: force? };
    write_reply(&caller.org, StatusCode::OK, &libraries.apply(&caller, body.bytes.clone(), options).await?)
}

/// Import an OpenAPI document
///
/// The body is the document itself: Swagger 2.0, or OpenAPI 3.0 or 3.1, as JSON or YAML of up to 32 MiB. The answer is a
/// library file with `${NAME}` where a secret belongs. Nothing is saved. Scope `agent:write`.
#[utoipa::path(post, path = "/v1/import/openapi", tag = "Library",
    request_body(content = Object, description = "YAML is taken too."),
    params(("integration" = String, Query, description = "The name to give the integration."),
        ("only" = Option<Vec<String>>, Query, description = "Globs for a tool's name, or an operation's id or path."),
        ("tag" = Option<Vec<String>>, Query),
        ("variable" = Option<Vec<String>>, Query, description = "Parameters that the runtime gives, and not the model."),
        ("base_url" = Option<String>, Query, description = "In place of the document's server."),
        ("prefix" = Option<String>, Query, description = "Put before every tool's name.")),
    responses((status = 200, body = Imported)))]
pub async fn import_openapi(imports: Service<Imports>, caller: Principal<CanWrite>, uri: Uri, body: FileBody) -> Reply {
    let [only, tags, variables] = ["only", "tag", "variable"].map(|name| query_values(&uri, name).collect());
    let [integration, base_url, prefix] = ["integration", "base_url", "prefix"].map(|name| query_value(&uri, name));
    let options =
        ImportOptions { integration: integration.unwrap_or_default(), only, tags, variables, base_url, prefix };
    let imported = imports.import(&caller, body.bytes.clone(), options).await?;
    read_reply(&caller.org, &imported)
}

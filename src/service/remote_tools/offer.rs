//! A tool as a remote server offers it, and as it would be once approved.

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::base::json::{self, Document, Kind, Node, Raw};
use crate::dispatch::mcp::param_headers::{KEYWORD, ParamHeaders};
use crate::model::refusal::Refusal;
use crate::model::schema::{Dialect, Parameters, no_parameters};
use crate::service::control::MAX_REMOTE_NAME_CHARS;
use crate::service::import::{fitted_schema, shortened};

const MAX_DESCRIPTION_CHARS: usize = 1000;
const MAX_ANNOTATIONS_BYTES: usize = 4096;
/// All that a model or a person is shown of a tool. Icons and `_meta` can change without a new approval.
const DIGESTED: [&str; 6] = ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];

pub struct Offer {
    pub name: String,
    pub digest: String,
    /// Why it cannot be approved, whatever its schema is.
    pub fault: Option<&'static str>,
    definition: Raw,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// An offer within the gateway's limits.
pub struct Fitted {
    pub description: String,
    /// The error is a sentence on why the tool cannot be approved.
    pub parameters: Result<Raw, String>,
    pub annotations: Option<Raw>,
    pub is_shortened: bool,
}

impl Offer {
    /// `None` if it is no JSON with a name.
    pub fn of(definition: String) -> Option<Self> {
        let Named { name } = serde_json::from_str(&definition).ok().filter(|_| definition.starts_with('{'))?;
        let Some(document) = Document::of_own(&definition) else {
            let (digest, fault) =
                (hex::encode(Sha256::digest(&definition)), Some("It is nested too deeply to be read."));
            return Some(Self { name, digest, fault, definition: Raw::empty_object() });
        };
        let mut content = Vec::new();
        for part in DIGESTED.map(|field| document.root().get_non_null(field)) {
            // The order of keys is no difference, since servers list them in whatever order their maps give.
            if let Some(part) = part
                && json::write_canonical(&mut content, part).is_err()
            {
                content.extend(part.text().bytes());
            }
            content.push(b'\n');
        }
        let digest = hex::encode(Sha256::digest(content));
        Some(Self { name, digest, fault: None, definition: document.root().into() })
    }

    /// It compiles the schema, which can take long.
    pub fn fitted(&self) -> Fitted {
        let document = self.definition.document();
        let text = |field| document.root().get_non_null(field)?.as_str().filter(|text| !text.trim().is_empty());
        let given = text("description").or_else(|| text("title")).unwrap_or_else(|| self.name.as_str().into());
        let description = Some(shortened(&given, MAX_DESCRIPTION_CHARS)).filter(|text| !text.is_empty());
        let parameters = match document.root().get_non_null("inputSchema") {
            _ if let Some(fault) = self.fault => Err(fault.to_owned()),
            _ if self.name.chars().count() > MAX_REMOTE_NAME_CHARS => {
                Err(format!("Its name is longer than {MAX_REMOTE_NAME_CHARS} characters."))
            }
            Some(schema) if schema.members().next().is_some() => parameters(schema),
            Some(schema) if schema.kind() != Kind::Object => Err("Its inputSchema is not an object.".to_owned()),
            _ => Ok((no_parameters(), false)),
        };
        let annotations =
            document.root().get_non_null("annotations").filter(|hints| hints.text().len() <= MAX_ANNOTATIONS_BYTES);
        Fitted {
            is_shortened: given.trim().chars().count() > MAX_DESCRIPTION_CHARS || matches!(parameters, Ok((_, true))),
            description: description.unwrap_or_else(|| "A tool of an MCP server.".to_owned()),
            parameters: parameters.map(|(schema, _)| schema),
            annotations: annotations.map(Raw::from),
        }
    }
}

/// The schema as it is if a save would take it, and else as the importer would write it. The flag says which.
fn parameters(schema: Node) -> Result<(Raw, bool), String> {
    let as_a_tool = |refusal: Refusal| format!("As a tool, its {}", refusal.message);
    let headers = ParamHeaders::of(schema).map_err(as_a_tool)?;
    let mut compact = String::new();
    json::write_compact(&mut compact, schema);
    // In a library file, three levels lie around a schema.
    if Raw::parse(&format!("[[[{compact}]]]")).is_ok()
        && let Ok(whole) = Raw::parse(&compact)
        && Parameters::compile_new(&whole, Dialect::JsonSchema).is_ok()
    {
        return Ok((whole, false));
    }
    let mut fitted = fitted_schema(schema)?;
    for header in headers.iter() {
        let property =
            header.path.iter().try_fold(&mut fitted, |schema, step| schema.get_mut("properties")?.get_mut(step));
        let lost = "Its schema is too large to keep the arguments that it wants in headers.";
        property.and_then(Value::as_object_mut).ok_or(lost)?.insert(KEYWORD.into(), header.label.as_str().into());
    }
    let fitted = Raw::of(&fitted);
    ParamHeaders::of(fitted.document().root()).map_err(as_a_tool)?;
    Ok((fitted, true))
}

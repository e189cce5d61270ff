//! Writes approved offers as a library file, so that they are checked and saved as any other tools are: all or none.

use bytes::Bytes;
use indexmap::IndexMap;

use super::offer::{Fitted, Offer};
use crate::base::json::{self, Raw};
use crate::model::integration::IntegrationRecord;
use crate::model::schema::Dialect;
use crate::model::tool::KindName;
use crate::service::catalog::Snapshot;
use crate::service::control::library::{Fields, exported_tool};
use crate::service::import::{ToolNames, snake_case};

pub struct Approved {
    name: String,
    digest: String,
    description: String,
    parameters: Raw,
}

impl Approved {
    /// The error says why it cannot be approved.
    pub fn of(offer: &Offer) -> Result<Self, String> {
        let Fitted { description, parameters, .. } = offer.fitted();
        Ok(Self { name: offer.name.clone(), digest: offer.digest.clone(), description, parameters: parameters? })
    }
}

/// The file, and the names of its tools. A tool that is there already keeps its name and all its other settings.
pub fn library_file(
    approved: &[Approved],
    integration: &IntegrationRecord,
    library: &Snapshot,
) -> (Bytes, Vec<String>) {
    let integration_name = &integration.definition.name;
    let (mut names, prefix) =
        (ToolNames::other_than(library.tools.keys().cloned()), snake_case(integration_name) + "_");
    let saved = library.tools.values().filter_map(|tool| Some(&tool.record()?.definition));
    let saved: Vec<_> = saved
        .filter_map(|tool| Some((tool, tool.remote().filter(|remote| remote.integration == integration.id)?)))
        .collect();
    let mut tools = IndexMap::<String, Fields>::new();
    for offer in approved {
        let definition = || {
            let fields = [
                ("description", Raw::of(&offer.description)),
                ("parameters", offer.parameters.clone()),
                ("parameters_dialect", Raw::of(&Dialect::JsonSchema)),
                ("remote_digest", Raw::of(&offer.digest)),
            ];
            fields.map(|(field, value)| (field.to_owned(), value))
        };
        let count_before = tools.len();
        for (tool, remote) in saved.iter().filter(|(_, remote)| remote.remote_name == offer.name) {
            let mut fields = exported_tool(tool, Some(integration_name));
            if remote.remote_digest.as_ref() != Some(&offer.digest) {
                fields.extend(definition());
            }
            tools.insert(tool.name.clone(), fields);
        }
        if tools.len() == count_before {
            let name = names.next(&prefix, Some(&offer.name), &offer.name);
            let own = [
                ("name", &*name),
                ("kind", KindName::Mcp.name()),
                ("integration", integration_name),
                ("remote_name", &offer.name),
            ];
            let own = own.map(|(field, value)| (field.to_owned(), Raw::of(value)));
            tools.insert(name, own.into_iter().chain(definition()).collect());
        }
    }
    let file = IndexMap::from([("tools", Vec::from_iter(tools.values()))]);
    (json::to_bytes(&file, 4096), tools.keys().cloned().collect())
}

//! A library file, split into its items. Each is decoded only when its turn comes, so that one fault hides no other.

use std::collections::HashSet;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::faults::{Faults, Place};
use crate::base::json::{self, DecodeError, Document, FieldError, Kind, MAX_FILE_VALUES, Node};
use crate::infra::config::Limits;
use crate::infra::limits::no_memory;
use crate::model::refusal::{Code, Refusal};
use crate::service::catalog::Org;

const MAX_ITEM_BYTES: usize = 1 << 20;
/// More than any item can have.
const MAX_FIELDS: usize = 50;

/// A part is `None` if the file lacks it.
#[derive(Default)]
pub struct LibraryFile {
    pub integrations: Option<Vec<FileItem>>,
    pub tools: Option<Vec<FileItem>>,
    /// Their names are their ids.
    pub agents: Option<Vec<FileItem>>,
    pub faults: Vec<Refusal>,
}

#[derive(Clone)]
pub struct FileItem {
    pub place: Place,
    /// As it is written, and so maybe no legal name.
    pub name: Option<String>,
    json: Bytes,
}

impl LibraryFile {
    pub fn split(body: &Bytes, org: &Org, limits: &Limits) -> Result<Self, Refusal> {
        let values = json::most_values(body);
        if values > MAX_FILE_VALUES {
            return Err(Refusal::new(
                Code::TooLarge,
                format!("The body holds over {MAX_FILE_VALUES} keys and values."),
            ));
        }
        let _index = org.memory.take_oversized(json::index_bytes(values)).map_err(no_memory)?;
        let document = Document::parse_file(body).map_err(DecodeError::from)?;
        if document.root().kind() != Kind::Object {
            return Err(FieldError::new("", "must be an object of integrations, tools and agents").into());
        }
        let (mut file, mut seen, held) = (Self::default(), HashSet::new(), org.snapshot());
        for (key, part) in document.root().entries().take(MAX_FIELDS) {
            let refuse = |problem: &str| Refusal::from(FieldError::new("", problem).under(&key));
            let (slot, kind, limit, held) = match &*key {
                "integrations" => {
                    (&mut file.integrations, Kind::Array, limits.org_integrations, held.integrations.len())
                }
                "tools" => (&mut file.tools, Kind::Array, limits.org_tools, held.tools.len()),
                "agents" => (&mut file.agents, Kind::Object, limits.org_agents, held.agents.len()),
                // The importer's answer can be applied as it is.
                "skipped" => continue,
                _ => {
                    file.faults.push(refuse("is not a part of a library, which has integrations, tools and agents"));
                    continue;
                }
            };
            // A part that is only a heading is absent, not empty, so that pruning does not empty it.
            let count = if kind == Kind::Array { part.items().count() } else { part.members().count() };
            match part.kind() {
                _ if !seen.insert(key.clone()) => file.faults.push(refuse("appears twice")),
                Kind::Null => {}
                found if found != kind => {
                    return Err(refuse(&format!("must be {}, not {}", kind.with_article(), found.with_article())));
                }
                // An export must still apply after the operator has lowered a limit.
                _ if count > limit.max(held) => return Err(no_room(&key, count, limit)),
                _ => *slot = Some(items(body, &key, part)),
            }
        }
        Ok(file)
    }
}

impl FileItem {
    pub fn document(&self) -> Result<Document<'_>, Refusal> {
        if self.json.len() > MAX_ITEM_BYTES {
            return Err(Refusal::new(Code::Validation, format!("It must be at most {MAX_ITEM_BYTES} bytes of JSON.")));
        }
        Document::parse(&self.json)
            .map_err(|error| Refusal::new(Code::Validation, format!("It cannot be read: {error}.")))
    }

    /// `T` has only optional fields. If it cannot be decoded, each field is tried alone, which finds every one at fault.
    pub fn decode<T: DeserializeOwned>(
        &self,
        decode: fn(&[u8]) -> Result<T, Refusal>,
        faults: &mut Faults,
    ) -> Result<Option<T>, Refusal> {
        let Some(document) = faults.note(&self.place, self.document())? else { return Ok(None) };
        let root = document.root();
        if root.kind() != Kind::Object {
            let message = format!("It must be an object, not {}.", root.kind().with_article());
            return faults.add(&self.place, Refusal::new(Code::Validation, message)).map(|()| None);
        }
        let decoded = faults.note(&self.place, decode(&self.json))?;
        // A draft has other fields than `T`.
        if decoded.is_none() && root.get("label").is_none() {
            for (key, value) in root.members().take(MAX_FIELDS) {
                let alone = format!("{{{}:{}}}", key.text(), value.text());
                faults.note(&self.place, json::decode::<T>(alone.as_bytes()).map_err(Refusal::from))?;
            }
        }
        Ok(decoded)
    }
}

/// `part` is the name of one in the file, such as `tools`.
pub fn no_room(part: &str, count: usize, limit: usize) -> Refusal {
    Refusal::at(Code::Conflict, part, format!("would number {count}, and org_{part} is {limit}"))
}

fn items(body: &Bytes, key: &str, part: Node) -> Vec<FileItem> {
    let item = |path: String, name: Option<&str>, value: Node| FileItem {
        place: Place::new(path, name.filter(|_| part.kind() == Kind::Array)),
        name: name.map(str::to_owned),
        json: body.slice_ref(value.text().as_bytes()),
    };
    let listed = part.items().enumerate().filter(|_| part.kind() == Kind::Array).map(|(index, value)| {
        item(format!("{key}[{index}]"), value.get("name").and_then(Node::as_str).as_deref(), value)
    });
    let path_of = |id: &str| FieldError::new("", "").under(id).under(key).path;
    listed.chain(part.entries().map(|(id, value)| item(path_of(&id), Some(&id), value))).collect()
}

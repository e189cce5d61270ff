//! What an apply changes, as it is answered and audited.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::named::named_enum;
use crate::service::access::{CanWrite, Principal};

named_enum! {
    #[schema(as = LibraryPart)]
    pub enum Part {
        Integration = "integration",
        Tool = "tool",
        Agent = "agent",
    }
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = LibraryChanges)]
pub struct Changes {
    pub(super) created: Vec<Item>,
    updated: Vec<Item>,
    pub(super) unchanged: Vec<Item>,
    pub(super) deleted: Vec<Item>,
    /// What differs in each updated integration and tool.
    #[schema(inline)]
    changed_fields: Vec<ChangedFields>,
    /// The signing secret of each new webhook tool, by its name. It is shown only here, and not in a dry run.
    #[schema(value_type = std::collections::HashMap<String, String>)]
    pub(super) secrets: IndexMap<String, String>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = LibraryItem)]
pub struct Item {
    #[serde(rename = "type")]
    part: Part,
    name: String,
    #[serde(skip)]
    id: String,
}

#[derive(Serialize, ToSchema)]
struct ChangedFields {
    #[serde(rename = "type")]
    part: Part,
    name: String,
    fields: Vec<String>,
}

impl Item {
    pub fn new(part: Part, name: &str, id: &str) -> Self {
        Self { part, name: name.to_owned(), id: id.to_owned() }
    }
}

impl Changes {
    pub(super) fn update(&mut self, item: Item, fields: Vec<String>) {
        if !fields.is_empty() {
            self.changed_fields.push(ChangedFields { part: item.part, name: item.name.clone(), fields });
        }
        self.updated.push(item);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.created.is_empty() && self.updated.is_empty() && self.deleted.is_empty()
    }

    pub(super) fn created_ids(&self, part: Part) -> Vec<&str> {
        ids(&self.created, part)
    }

    pub(super) fn deleted_ids(&self, part: Part) -> Vec<&str> {
        ids(&self.deleted, part)
    }

    pub(super) fn changed_ids(&self, part: Part) -> Vec<&str> {
        [&self.created, &self.updated, &self.deleted].into_iter().flat_map(|items| ids(items, part)).collect()
    }

    pub(super) fn without_secrets(self) -> Self {
        Self { secrets: IndexMap::new(), ..self }
    }

    /// Writes the lines that the same changes would have had, made one by one.
    pub(super) fn audited(self, caller: &Principal<CanWrite>) -> Self {
        for (items, integration_action, tool_action) in [
            (&self.created, "integration.create", "tool.create"),
            (&self.updated, "integration.update", "tool.update"),
            (&self.deleted, "integration.delete", "tool.delete"),
        ] {
            for Item { part, id, .. } in items {
                match part {
                    Part::Integration => caller.audit(integration_action, id),
                    Part::Tool => caller.audit(tool_action, id),
                    Part::Agent => caller.audit("agent.set_tools", id),
                }
            }
        }
        self
    }
}

fn ids(items: &[Item], part: Part) -> Vec<&str> {
    items.iter().filter(|item| item.part == part).map(|item| item.id.as_str()).collect()
}

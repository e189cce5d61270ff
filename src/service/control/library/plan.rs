//! What applying a file would change, and every fault that was found on the way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::Libraries;
use super::changes::{Changes, Item, Part};
use super::faults::{Faults, Place};
use super::file::no_room;
use crate::base::budget::Share;
use crate::infra::store::tools::EncodedTool;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::{Code, Refusal};
use crate::service::catalog::Snapshot;
use crate::service::control::integrations::{check_rules_suit_tool, check_suits_tool};

pub struct Plan {
    pub libraries: Arc<Libraries>,
    pub org_id: String,
    pub before: Snapshot,
    pub changes: Changes,
    pub faults: Faults,
    /// Those that are to be saved, like the next two.
    pub integrations: Vec<Arc<IntegrationRecord>>,
    pub tools: Vec<EncodedTool>,
    pub agents: Vec<(String, Vec<String>)>,
    /// The integrations of the file as they will be, by name. One that is at fault has a stand-in.
    pub file_integrations: IndexMap<String, (Place, Arc<IntegrationRecord>)>,
    /// The ids of the file's tools, by name.
    pub file_tools: HashMap<String, String>,
    /// The names of the tools that were checked against their integrations as those will be.
    pub checked_tools: HashSet<String>,
    pub prunes_integrations: bool,
    /// The URLs that have yet to pass the guard, each after its field.
    pub destinations: Vec<(Place, &'static str, String)>,
    /// The ids of the integrations whose grants would end.
    pub ending_grants: Vec<(Place, String)>,
    /// A field that the first release cannot read, if any is to be saved.
    pub first_newer_field: Option<(Place, &'static str)>,
    pub memory: Share,
}

impl Plan {
    /// For the tools that the file lacks or gives as they are.
    pub fn leave_or_prune_tools(&mut self, prune: bool) -> Result<(), Refusal> {
        let changed: HashSet<_> = self.integrations.iter().map(|integration| &integration.id).collect();
        for (name, tool) in self.before.tools.iter().filter(|(name, _)| !self.checked_tools.contains(*name)) {
            if prune && !self.file_tools.contains_key(name) {
                self.changes.deleted.push(Item::new(Part::Tool, name, tool.id()));
                continue;
            }
            let Some(definition) = tool.record().map(|record| &record.definition) else { continue };
            let Some(before) = definition.integration_id().and_then(|id| self.before.integration_with_id(id)) else {
                continue;
            };
            match self.file_integrations.get(before.name()) {
                Some((place, after)) if changed.contains(&after.id) => {
                    let versions = (&before.record()?.definition, &after.definition);
                    self.faults.note(place, check_suits_tool(definition, versions, &self.libraries.egress))?;
                    self.faults.note(place, check_rules_suit_tool(&after.definition, definition))?;
                }
                None if self.prunes_integrations => {
                    let problem =
                        format!("lacks {}, which cannot be pruned while the tool {name} uses it", before.name());
                    self.faults.push(Refusal::at(Code::Conflict, "integrations", problem));
                }
                Some(_) | None => {}
            }
        }
        Ok(())
    }

    pub fn prune_integrations(&mut self) {
        let lacking = self.before.integrations.iter().filter(|(name, _)| !self.file_integrations.contains_key(*name));
        for (name, integration) in lacking.filter(|_| self.prunes_integrations) {
            self.changes.deleted.push(Item::new(Part::Integration, name, integration.id()));
            self.ending_grants.push((Place::new("integrations", Some(name)), integration.id().to_owned()));
        }
    }

    pub fn check_room(&mut self) {
        let (limits, before) = (&self.libraries.limits, &self.before);
        for (part, key, held, limit) in [
            (Part::Integration, "integrations", before.integrations.len(), limits.org_integrations),
            (Part::Tool, "tools", before.tools.len(), limits.org_tools),
            (Part::Agent, "agents", before.agents.len(), limits.org_agents),
        ] {
            let count = held + self.changes.created_ids(part).len() - self.changes.deleted_ids(part).len();
            if count > limit.max(held) {
                self.faults.push(no_room(key, count, limit));
            }
        }
    }
}

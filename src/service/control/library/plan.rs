//! Works out what applying a file would change, and finds every fault that does not need the store.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use indexmap::IndexMap;

use super::Libraries;
use super::changes::{Changes, Item, Part};
use super::faults::{Faults, Place};
use super::file::{FileItem, LibraryFile, no_room};
use crate::base::budget::Share;
use crate::infra::store::tools::EncodedTool;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanWrite, Principal};
use crate::service::catalog::Snapshot;
use crate::service::control::integration_fields::origin_of;
use crate::service::control::integrations::{check_may_share_grant, check_suits_tool};
use crate::service::control::tools::check_destination;

const LOOKUPS_AT_ONCE: usize = 16;

pub struct Planner<'a> {
    libraries: &'a Arc<Libraries>,
    caller: &'a Principal<CanWrite>,
    file: Arc<LibraryFile>,
    prune: bool,
    /// The positions of the tools whose schemas have compiled. A second plan need not wait for those again.
    compiled: HashSet<usize>,
    /// The guard's verdict on each origin, for the same reason.
    verdicts: HashMap<String, Result<(), Refusal>>,
}

pub struct Plan {
    pub libraries: Arc<Libraries>,
    pub org_id: String,
    pub before: Snapshot,
    pub changes: Changes,
    pub faults: Faults,
    /// These three are what is to be saved.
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

impl<'a> Planner<'a> {
    pub fn new(libraries: &'a Arc<Libraries>, caller: &'a Principal<CanWrite>, file: LibraryFile, prune: bool) -> Self {
        Self { libraries, caller, file: Arc::new(file), prune, compiled: HashSet::new(), verdicts: HashMap::new() }
    }

    pub async fn plan(&mut self) -> Result<Plan, Refusal> {
        let (file, prune) = (Arc::clone(&self.file), self.prune);
        let mut plan = self.blank_plan().await;
        file.faults.iter().for_each(|fault| plan.faults.push(fault.clone()));

        for item in file.integrations.iter().flatten().cloned() {
            (plan, ()) = self.step(plan, move |plan| super::integrations::plan(plan, &item)).await?;
        }
        for after in &plan.integrations {
            let before = plan.before.integration_with_id(&after.id).and_then(|before| before.record().ok());
            check_may_share_grant(self.caller, before.and_then(IntegrationRecord::shared_grant), after.shared_grant())?;
        }
        for (index, item) in file.tools.iter().flatten().enumerate() {
            plan = self.plan_tool(plan, index, item).await?;
        }
        let rest = move |plan: &mut Plan| {
            plan.leave_or_prune_tools(prune && file.tools.is_some())?;
            plan.prune_integrations();
            super::agents::plan(plan, file.agents.as_deref(), prune)?;
            plan.check_room();
            Ok(())
        };
        (plan, ()) = self.step(plan, rest).await?;
        self.check_destinations(&mut plan).await.map(|()| plan)
    }

    async fn blank_plan(&self) -> Plan {
        let (org, owner) = (&self.caller.org, Arc::clone(&self.caller.org));
        Plan {
            libraries: Arc::clone(self.libraries),
            org_id: org.id.clone(),
            before: org.lane.heavy(move || owner.snapshot()).await,
            changes: Changes::default(),
            faults: Faults::default(),
            integrations: Vec::new(),
            tools: Vec::new(),
            agents: Vec::new(),
            file_integrations: IndexMap::new(),
            file_tools: HashMap::new(),
            checked_tools: HashSet::new(),
            prunes_integrations: self.prune && self.file.integrations.is_some(),
            destinations: Vec::new(),
            ending_grants: Vec::new(),
            first_newer_field: None,
            memory: org.memory.empty_share(),
        }
    }

    /// Its schema is compiled first, as in a create, because that bounds the cost of the other checks.
    async fn plan_tool(&mut self, plan: Plan, index: usize, item: &FileItem) -> Result<Plan, Refusal> {
        let (place, item) = (item.place.clone(), item.clone());
        let (mut plan, decoded) = self.step(plan, move |plan| super::tools::decode(plan, &item)).await?;
        let Some(mut tool) = decoded else { return Ok(plan) };
        if let Some((schema, dialect)) = tool.new_schema.take().filter(|_| !self.compiled.contains(&index)) {
            let compiled = self.libraries.catalog.compiler.compile_new(&self.caller.org, schema, dialect).await;
            match plan.faults.note(&place, compiled)? {
                Some(_) => drop(self.compiled.insert(index)),
                None => tool.schema_is_at_fault = true,
            }
        }
        Ok(self.step(plan, move |plan| super::tools::plan(plan, tool)).await?.0)
    }

    /// Runs one piece of the work on an offload thread, so that other tenants have their turns between the pieces.
    async fn step<T: Send + 'static>(
        &self,
        mut plan: Plan,
        work: impl FnOnce(&mut Plan) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<(Plan, T), Refusal> {
        self.caller.org.lane.heavy(move || work(&mut plan).map(|output| (plan, output))).await
    }

    async fn check_destinations(&mut self, plan: &mut Plan) -> Result<(), Refusal> {
        // The verdict depends on the origin alone. A URL that has none is at fault in itself.
        let key = |field: &str, url: &str| format!("{field} {}", origin_of(Some(url)).as_deref().unwrap_or(url));
        let keyed: Vec<_> =
            plan.destinations.iter().map(|(_, field, url)| (key(field, url), (*field, url.clone()))).collect();
        let unknown: HashMap<_, _> =
            keyed.iter().filter(|(key, _)| !self.verdicts.contains_key(key)).cloned().collect();
        let (egress, org) = (&self.libraries.egress, &self.caller.org);
        let mut checks = Vec::new();
        for (key, (field, url)) in unknown {
            checks.push(async move { (key, check_destination(egress, org, field, &url).await) });
        }
        let verdicts: Vec<_> = futures_util::stream::iter(checks).buffer_unordered(LOOKUPS_AT_ONCE).collect().await;
        self.verdicts.extend(verdicts);
        for ((place, ..), (key, _)) in plan.destinations.iter().zip(&keyed) {
            plan.faults.note(place, self.verdicts[key].clone())?;
        }
        Ok(())
    }
}

impl Plan {
    /// For the tools that the file lacks or gives as they are.
    fn leave_or_prune_tools(&mut self, prune: bool) -> Result<(), Refusal> {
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

    fn prune_integrations(&mut self) {
        let lacking = self.before.integrations.iter().filter(|(name, _)| !self.file_integrations.contains_key(*name));
        for (name, integration) in lacking.filter(|_| self.prunes_integrations) {
            self.changes.deleted.push(Item::new(Part::Integration, name, integration.id()));
            self.ending_grants.push((Place::new("integrations", Some(name)), integration.id().to_owned()));
        }
    }

    fn check_room(&mut self) {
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

//! Takes a file through its planning, one piece at a time, and makes the checks that have to be waited for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use indexmap::IndexMap;

use super::changes::Changes;
use super::faults::Faults;
use super::file::{FileItem, LibraryFile};
use super::plan::Plan;
use super::{Libraries, agents, integrations, tools};
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::Refusal;
use crate::service::access::{CanWrite, Principal};
use crate::service::control::integration_fields::origin_of;
use crate::service::control::integrations::check_may_share_grant;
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

impl<'a> Planner<'a> {
    pub fn new(libraries: &'a Arc<Libraries>, caller: &'a Principal<CanWrite>, file: LibraryFile, prune: bool) -> Self {
        Self { libraries, caller, file: Arc::new(file), prune, compiled: HashSet::new(), verdicts: HashMap::new() }
    }

    pub async fn plan(&mut self) -> Result<Plan, Refusal> {
        let (file, prune) = (Arc::clone(&self.file), self.prune);
        let mut plan = self.blank_plan().await;
        file.faults.iter().for_each(|fault| plan.faults.push(fault.clone()));

        for item in file.integrations.iter().flatten() {
            let item = item.clone();
            (plan, ()) = self.step(plan, move |plan| integrations::plan(plan, &item)).await?;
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
            agents::plan(plan, file.agents.as_deref(), prune)?;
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
        let (mut plan, decoded) = self.step(plan, move |plan| tools::decode(plan, &item)).await?;
        let Some(mut tool) = decoded else { return Ok(plan) };
        if let Some((schema, dialect)) = tool.new_schema.take().filter(|_| !self.compiled.contains(&index)) {
            let compiled = self.libraries.catalog.compiler.compile_new(&self.caller.org, schema, dialect).await;
            match plan.faults.note(&place, compiled)? {
                Some(_) => drop(self.compiled.insert(index)),
                None => tool.schema_is_at_fault = true,
            }
        }
        Ok(self.step(plan, move |plan| tools::plan(plan, tool)).await?.0)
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

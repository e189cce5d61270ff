//! Makes a tool ready when it is first needed, at its own organisation's expense, and checks arguments against its schema.
//!
//! Compiled schemas and rules are a cache. A small one can take megabytes, so those least used make room for others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::integration::Integration;
use super::memory::Memory;
use super::org::Org;
use super::tool::{Compiled, Tool};
use crate::base::budget::Budget;
use crate::base::heap;
use crate::base::json::Raw;
use crate::base::offload::Cost;
use crate::dispatch::credentials::grants::{GrantCache, OrgGrants};
use crate::dispatch::gates::rules::RuleGate;
use crate::dispatch::prepared::{PreparedIntegration, PreparedTool};
use crate::infra::store::Store;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::Invocation;
use crate::model::refusal::{Cause, Refusal};
use crate::model::rules::{Actions, RuleSet, Ruling};
use crate::model::schema::{Dialect, Integers, Parameters, Verdict, without_optional_nulls};
use crate::model::seal::Keyring;
use crate::model::tool::{ToolKind, ToolRecord};

pub struct Compiler {
    pub(super) memory: Arc<Memory>,
    pub(super) store: Store,
    pub(super) keyring: Arc<Keyring>,
    pub(super) result_max_bytes: usize,
}

impl Compiler {
    pub async fn prepare(self: &Arc<Self>, org: &Arc<Org>, tool: &Arc<Tool>) -> Result<Arc<PreparedTool>, Refusal> {
        if let Some(prepared) = tool.prepared() {
            return prepared;
        }
        // For most tools this takes less than the move to another thread would.
        if let Some(bytes) = size_if_linear(&tool.record).filter(|bytes| *bytes < org.schema_memory.room())
            && let Some(_inline) = org.schema_lane.inline(bytes, Cost::Uneven)
        {
            return tool.prepared.get_or_init(|| self.prepare_here(org, tool)).clone();
        }
        let (this, owner, tool) = (Arc::clone(self), Arc::clone(org), Arc::clone(tool));
        org.schema_lane.heavy(move || tool.prepared.get_or_init(|| this.prepare_here(&owner, &tool)).clone()).await
    }

    pub async fn prepare_integration(
        self: &Arc<Self>,
        org: &Arc<Org>,
        integration: &Arc<Integration>,
    ) -> Result<Arc<PreparedIntegration>, Refusal> {
        let (this, owner, integration) = (Arc::clone(self), Arc::clone(org), Arc::clone(integration));
        org.schema_lane.heavy(move || this.prepare_integration_here(&owner, &integration)).await
    }

    /// `None` if the tool is under no rule.
    pub async fn rules(self: &Arc<Self>, org: &Arc<Org>, tool: &Arc<Tool>) -> Result<Option<Arc<RuleGate>>, Refusal> {
        if let compiled @ Some(_) = tool.compiled_rules() {
            return Ok(compiled);
        }
        if !tool.has_rules() {
            return Ok(None);
        }
        let (this, owner, tool) = (Arc::clone(self), Arc::clone(org), Arc::clone(tool));
        org.schema_lane.heavy(move || this.compile_rules(&owner, &tool).map(Some)).await
    }

    /// What all the tool's rules make of a call whose arguments have passed their check.
    pub async fn judge(
        self: &Arc<Self>,
        org: &Arc<Org>,
        tool: &Arc<Tool>,
        call: &Invocation,
    ) -> Result<Ruling, Refusal> {
        let Some(gate) = self.rules(org, tool).await? else { return Ok(Ruling::Allow) };
        Ok(gate.judge(org, call, Actions::All).await)
    }

    /// `None` if the check has to move off this thread.
    pub fn check_quickly(org: &Org, tool: &Tool, arguments: &Raw) -> Option<Verdict> {
        let compiled = tool.schema.compiled.load();
        let compiled = compiled.as_ref()?;
        let cost = if compiled.parameters.is_linear() { Cost::Linear } else { Cost::Uneven };
        if compiled.parameters.grows_with_use() && org.schema_memory.room() == 0 {
            return None;
        }
        // It is read first, so that the workers do not fight over a busy tool's cache line.
        if !tool.schema.was_used.load(Relaxed) {
            tool.schema.was_used.store(true, Relaxed);
        }
        let _inline = org.schema_lane.inline(arguments.text().len(), cost)?;
        let check = |parameters: &Parameters| {
            forgiving(&tool.record, arguments, |arguments| parameters.check_quickly(arguments, integers(&tool.record)))
        };
        counting_growth(compiled, check)
    }

    /// Dropping the future stops the check.
    pub async fn check(self: &Arc<Self>, org: &Arc<Org>, tool: &Arc<Tool>, arguments: Raw) -> Result<Verdict, Refusal> {
        let (this, owner, tool, abandoned) =
            (Arc::clone(self), Arc::clone(org), Arc::clone(tool), CancellationToken::new());
        let _abandon = abandoned.clone().drop_guard();
        let checking = org.schema_lane.heavy(move || {
            let compiled = this.compiled(&owner, &tool)?;
            let verdict = counting_growth(&compiled, |parameters| {
                let check =
                    |arguments: &Raw| Some(parameters.check(arguments, integers(&tool.record), abandoned.clone()));
                forgiving(&tool.record, &arguments, check).expect("this check always has a verdict")
            });
            drop(compiled);
            this.make_room(&owner);
            Ok(verdict)
        });
        checking.await
    }

    /// Checks a schema that is being saved. Gives what it compiled to, if there is room to keep that until the save.
    pub async fn compile_new(
        self: &Arc<Self>,
        org: &Arc<Org>,
        schema: Raw,
        dialect: Dialect,
    ) -> Result<Option<Arc<Compiled>>, Refusal> {
        let (this, owner) = (Arc::clone(self), Arc::clone(org));
        let compiling = org.schema_lane.heavy(move || {
            let compiled = counted(&owner, Parameters::compile_new(&schema, dialect)?);
            this.make_room(&owner);
            Ok((owner.schema_memory.room() > 0).then_some(compiled))
        });
        compiling.await
    }

    /// Gives a tool that was just saved the schema that was compiled to check it.
    pub fn adopt(org: &Org, saved: &ToolRecord, compiled: Arc<Compiled>) {
        if let Some(tool) = org.tool(&saved.id)
            && let Ok(tool) = tool.readable()
            && tool.has_schema_of(&saved.definition)
        {
            tool.schema.compiled.store(Some(compiled));
        }
    }

    fn prepare_here(&self, org: &Org, tool: &Tool) -> Result<Arc<PreparedTool>, Refusal> {
        let integration =
            tool.integration.as_ref().map(|joined| self.prepare_integration_here(org, joined)).transpose()?;
        let prepared = PreparedTool::new(&tool.record, integration.as_deref(), &self.keyring, self.result_max_bytes);
        let prepared = prepared.map_err(|refusal| as_stored(&tool.record, refusal))?;
        self.compiled(org, tool).map(|_| Arc::new(prepared))
    }

    fn prepare_integration_here(
        &self,
        org: &Org,
        integration: &Integration,
    ) -> Result<Arc<PreparedIntegration>, Refusal> {
        let new_grants = || {
            let (tenant, cache) = (Arc::clone(&org.tenant), GrantCache::new(Arc::clone(&org.grant_memory)));
            Arc::new(OrgGrants { store: self.store.of(&tenant), tenant, keyring: Arc::clone(&self.keyring), cache })
        };
        let grants = || Arc::clone(org.grants.get_or_init(new_grants));
        let prepare = || PreparedIntegration::new(integration.record()?, &self.keyring, grants).map(Arc::new);
        integration.prepared.get_or_init(prepare).clone()
    }

    fn compiled(&self, org: &Org, tool: &Tool) -> Result<Arc<Compiled>, Refusal> {
        let (slot, definition) = (&tool.schema, &tool.record.definition);
        let _compiling = slot.compiling.lock();
        slot.was_used.store(true, Relaxed);
        if let Some(compiled) = slot.compiled.load_full() {
            return Ok(compiled);
        }
        let compiled = Parameters::compile(&definition.parameters, definition.parameters_dialect);
        let compiled = counted(org, compiled.map_err(|refusal| as_stored(&tool.record, refusal))?);
        self.make_room(org);
        slot.compiled.store(Some(Arc::clone(&compiled)));
        Ok(compiled)
    }

    fn compile_rules(&self, org: &Org, tool: &Tool) -> Result<Arc<RuleGate>, Refusal> {
        let _compiling = tool.schema.compiling.lock();
        if let Some(compiled) = tool.compiled_rules() {
            return Ok(compiled);
        }
        let (definition, mark) = (&tool.record.definition, heap::Mark::now());
        let rules = RuleSet::compile(&definition.parameters, &definition.rules, tool.integration_rules());
        let rules = rules.map_err(|fault| as_stored(&tool.record, fault.into()))?;
        let memory = org.schema_memory.overdraw(mark.growth() + rules.growth());
        let compiled = Arc::new(RuleGate::new(rules, memory));
        self.make_room(org);
        tool.rules.store(Some(Arc::clone(&compiled)));
        Ok(compiled)
    }

    /// If all organisations together hold too much, the one that holds most gives way.
    fn make_room(&self, org: &Org) {
        if is_full(&org.schema_memory) {
            evict_a_quarter(org);
        }
        while is_full(&self.memory.capacity.schema_memory) {
            let largest = self.memory.orgs.read().values().max_by_key(|org| org.schema_memory.used()).cloned();
            if !largest.is_some_and(|org| evict_a_quarter(&org)) {
                break;
            }
        }
    }
}

/// The bytes that preparing the tool reads. `None` if it has a part whose cost is not that of reading it.
fn size_if_linear(tool: &ToolRecord) -> Option<usize> {
    let definition = &tool.definition;
    let is_plain = match &definition.kind {
        ToolKind::Webhook(webhook) => {
            webhook.auth.is_none() && webhook.integration.is_none() && webhook.request.is_none()
        }
        ToolKind::App { .. } | ToolKind::Fetch(_) => true,
        ToolKind::Mcp(_) => false,
    };
    let bytes = definition.parameters.text().len() + tool.sealed_headers.as_ref().map_or(0, String::len);
    (is_plain && definition.parameters_dialect == Dialect::Basic).then_some(bytes)
}

/// Models write null for what they leave out. A tenant can allow that in a schema of their own, but not in a server's.
fn forgiving(tool: &ToolRecord, arguments: &Raw, check: impl Fn(&Raw) -> Option<Verdict>) -> Option<Verdict> {
    let verdict = check(arguments)?;
    let may_be_for_a_null = verdict.is_err() && tool.definition.remote().is_some();
    match may_be_for_a_null.then(|| without_optional_nulls(&tool.definition.parameters, arguments)).flatten() {
        Some(rest) => Some(check(&rest)?.map(|tidied| tidied.or(Some(rest)))),
        None => Some(verdict),
    }
}

/// The envelope and an app get the model's own text.
fn integers(tool: &ToolRecord) -> Integers {
    match &tool.definition.kind {
        ToolKind::Webhook(webhook) if webhook.request.is_some() => Integers::Plain,
        ToolKind::Mcp(_) | ToolKind::Fetch(_) => Integers::Plain,
        ToolKind::Webhook(_) | ToolKind::App { .. } => Integers::AsWritten,
    }
}

fn is_full(budget: &Budget) -> bool {
    budget.used() >= budget.limit()
}

/// False if the organisation had nothing to evict.
fn evict_a_quarter(org: &Org) -> bool {
    let goal = org.schema_memory.used().min(org.schema_memory.limit()) / 4 * 3;
    let tools = org.tools();
    let tools = tools.iter().filter_map(|tool| tool.readable().ok());
    let (used, unused): (Vec<_>, Vec<_>) = tools.partition(|tool| tool.schema.was_used.swap(false, Relaxed));
    let victims = unused.into_iter().chain(used).take_while(|_| org.schema_memory.used() > goal);
    victims.filter(|tool| tool.schema.compiled.swap(None).is_some() | tool.rules.swap(None).is_some()).count() > 0
}

fn counted(org: &Org, (parameters, bytes): (Parameters, usize)) -> Arc<Compiled> {
    METRICS.schemas_compiled.inc();
    Arc::new(Compiled { parameters, memory: Mutex::new(org.schema_memory.overdraw(bytes + size_of::<Compiled>())) })
}

fn counting_growth<T>(compiled: &Compiled, check: impl FnOnce(&Parameters) -> T) -> T {
    let mark = compiled.parameters.grows_with_use().then(heap::Mark::now);
    let verdict = check(&compiled.parameters);
    if let Some(growth) = mark.map(heap::Mark::growth).filter(|growth| *growth > 0) {
        compiled.memory.lock().overdraw(growth);
    }
    verdict
}

/// The tool passed these checks when it was saved, so the release that saved it allows more than this one.
fn as_stored(tool: &ToolRecord, refusal: Refusal) -> Refusal {
    match refusal.code.cause() {
        Cause::Request => Refusal::tool_unreadable(&tool.definition.name, refusal.message.trim_end_matches('.')),
        _ => refusal,
    }
}

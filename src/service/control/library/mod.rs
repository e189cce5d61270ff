//! An organisation's integrations, tools and agents as one file, which can be exported and applied.
//!
//! An apply first makes a [`Plan`] against a snapshot, one item at a time and off the control thread. Only saving that plan
//! locks the catalog. If the library has changed by then, it is planned again.

mod agents;
mod changes;
mod export;
mod faults;
mod file;
mod integrations;
mod plan;
mod planner;
mod tools;

use std::sync::Arc;

use bytes::Bytes;

pub use self::changes::Changes;
use self::changes::Part;
pub use self::export::{Exported, Fields, of_tool as exported_tool};
use self::file::LibraryFile;
use self::plan::Plan;
use self::planner::Planner;
use super::integrations::check_may_end_grants;
use super::tools::needs_newer_release;
use crate::infra::config::Limits;
use crate::infra::egress::Egress;
use crate::infra::store::changes::Entity;
use crate::infra::store::{self, first_release};
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::catalog::{Catalog, CatalogWrite, Stamp};

const MAX_TRIES: usize = 5;

pub struct Libraries {
    pub catalog: Arc<Catalog>,
    pub keyring: Arc<Keyring>,
    pub egress: Arc<Egress>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct ApplyOptions {
    pub dry_run: bool,
    /// Deletes what the file lacks, from the parts that it has.
    pub prune: bool,
    /// Allows grants to end.
    pub force: bool,
}

impl Libraries {
    pub fn export(&self, caller: &Principal<CanRead>) -> Result<Exported, Refusal> {
        Exported::of(caller.org.snapshot())
    }

    pub async fn apply(
        self: &Arc<Self>,
        caller: &Principal<CanWrite>,
        body: Bytes,
        options: ApplyOptions,
    ) -> Result<Changes, Refusal> {
        let _patching = caller.org.patching.lock().await;
        let applied = self.try_apply(caller, body, options, None).await?;
        applied.ok_or_else(|| Refusal::new(Code::Conflict, "Other writes keep changing the library; try again."))
    }

    /// For a file that was made from the library as it was at `stamp`. `None` if it has changed since. The caller holds
    /// the organisation's `patching`.
    pub async fn apply_unless_changed(
        self: &Arc<Self>,
        caller: &Principal<CanWrite>,
        body: Bytes,
        stamp: Stamp,
    ) -> Result<Option<Changes>, Refusal> {
        self.try_apply(caller, body, ApplyOptions { dry_run: false, prune: false, force: false }, Some(stamp)).await
    }

    async fn try_apply(
        self: &Arc<Self>,
        caller: &Principal<CanWrite>,
        body: Bytes,
        options: ApplyOptions,
        only_at: Option<Stamp>,
    ) -> Result<Option<Changes>, Refusal> {
        let org = &caller.org;
        let (owner, limits) = (Arc::clone(org), self.limits.clone());
        let file = org.lane.heavy(move || LibraryFile::split(&body, &owner, &limits)).await?;
        let mut planner = Planner::new(self, caller, file, options.prune);
        self.catalog.catch_up(org).await?;
        for _ in 0..MAX_TRIES {
            let mut plan = planner.plan().await?;
            if only_at.is_some_and(|stamp| stamp != plan.before.stamp) {
                break;
            }
            let saving = self.catalog.write_for(org, async |write| {
                // Only now is memory sure to equal the store, so even a fault counts only if the snapshot still holds.
                if org.stamp() != plan.before.stamp {
                    write.abandon();
                    return Ok(false);
                }
                check_against_store(write, &mut plan, options.force).await?;
                plan.faults.refuse_if_any()?;
                match options.dry_run || plan.changes.is_empty() {
                    true => write.abandon(),
                    false => save(write, &org.id, &plan).await?,
                }
                Ok(true)
            });
            if saving.await? {
                let changes = plan.changes;
                return Ok(Some(if options.dry_run { changes.without_secrets() } else { changes.audited(caller) }));
            }
        }
        Ok(None)
    }
}

async fn check_against_store(write: &mut CatalogWrite, plan: &mut Plan, force: bool) -> Result<(), Refusal> {
    for (place, id) in &plan.ending_grants {
        plan.faults.note(place, check_may_end_grants(write, id, force).await)?;
    }
    if let Some((place, field)) = &plan.first_newer_field
        && first_release::is_connected(&mut write.db).await?
    {
        plan.faults.add(place, needs_newer_release(field))?;
    }
    Ok(())
}

async fn save(write: &mut CatalogWrite, org_id: &str, plan: &Plan) -> Result<(), Refusal> {
    for integration in &plan.integrations {
        store::integrations::save(&mut write.db, integration).await?;
    }
    store::tools::save(&mut write.db, &Vec::from_iter(&plan.tools)).await?;
    let agents: Vec<_> = plan.agents.iter().map(|(id, tool_ids)| (id.as_str(), tool_ids.as_slice())).collect();
    store::agents::set_tools(&mut write.db, org_id, &agents).await?;
    store::tools::delete(&mut write.db, org_id, &plan.changes.deleted_ids(Part::Tool)).await?;
    for id in plan.changes.deleted_ids(Part::Integration) {
        store::integrations::delete(&mut write.db, id).await?;
    }
    for (part, entity) in
        [(Part::Integration, Entity::Integration), (Part::Tool, Entity::Tool), (Part::Agent, Entity::Agent)]
    {
        write.touch_all(entity, org_id, &plan.changes.changed_ids(part)).await?;
    }
    Ok(())
}

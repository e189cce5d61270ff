//! Reading, creating, changing and deleting integrations.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::integration_fields::{IntegrationFields, origin_of};
use super::tools::check_destination;
use super::{cursor, tool_rules};
use crate::base::clock;
use crate::base::json::quoted;
use crate::infra::egress::Egress;
use crate::infra::store::changes::Entity;
use crate::infra::store::{grants, integrations};
use crate::model::discovered::Discovered;
use crate::model::integration::{IntegrationDefinition, IntegrationRecord, Protocol, UnreadableIntegration};
use crate::model::rate_limit::RateLimit;
use crate::model::refusal::{Code, Refusal};
use crate::model::rules::{self, CallRule};
use crate::model::seal::Keyring;
use crate::model::tool::Definition;
use crate::model::tool::auth::Auth;
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::catalog::{Catalog, CatalogWrite, Integration, Org};

/// A patch starts again if another write saved the integration while it was being checked.
const MAX_PATCH_TRIES: usize = 20;

pub struct Integrations {
    pub catalog: Arc<Catalog>,
    pub keyring: Arc<Keyring>,
    pub egress: Arc<Egress>,
    pub max_per_org: usize,
}

#[derive(Serialize, ToSchema)]
pub struct IntegrationInfo {
    id: String,
    name: String,
    base_url: String,
    /// Their values are never shown.
    header_names: Vec<String>,
    auth: Option<Auth>,
    protocol: Protocol,
    rules: Vec<CallRule>,
    rate_limits: Vec<RateLimit>,
    /// With `auth.discover`, once a person's consent has first been asked for.
    discovered: Option<Discovered>,
    /// Rises by one with every save.
    version: i64,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime)]
    updated_at: String,
}

#[derive(Serialize, ToSchema)]
pub struct IntegrationList {
    data: Vec<IntegrationInfo>,
    /// Pass it as `cursor` for the next page; null on the last.
    next_cursor: Option<String>,
    /// Present only if this replica cannot read some, as when a newer release saved them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    unreadable: Vec<UnreadableIntegration>,
}

impl Integrations {
    /// Newest first.
    pub fn list(
        &self,
        caller: &Principal<CanRead>,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<IntegrationList, Refusal> {
        let all = caller.org.integrations();
        let mut records: Vec<_> = all.iter().filter_map(|integration| integration.row.as_ref().ok()).collect();
        let next_cursor =
            cursor::keep_page(&mut records, cursor, limit as usize, |record| (record.created_at, &record.id))?;
        Ok(IntegrationList {
            data: records.into_iter().map(Into::into).collect(),
            next_cursor,
            unreadable: all.iter().filter_map(|integration| integration.row.as_ref().err().cloned()).collect(),
        })
    }

    pub fn read(&self, caller: &Principal<CanRead>, id: &str) -> Result<IntegrationInfo, Refusal> {
        Ok(find(&caller.org, id)?.record()?.into())
    }

    pub async fn create(
        &self,
        caller: &Principal<CanWrite>,
        fields: IntegrationFields,
    ) -> Result<IntegrationInfo, Refusal> {
        fields.faults_as_create().next().map_or(Ok(()), Err)?;
        let org = &caller.org;
        self.check_destinations(org, &fields).await?;
        let mut integration = self.applied(caller, fields, IntegrationRecord::new(&org.id)).await?;
        let creating = self.catalog.write_for(org, async |write| {
            if org.integrations().len() >= self.max_per_org {
                let message =
                    format!("The organisation has no room for another: org_integrations is {}.", self.max_per_org);
                return Err(Refusal::new(Code::Conflict, message));
            }
            save(write, org, &mut integration).await
        });
        creating.await?;
        caller.audit("integration.create", &integration.id);
        Ok((&integration).into())
    }

    /// With `force`, it may end the grants.
    pub async fn patch(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        fields: IntegrationFields,
        force: bool,
    ) -> Result<IntegrationInfo, Refusal> {
        let org = &caller.org;
        let id = self.catalog.integration(org, id).await?.ok_or_else(unknown)?.id().to_owned();
        self.check_destinations(org, &fields).await?;
        let _patching = org.patching.lock().await;
        if fields.rules.is_some() {
            // They are checked against its tools before the catalog is locked, and another replica may just have made one.
            self.catalog.catch_up(org).await?;
        }
        for _ in 0..MAX_PATCH_TRIES {
            let known = find(org, &id)?;
            let before = known.record()?;
            let mut applied = self.applied(caller, fields.clone(), before.clone()).await;
            let saving = self.catalog.write_for(org, async |write| {
                // Only now is memory sure to equal the store, so even a fault counts only if it was found in this version.
                if find(org, &id)?.record()?.version != before.version {
                    return Ok(None);
                }
                if let Some(expected) = fields.expected_version.filter(|expected| *expected != before.version) {
                    let problem = format!("is {expected}, but the integration is now at version {}", before.version);
                    return Err(Refusal::at(Code::Conflict, "expected_version", problem));
                }
                let after = applied.as_mut().map_err(|refusal| refusal.clone())?;
                for tool in org.tools_of(&id) {
                    check_suits_tool(&tool.record.definition, (&before.definition, &after.definition), &self.egress)?;
                }
                if after.grant_set != before.grant_set {
                    check_may_end_grants(write, &id, force).await?;
                }
                save(write, org, after).await.map(|()| Some(IntegrationInfo::from(&*after)))
            });
            if let Some(info) = saving.await? {
                caller.audit("integration.update", &id);
                return Ok(info);
            }
        }
        Err(Refusal::new(Code::Conflict, "Other writes keep changing the integration; try again."))
    }

    /// This works on an unreadable integration too, so that its owner is not stuck with it after a rollback.
    pub async fn delete(&self, caller: &Principal<CanWrite>, id: &str, force: bool) -> Result<(), Refusal> {
        let org = &caller.org;
        let deleting = self.catalog.write_for(org, async |write| {
            let id = find(org, id)?.id().to_owned();
            if let tools @ [first, ..] = &org.tools_of(&id)[..] {
                let (count, name) = (tools.len(), &first.record.definition.name);
                let message =
                    format!("The integration has tools, {count} in all, such as {name}; delete or move them first.");
                return Err(Refusal::new(Code::Conflict, message));
            }
            check_may_end_grants(write, &id, force).await?;
            integrations::delete(&mut write.db, &id).await?;
            write.touch(Entity::Integration, &org.id, &id).await.map(|()| id)
        });
        caller.audit("integration.delete", &deleting.await?);
        Ok(())
    }

    async fn applied(
        &self,
        caller: &Principal<CanWrite>,
        fields: IntegrationFields,
        before: IntegrationRecord,
    ) -> Result<IntegrationRecord, Refusal> {
        let (keyring, earlier) = (Arc::clone(&self.keyring), before.clone());
        let under_new_rules = if fields.rules.is_some() { caller.org.tools_of(&before.id) } else { Vec::new() };
        let applying = caller.org.lane.heavy(move || {
            let after = fields.apply(&earlier, &keyring)?;
            under_new_rules
                .iter()
                .try_for_each(|tool| check_rules_suit_tool(&after.definition, &tool.record.definition))?;
            Ok::<_, Refusal>(after)
        });
        let after = applying.await?;
        check_may_share_grant(caller, before.shared_grant(), after.shared_grant()).map(|()| after)
    }

    async fn check_destinations(&self, org: &Org, fields: &IntegrationFields) -> Result<(), Refusal> {
        self.keyring.sealing_key()?;
        for (field, url) in fields.destinations() {
            check_destination(&self.egress, org, field, url).await?;
        }
        Ok(())
    }
}

pub(super) fn check_may_share_grant(
    caller: &Principal<CanWrite>,
    before: Option<&str>,
    after: Option<&str>,
) -> Result<(), Refusal> {
    if after.is_some() && after != before { caller.check_may_use_grants() } else { Ok(()) }
}

/// Each of its tools must be one that could be saved with the integration as it will be.
pub(super) fn check_suits_tool(
    tool: &Definition,
    (before, after): (&IntegrationDefinition, &IntegrationDefinition),
    egress: &Egress,
) -> Result<(), Refusal> {
    let (name, has_headers) = (&tool.name, tool.webhook().is_some_and(|webhook| !webhook.header_names.is_empty()));
    let moves = || origin_of(Some(&before.base_url)) != origin_of(Some(&after.base_url));
    if has_headers && egress.policy().pins_headers_to_origin() && moves() {
        let problem = format!("cannot move to another origin while the tool {name} has headers of its own");
        return Err(Refusal::invalid("base_url", problem));
    }
    tool_rules::check_joined(tool, after).map_err(|(field, refusal)| {
        let fault = refusal.message.trim_end_matches('.');
        Refusal::invalid(field, format!("does not suit the tool {name}, whose {fault}"))
    })
}

/// This reads the tool's schema, and so is too slow for the time in which the catalog is locked. A tool that is saved
/// meanwhile escapes it, which is safe: a rule that reads a missing argument denies.
pub(super) fn check_rules_suit_tool(integration: &IntegrationDefinition, tool: &Definition) -> Result<(), Refusal> {
    Ok(rules::check_arguments(&integration.rules, &tool.name, &tool.parameters)?)
}

pub(super) async fn save(
    write: &mut CatalogWrite,
    org: &Org,
    integration: &mut IntegrationRecord,
) -> Result<(), Refusal> {
    let name = &integration.definition.name;
    if org.integration(name).is_some_and(|other| other.id() != integration.id) {
        return Err(Refusal::at(Code::Conflict, "name", format!("{} is taken by another integration", quoted(name))));
    }
    integration.raise_version();
    integrations::save(&mut write.db, integration).await?;
    write.touch(Entity::Integration, &org.id, &integration.id).await
}

pub(super) async fn check_may_end_grants(write: &mut CatalogWrite, id: &str, force: bool) -> Result<(), Refusal> {
    match grants::count_of_integration(&mut write.db, id).await? {
        count @ 1.. if !force => {
            let message = format!(
                "This would end the integration's grants, {count} in all; add ?force=true, or --force, to go on."
            );
            Err(Refusal { field: Some("force".into()), ..Refusal::new(Code::Conflict, message) })
        }
        _ => Ok(()),
    }
}

pub(super) fn find(org: &Org, name_or_id: &str) -> Result<Arc<Integration>, Refusal> {
    org.integration(name_or_id).ok_or_else(unknown)
}

pub fn unknown() -> Refusal {
    Refusal::not_found("integration")
}

impl From<&IntegrationRecord> for IntegrationInfo {
    fn from(record: &IntegrationRecord) -> Self {
        let IntegrationDefinition { name, base_url, header_names, auth, protocol, rules, rate_limits, discovered } =
            record.definition.clone();
        let (created_at, updated_at) = (clock::rfc3339(record.created_at), clock::rfc3339(record.updated_at));
        Self {
            id: record.id.clone(),
            name,
            base_url,
            header_names,
            auth,
            protocol,
            rules,
            rate_limits,
            discovered,
            version: record.version,
            created_at,
            updated_at,
        }
    }
}

//! Reading, creating, changing and deleting integrations.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::integration_fields::{IntegrationFields, origin_of};
use super::tool_rules;
use super::tools::check_destination;
use crate::base::clock::{self, Millis};
use crate::base::json::quoted;
use crate::infra::egress::Egress;
use crate::infra::store::changes::Entity;
use crate::infra::store::{grants, integrations};
use crate::model::integration::{IntegrationDefinition, IntegrationRecord, UnreadableIntegration};
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;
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
        let parse = |cursor| str::split_once(cursor, '.').and_then(|(at, id)| Some((at.parse::<Millis>().ok()?, id)));
        let after = cursor.map(|cursor| parse(cursor).ok_or_else(Refusal::invalid_cursor)).transpose()?;
        let all = caller.org.integrations();
        let mut records: Vec<_> = all.iter().filter_map(|integration| integration.row.as_ref().ok()).collect();
        records.retain(|record| after.is_none_or(|after| (record.created_at, &*record.id) < after));
        records.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
        let (page, rest) = records.split_at(records.len().min(limit as usize));
        Ok(IntegrationList {
            data: page.iter().copied().map(Into::into).collect(),
            next_cursor: page
                .last()
                .filter(|_| !rest.is_empty())
                .map(|last| format!("{}.{}", last.created_at, last.id)),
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
        let required = |field| Refusal::invalid(field, "is required");
        fields.name.as_ref().ok_or_else(|| required("name"))?;
        fields.base_url.as_ref().ok_or_else(|| required("base_url"))?;
        if fields.expected_version.is_some() {
            return Err(Refusal::invalid("expected_version", "applies only to a patch"));
        }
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
                self.check_tools(org, before, &after.definition)?;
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
        let shared_grant =
            |record: &IntegrationRecord| record.definition.auth.as_ref()?.shared_grant().map(String::from);
        let (keyring, shared_before) = (Arc::clone(&self.keyring), shared_grant(&before));
        let after = caller.org.lane.heavy(move || fields.apply(&before, &keyring)).await?;
        if shared_grant(&after).is_some_and(|named| Some(named) != shared_before) {
            caller.check_may_use_grants()?;
        }
        Ok(after)
    }

    async fn check_destinations(&self, org: &Org, fields: &IntegrationFields) -> Result<(), Refusal> {
        self.keyring.sealing_key()?;
        let of_auth = fields.auth.iter().flatten().flat_map(|auth| auth.urls());
        for (field, url) in fields.base_url.iter().map(|url| ("base_url", url)).chain(of_auth).collect::<Vec<_>>() {
            check_destination(&self.egress, org, field, url).await?;
        }
        Ok(())
    }

    /// Each of its tools must be one that could be saved with the integration as it will be.
    fn check_tools(&self, org: &Org, before: &IntegrationRecord, after: &IntegrationDefinition) -> Result<(), Refusal> {
        let moves = origin_of(Some(&before.definition.base_url)) != origin_of(Some(&after.base_url));
        let pins_headers = moves && self.egress.policy().pins_headers_to_origin();
        for tool in org.tools_of(&before.id) {
            let (name, Some(webhook)) = (&tool.record.definition.name, tool.record.definition.webhook()) else {
                continue;
            };
            if pins_headers && !webhook.header_names.is_empty() {
                let problem = format!("cannot move to another origin while the tool {name} has headers of its own");
                return Err(Refusal::invalid("base_url", problem));
            }
            if let Err((field, refusal)) = tool_rules::check_joined(webhook, after) {
                let fault = refusal.message.trim_end_matches('.');
                return Err(Refusal::invalid(field, format!("does not suit the tool {name}, whose {fault}")));
            }
        }
        Ok(())
    }
}

async fn save(write: &mut CatalogWrite, org: &Org, integration: &mut IntegrationRecord) -> Result<(), Refusal> {
    let name = &integration.definition.name;
    if org.integration(name).is_some_and(|other| other.id() != integration.id) {
        return Err(Refusal::at(Code::Conflict, "name", format!("{} is taken by another integration", quoted(name))));
    }
    if integration.version > 0 {
        integration.updated_at = clock::now().max(integration.updated_at + 1);
    }
    integration.version += 1;
    integrations::save(&mut write.db, integration).await?;
    write.touch(Entity::Integration, &org.id, &integration.id).await
}

async fn check_may_end_grants(write: &mut CatalogWrite, id: &str, force: bool) -> Result<(), Refusal> {
    match grants::count_of_integration(&mut write.db, id).await? {
        count @ 1.. if !force => {
            let message = format!("This would end the integration's grants, {count} in all; add ?force=true to go on.");
            Err(Refusal::new(Code::Conflict, message))
        }
        _ => Ok(()),
    }
}

pub(super) fn find(org: &Org, name_or_id: &str) -> Result<Arc<Integration>, Refusal> {
    org.integration(name_or_id).ok_or_else(unknown)
}

pub(super) fn unknown() -> Refusal {
    Refusal::not_found("integration")
}

impl From<&IntegrationRecord> for IntegrationInfo {
    fn from(record: &IntegrationRecord) -> Self {
        let IntegrationDefinition { name, base_url, header_names, auth } = record.definition.clone();
        let (created_at, updated_at) = (clock::rfc3339(record.created_at), clock::rfc3339(record.updated_at));
        Self {
            id: record.id.clone(),
            name,
            base_url,
            header_names,
            auth,
            version: record.version,
            created_at,
            updated_at,
        }
    }
}

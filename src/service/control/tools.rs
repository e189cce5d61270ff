//! Reading, creating, changing and deleting tools.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::integration_fields::origin_of;
use super::tool_fields::NewSecrets;
use super::{ToolFields, ToolInfo, ToolList, ToolQuery, ToolWithSecret, signing, tool_rules};
use crate::base::bounded::Number;
use crate::base::clock::{self, Millis};
use crate::base::json::quoted;
use crate::infra::config;
use crate::infra::egress::{Egress, HostVerdict, ToolUrl};
use crate::infra::store::changes::Entity;
use crate::infra::store::{Store, first_release, tools};
use crate::infra::telemetry::audit;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::stored::newer_field;
use crate::model::tool::{Definition, SigningSecrets, ToolRecord};
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::catalog::{Catalog, CatalogWrite, Compiled, Compiler, Org, Tool};

/// A patch starts again if another replica saved the tool while it was being checked.
const MAX_PATCH_TRIES: usize = 20;

pub struct Tools {
    pub catalog: Arc<Catalog>,
    pub store: Store,
    pub keyring: Arc<Keyring>,
    pub egress: Arc<Egress>,
    pub limits: config::Limits,
    pub failure_window: Millis,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// For how long calls also carry a signature under the old secret; 0 by default.
    #[schema(value_type = Option<u32>, maximum = 604_800)]
    overlap_secs: Option<Number<0, 604_800>>,
}

impl Tools {
    pub fn list(&self, caller: &Principal<CanRead>, query: &ToolQuery) -> Result<ToolList, Refusal> {
        ToolList::of_org(&caller.org, query, self.failure_window)
    }

    pub fn read(&self, caller: &Principal<CanRead>, id: &str) -> Result<ToolInfo, Refusal> {
        Ok(ToolInfo::new(&caller.org, &find(&caller.org, id)?.record, self.failure_window))
    }

    pub async fn create(&self, caller: &Principal<CanWrite>, fields: ToolFields) -> Result<ToolWithSecret, Refusal> {
        let org = &caller.org;
        let (mut tool, secret, compiled) = self.made(org, fields).await?;
        let creating = self.catalog.write_for(org, async |write| {
            let limit = self.limits.org_tools;
            if tools::count(&mut write.db, &org.id).await? >= limit as i64 {
                return Err(Refusal::new(Code::Conflict, format!("The library is full: limits.org.tools is {limit}.")));
            }
            save(write, org, &mut tool).await
        });
        creating.await?;
        Ok(ToolWithSecret { tool: self.saved(caller, "tool.create", &tool, compiled), secret })
    }

    /// All that takes time is done before the catalog is locked, on the tool as it was then.
    pub async fn patch(&self, caller: &Principal<CanWrite>, id: &str, fields: ToolFields) -> Result<ToolInfo, Refusal> {
        let (org, known) = (&caller.org, find(&caller.org, id)?);
        self.check_patch(org, &known, &fields).await?;
        let id = &known.record.id.clone();
        drop(known);
        let fields = Arc::new(fields);
        let _patching = org.patching.lock().await;
        for _ in 0..MAX_PATCH_TRIES {
            let (mut tool, secrets, compiled) = self.patched(org, id, &fields).await?;
            let saving = self.catalog.write_for(org, async |write| {
                let stored = stored(write, org, id).await?;
                if stored.version != tool.version {
                    return Ok(false);
                }
                // The rest is taken from the row as it is now, since a reseal or a failure leaves its version alone.
                let signing_secrets = stored.sealed_secret.clone();
                tool = ToolRecord { definition: tool.definition.clone(), ..stored };
                signing::follow_scheme(&mut tool, signing_secrets.as_ref(), &self.keyring)?;
                secrets.seal_into(&mut tool, &self.keyring)?;
                save(write, org, &mut tool).await.map(|()| true)
            });
            if saving.await? {
                return Ok(self.saved(caller, "tool.update", &tool, compiled));
            }
        }
        Err(Refusal::new(Code::Conflict, "Other writes keep changing the tool; try again."))
    }

    /// This works on an unreadable tool too, so that its owner is not stuck with it after a rollback.
    pub async fn delete(&self, caller: &Principal<CanWrite>, id: &str) -> Result<(), Refusal> {
        let deleting = self.catalog.write_for(&caller.org, async |write| {
            let id = id_of(&caller.org, id)?;
            tools::delete(&mut write.db, &caller.org.id, &[&id]).await?;
            write.touch(Entity::Tool, &caller.org.id, &id).await.map(|()| id)
        });
        caller.audit("tool.delete", &deleting.await?);
        Ok(())
    }

    pub async fn rotate(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        rotation: Rotation,
    ) -> Result<ToolWithSecret, Refusal> {
        let rotating = self.catalog.write_for(&caller.org, async |write| {
            let (mut tool, mut secrets) = (stored(write, &caller.org, id).await?, SigningSecrets::generate());
            // A secret that cannot be opened gets no overlap and no error, because rotating is how such a tool recovers.
            if let Some(overlap) = rotation.overlap_secs.map(Number::get).filter(|secs| *secs > 0)
                && let Some(sealed) = &tool.sealed_secret
                && let Ok(old) = self.keyring.open::<SigningSecrets>(tool.secret_place(), sealed)
            {
                secrets = secrets.overlapping(old, clock::now() + i64::from(overlap) * 1000);
            }
            let unsigned = || Refusal::new(Code::Validation, "Only a webhook tool has a signing secret.");
            let secret = signing::set_secrets(&mut tool, secrets, &self.keyring)?.ok_or_else(unsigned)?;
            save(write, &caller.org, &mut tool).await.map(|()| (tool, secret))
        });
        let (tool, secret) = rotating.await?;
        Ok(ToolWithSecret { tool: self.saved(caller, "tool.rotate_secret", &tool, None), secret: Some(secret) })
    }

    /// The tool that a create would make, or with `id` a patch, checked as they check it.
    pub(super) async fn unsaved(&self, org: &Arc<Org>, id: Option<&str>, fields: ToolFields) -> Result<Tool, Refusal> {
        let tool = match id {
            None => self.made(org, fields).await?.0,
            Some(id) => {
                let known = find(org, id)?;
                self.check_patch(org, &known, &fields).await?;
                let (mut tool, secrets, _) = self.patched(org, &known.record.id, &Arc::new(fields)).await?;
                let signing_secrets = tool.sealed_secret.clone();
                signing::follow_scheme(&mut tool, signing_secrets.as_ref(), &self.keyring)?;
                secrets.seal_into(&mut tool, &self.keyring)?;
                tool
            }
        };
        let joined = |id| org.integration(id).ok_or_else(|| unknown_integration(id));
        let integration = tool.definition.integration_id().map(joined).transpose()?;
        Ok(Tool::unsaved(tool, integration))
    }

    /// A new tool, its signing secret, and its compiled schema.
    async fn made(
        &self,
        org: &Arc<Org>,
        fields: ToolFields,
    ) -> Result<(ToolRecord, Option<String>, Option<Arc<Compiled>>), Refusal> {
        fields.faults_as_create().next().map_or(Ok(()), Err)?;
        let blank = FlatDefinition::blank(fields.kind.expect("it is required"));
        let compiled = self.compile(org, &blank, &fields).await?;
        self.check_outside(org, &blank, &fields).await?;
        let (definition, secrets) = self.applied(org, Arc::new(fields), blank).await?;
        let mut tool = ToolRecord::new(&org.id, definition);
        secrets.seal_into(&mut tool, &self.keyring)?;
        let secret = signing::set_secrets(&mut tool, SigningSecrets::generate(), &self.keyring)?;
        Ok((tool, secret, compiled))
    }

    async fn check_patch(&self, org: &Org, known: &Tool, fields: &ToolFields) -> Result<(), Refusal> {
        if fields.kind.is_some() {
            return Err(Refusal::invalid("kind", "is fixed when a tool is created"));
        }
        self.check_outside(org, &known.record.definition.clone().into(), fields).await
    }

    /// The stored tool with `fields` laid over it, still at its stored version.
    async fn patched(
        &self,
        org: &Arc<Org>,
        id: &str,
        fields: &Arc<ToolFields>,
    ) -> Result<(ToolRecord, NewSecrets, Option<Arc<Compiled>>), Refusal> {
        let (org_id, id) = (org.id.clone(), id.to_owned());
        let store = self.store.of(&org.tenant);
        let mut tool =
            readable(store.query(move |db| Box::pin(async move { tools::tool(db, &org_id, &id).await })).await?)?;
        if let Some(expected) = fields.expected_version.filter(|expected| *expected != tool.version) {
            let problem = format!("is {expected}, but the tool is now at version {}", tool.version);
            return Err(Refusal::at(Code::Conflict, "expected_version", problem));
        }
        let (before, fields) = (FlatDefinition::from(tool.definition.clone()), Arc::clone(fields));
        let compiled = self.compile(org, &before, &fields).await?;
        let secrets;
        (tool.definition, secrets) = self.applied(org, fields, before).await?;
        Ok((tool, secrets, compiled))
    }

    async fn applied(
        &self,
        org: &Org,
        fields: Arc<ToolFields>,
        before: FlatDefinition,
    ) -> Result<(Definition, NewSecrets), Refusal> {
        let integration = match fields.integration_of(&before) {
            Some(named) => Some(self.catalog.integration(org, named).await?.ok_or_else(|| unknown_integration(named))?),
            None => None,
        };
        self.check_move(org, &before, &fields)?;
        let applying = org.lane.heavy(move || {
            let integration = integration.as_ref().map(|integration| integration.record()).transpose()?;
            Arc::unwrap_or_clone(fields).apply(before, integration, None)
        });
        applying.await
    }

    async fn compile(
        &self,
        org: &Arc<Org>,
        tool: &FlatDefinition,
        fields: &ToolFields,
    ) -> Result<Option<Arc<Compiled>>, Refusal> {
        let Some((schema, dialect)) = fields.changed_schema(tool) else { return Ok(None) };
        self.catalog.compiler.compile_new(org, schema, dialect).await
    }

    /// The checks against the platform's settings and DNS.
    async fn check_outside(&self, org: &Org, tool: &FlatDefinition, fields: &ToolFields) -> Result<(), Refusal> {
        fields.check_settings(tool.kind, &self.limits, &self.keyring)?;
        for (field, url) in fields.destinations(tool) {
            check_destination(&self.egress, org, field, url).await?;
        }
        Ok(())
    }

    /// Whoever may edit a tool could otherwise learn its sealed values by pointing it at their own server.
    fn check_move(&self, org: &Org, tool: &FlatDefinition, fields: &ToolFields) -> Result<(), Refusal> {
        let origin = |integration: Option<&str>, url: &Option<String>| match integration
            .and_then(|named| org.integration(named))
        {
            Some(integration) => origin_of(integration.record().ok().map(|record| &*record.definition.base_url)),
            None => origin_of(url.as_deref()),
        };
        let from = origin(tool.integration.as_deref(), &tool.url);
        // A tool without a usable URL is refused for that.
        let Some(to) = origin(fields.integration_of(tool), fields.url.as_ref().unwrap_or(&tool.url)) else {
            return Ok(());
        };
        let pinned_headers = self.egress.policy().pins_headers_to_origin() && !tool.header_names.is_empty();
        let left_behind = [
            ("headers", pinned_headers && fields.headers.is_none()),
            ("auth", tool.auth.is_some() && fields.auth.is_none()),
        ];
        match left_behind.iter().find(|(_, is_left)| *is_left && from.as_ref() != Some(&to)) {
            Some((field, _)) => Err(left_behind_by_move(field)),
            None => Ok(()),
        }
    }

    fn saved(
        &self,
        caller: &Principal<CanWrite>,
        action: &'static str,
        tool: &ToolRecord,
        compiled: Option<Arc<Compiled>>,
    ) -> ToolInfo {
        compiled.into_iter().for_each(|compiled| Compiler::adopt(&caller.org, tool, compiled));
        caller.audit(action, &tool.id);
        ToolInfo::new(&caller.org, tool, self.failure_window)
    }
}

async fn stored(write: &mut CatalogWrite, org: &Org, name_or_id: &str) -> Result<ToolRecord, Refusal> {
    readable(tools::tool(&mut write.db, &org.id, &id_of(org, name_or_id)?).await?)
}

fn readable(row: Option<tools::ToolRow>) -> Result<ToolRecord, Refusal> {
    row.ok_or_else(|| Refusal::not_found("tool"))?.map_err(|unreadable| unreadable.refusal())
}

async fn save(write: &mut CatalogWrite, org: &Org, tool: &mut ToolRecord) -> Result<(), Refusal> {
    // The integration may have been changed or deleted since the tool was checked against it.
    if let Some(id) = tool.definition.integration_id() {
        let integration = org.integration(id).ok_or_else(|| unknown_integration(id))?;
        tool_rules::check_joined(&tool.definition, &integration.record()?.definition)
            .map_err(|(_, refusal)| refusal)?;
    }
    let name = &tool.definition.name;
    if tools::id_named(&mut write.db, &tool.org_id, name).await?.is_some_and(|id| id != tool.id) {
        return Err(Refusal::at(Code::Conflict, "name", format!("{} is taken by another tool", quoted(name))));
    }
    if let Some(field) = newer_field(&tool.definition)
        && first_release::is_connected(&mut write.db).await?
    {
        return Err(needs_newer_release(field));
    }
    tool.raise_version();
    tools::save(&mut write.db, &[&(&*tool).into()]).await?;
    write.touch(Entity::Tool, &tool.org_id, &tool.id).await
}

pub(super) fn needs_newer_release(field: &str) -> Refusal {
    let problem = "needs a newer release than one of the gateway's replicas runs; save it once the upgrade is done";
    Refusal::at(Code::Conflict, field, problem)
}

pub(super) fn unknown_integration(named: &str) -> Refusal {
    Refusal::invalid(
        "integration",
        format!("must be the name or id of an integration, and {} is neither", quoted(named)),
    )
}

pub(super) fn find(org: &Org, name_or_id: &str) -> Result<Arc<Tool>, Refusal> {
    org.tool_named(name_or_id).ok_or_else(|| Refusal::not_found("tool"))?.readable().cloned()
}

fn id_of(org: &Org, name_or_id: &str) -> Result<String, Refusal> {
    org.tool_named(name_or_id).map(|tool| tool.id().to_owned()).ok_or_else(|| Refusal::not_found("tool"))
}

pub(super) fn left_behind_by_move(field: &str) -> Refusal {
    Refusal::invalid(field, "must be sent again when url moves to another origin")
}

pub(super) async fn check_destination(egress: &Egress, org: &Org, field: &str, url: &str) -> Result<(), Refusal> {
    let origin = ToolUrl::parse_field(field, url)?.origin;
    let destination = Some((&origin.host, origin.port));
    // A name that the organisation's own lists refuse is not even looked up.
    let verdict = match org.host_rule(&origin.host) {
        Some(HostVerdict::Refused(rule)) => Err(rule),
        Some(HostVerdict::Reported(rule)) => {
            let verdict = egress.preview(&origin, &org.id).await;
            verdict.inspect(|()| audit::reported(&org.id, destination, rule.name(), None))
        }
        None => egress.preview(&origin, &org.id).await,
    };
    let Err(rule) = verdict else { return Ok(()) };
    audit::blocked(&org.id, destination, rule.name(), None);
    Err(rule.refusal(field))
}

//! Reading, creating, changing and deleting tools.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{ToolFields, ToolInfo, ToolList, ToolWithSecret, orgs};
use crate::base::bounded::Number;
use crate::base::clock::{self, Millis};
use crate::base::json::quoted;
use crate::base::offload;
use crate::infra::config;
use crate::infra::egress::{Egress, ToolUrl};
use crate::infra::store::changes::Entity;
use crate::infra::store::tools;
use crate::infra::telemetry::audit;
use crate::model::refusal::{Code, Refusal};
use crate::model::schema::Parameters;
use crate::model::seal::Keyring;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{KindName, SigningSecrets, ToolKind, ToolRecord};
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::catalog::{Catalog, CatalogWrite, Org, Tool};

pub struct Tools {
    pub catalog: Arc<Catalog>,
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
    pub fn list(&self, caller: &Principal<CanRead>) -> ToolList {
        ToolList::new(&caller.org, caller.org.tools(), self.failure_window)
    }

    pub fn read(&self, caller: &Principal<CanRead>, id: &str) -> Result<ToolInfo, Refusal> {
        Ok(ToolInfo::new(&caller.org, &find(&caller.org, id)?.record, self.failure_window))
    }

    pub async fn create(&self, caller: &Principal<CanWrite>, fields: ToolFields) -> Result<ToolWithSecret, Refusal> {
        let required = |field| Refusal::invalid(field, "is required");
        fields.name.as_ref().ok_or_else(|| required("name"))?;
        fields.description.as_ref().ok_or_else(|| required("description"))?;
        let kind = fields.kind.ok_or_else(|| required("kind"))?;
        if fields.expected_version.is_some() {
            return Err(Refusal::invalid("expected_version", "applies only to a patch"));
        }
        let (org, blank) = (&caller.org, FlatDefinition::blank(kind));
        self.check_before_locking(org, &blank, &fields).await?;
        let (definition, secrets) = fields.apply(blank)?;
        let mut tool = ToolRecord::new(&org.id, definition);
        secrets.seal_into(&mut tool, &self.keyring)?;
        let secret = self.set_signing_secret(&mut tool, SigningSecrets::generate())?;

        let (mut write, _) = orgs::lock(&self.catalog, &org.id).await?;
        let limit = self.limits.org_tools;
        if tools::count(&mut write.db, &org.id).await? >= limit as i64 {
            return Err(Refusal::new(Code::Conflict, format!("The library is full: limits.org.tools is {limit}.")));
        }
        Ok(ToolWithSecret { tool: self.save(caller, "tool.create", write, tool).await?, secret })
    }

    pub async fn patch(&self, caller: &Principal<CanWrite>, id: &str, fields: ToolFields) -> Result<ToolInfo, Refusal> {
        let known = find(&caller.org, id)?;
        if fields.kind.is_some() {
            return Err(Refusal::invalid("kind", "is fixed when a tool is created"));
        }
        self.check_before_locking(&caller.org, &known.record.definition.clone().into(), &fields).await?;
        let (write, mut tool) = self.lock(&caller.org, id).await?;
        if let Some(expected) = fields.expected_version.filter(|expected| *expected != tool.version) {
            let problem = format!("is {expected}, but the tool is now at version {}", tool.version);
            return Err(Refusal::at(Code::Conflict, "expected_version", problem));
        }
        let stored = FlatDefinition::from(tool.definition.clone());
        // Another write came between, and may have changed the dialect or the schema that was checked.
        if tool.version != known.record.version {
            check_schema(&stored, &fields).await?;
        }
        self.check_move(&stored, &fields)?;
        let secrets;
        (tool.definition, secrets) = fields.apply(stored)?;
        secrets.seal_into(&mut tool, &self.keyring)?;
        self.save(caller, "tool.update", write, tool).await
    }

    /// This works on an unreadable tool too, so that its owner is not stuck with it after a rollback.
    pub async fn delete(&self, caller: &Principal<CanWrite>, id: &str) -> Result<(), Refusal> {
        let mut write = self.catalog.write().await?;
        if !tools::delete(&mut write.db, &caller.org.id, id).await? {
            return Err(Refusal::not_found("tool"));
        }
        write.touch(Entity::Tool, &caller.org.id, id).await?;
        write.commit().await?;
        caller.audit("tool.delete", id);
        Ok(())
    }

    pub async fn rotate(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        rotation: Rotation,
    ) -> Result<ToolWithSecret, Refusal> {
        let (write, mut tool) = self.lock(&caller.org, id).await?;
        let mut secrets = SigningSecrets::generate();
        // A secret that cannot be opened gets no overlap and no error, because rotating is how such a tool recovers.
        if let Some(overlap) = rotation.overlap_secs.map(Number::get).filter(|secs| *secs > 0)
            && let Some(sealed) = &tool.sealed_secret
            && let Ok(old) = self.keyring.open::<SigningSecrets>(tool.secret_place(), sealed)
        {
            (secrets.previous, secrets.previous_until) = (Some(old.current), clock::now() + i64::from(overlap) * 1000);
        }
        let secret = self.set_signing_secret(&mut tool, secrets)?.ok_or_else(|| webhook_only("given a secret"))?;
        Ok(ToolWithSecret { tool: self.save(caller, "tool.rotate_secret", write, tool).await?, secret: Some(secret) })
    }

    /// The checks that wait on DNS or take time, which no other writer should wait for.
    async fn check_before_locking(&self, org: &Org, tool: &FlatDefinition, fields: &ToolFields) -> Result<(), Refusal> {
        check_schema(tool, fields).await?;
        let most = self.limits.result_max_bytes;
        if let Some(bytes) = fields.result_max_bytes.flatten().map(Number::get).filter(|bytes| *bytes as usize > most) {
            return Err(Refusal::invalid(
                "result_max_bytes",
                format!("must be at most the platform's {most}, not {bytes}"),
            ));
        }
        match tool.kind {
            KindName::Webhook => {
                self.keyring.sealing_key()?;
                if let Some(Some(url)) = &fields.url {
                    check_destination(&self.egress, org, "url", url).await?;
                }
                if let Some(url) = fields.auth.iter().flatten().find_map(|auth| auth.token_url.as_ref()) {
                    check_destination(&self.egress, org, "auth.token_url", url).await?;
                }
                Ok(())
            }
            KindName::App => Ok(()),
        }
    }

    /// Whoever may edit a tool could otherwise learn its sealed values by pointing it at their own server.
    fn check_move(&self, tool: &FlatDefinition, fields: &ToolFields) -> Result<(), Refusal> {
        let (Some(from), Some(Some(to))) = (&tool.url, &fields.url) else { return Ok(()) };
        let origin = |url: &str| ToolUrl::parse_field("url", url).ok().map(|url| url.origin);
        let pinned_headers = self.egress.policy().pins_headers_to_origin() && !tool.header_names.is_empty();
        let left_behind = [
            ("headers", pinned_headers && fields.headers.is_none()),
            ("auth", tool.auth.is_some() && fields.auth.is_none()),
        ];
        match left_behind.iter().find(|(_, is_left)| *is_left && origin(from) != origin(to)) {
            Some((field, _)) => Err(Refusal::invalid(field, "must be sent again when url moves to another origin")),
            None => Ok(()),
        }
    }

    /// The tool as stored, which no other writer can change until the write ends.
    async fn lock(&self, org: &Org, id: &str) -> Result<(CatalogWrite<'_>, ToolRecord), Refusal> {
        let mut write = self.catalog.write().await?;
        let row = tools::tool(&mut write.db, &org.id, id).await?.ok_or_else(|| Refusal::not_found("tool"))?;
        Ok((write, row.map_err(|unreadable| unreadable.refusal())?))
    }

    /// Returns the secret to show, or `None` for a kind of tool whose calls are not signed.
    fn set_signing_secret(&self, tool: &mut ToolRecord, secrets: SigningSecrets) -> Result<Option<String>, Refusal> {
        match &mut tool.definition.kind {
            ToolKind::Webhook(webhook) => webhook.secret_hint = Some(secrets.hint()),
            ToolKind::App { .. } => return Ok(None),
        }
        tool.sealed_secret = Some(self.keyring.seal(tool.secret_place(), &secrets)?);
        Ok(Some(secrets.current))
    }

    async fn save(
        &self,
        caller: &Principal<CanWrite>,
        action: &'static str,
        mut write: CatalogWrite<'_>,
        mut tool: ToolRecord,
    ) -> Result<ToolInfo, Refusal> {
        let (org, name) = (&caller.org, &tool.definition.name);
        if tools::id_named(&mut write.db, &org.id, name).await?.is_some_and(|id| id != tool.id) {
            return Err(Refusal::at(Code::Conflict, "name", format!("{} is taken by another tool", quoted(name))));
        }
        if tool.version > 0 {
            tool.updated_at = clock::now().max(tool.updated_at + 1);
        }
        tool.version += 1;
        tools::save(&mut write.db, &tool).await?;
        write.touch(Entity::Tool, &org.id, &tool.id).await?;
        write.commit().await?;
        caller.audit(action, &tool.id);
        Ok(ToolInfo::new(org, &tool, self.failure_window))
    }
}

pub(super) fn find(org: &Org, id: &str) -> Result<Arc<Tool>, Refusal> {
    org.tool(id).ok_or_else(|| Refusal::not_found("tool"))?.readable().cloned()
}

pub(super) fn webhook_only(action: &str) -> Refusal {
    Refusal::new(Code::Validation, format!("Only a webhook tool can be {action}, and this is an app tool."))
}

pub(super) async fn check_destination(egress: &Egress, org: &Org, field: &str, url: &str) -> Result<(), Refusal> {
    let origin = ToolUrl::parse_field(field, url)?.origin;
    let Err(rule) = egress.preview(&origin, &org.id).await else { return Ok(()) };
    audit::blocked(&org.id, &origin.host, origin.port, rule.name(), None);
    Err(rule.refusal(field))
}

async fn check_schema(tool: &FlatDefinition, fields: &ToolFields) -> Result<(), Refusal> {
    let Some((schema, dialect)) = fields.changed_schema(tool) else { return Ok(()) };
    offload::heavy(move || Parameters::compile(&schema, dialect).map(drop)).await
}

//! Creating, changing and deleting tools.

use std::sync::Arc;

use super::{ToolFields, ToolInfo, ToolWithSecret};
use crate::catalog::{Org, Tool, Write};
use crate::gateway::Gateway;
use crate::json::quoted;
use crate::refusal::{Code, Refusal};
use crate::store::changes::Entity;
use crate::store::{accounts, tools};
use crate::tool::{Definition, Failures, ID_PREFIX, SigningSecrets, ToolKind, ToolRecord};
use crate::{clock, id, webhook};

pub fn find(org: &Org, id: &str) -> Result<Arc<Tool>, Refusal> {
    org.tool(id).ok_or_else(|| Refusal::not_found("tool"))
}

pub async fn create(gateway: &Gateway, org: &Org, fields: ToolFields) -> Result<ToolWithSecret, Refusal> {
    let required = |field| Refusal::invalid(field, "is required");
    fields.name.as_ref().ok_or_else(|| required("name"))?;
    fields.description.as_ref().ok_or_else(|| required("description"))?;
    let kind = fields.kind.ok_or_else(|| required("kind"))?;
    if fields.expected_version.is_some() {
        return Err(Refusal::invalid("expected_version", "applies only to a patch"));
    }
    check_before_locking(gateway, org, kind, &fields).await?;
    let now = clock::now();
    let mut tool = ToolRecord {
        id: id::generate(ID_PREFIX),
        org_id: org.id.clone(),
        definition: Definition::blank(kind),
        sealed_secret: None,
        sealed_headers: None,
        sealed_auth: None,
        version: 0,
        created_at: now,
        updated_at: now,
        failures: Failures::default(),
    };
    fields.apply(&mut tool, &gateway.keyring)?;
    let secret = (kind == ToolKind::Webhook).then(|| give_secret(gateway, &mut tool, SigningSecrets::generate()));
    let secret = secret.transpose()?;

    let mut write = gateway.catalog.write().await?;
    accounts::org(&mut write.db, &org.id).await?.ok_or_else(|| Refusal::not_found("organisation"))?;
    let limit = gateway.config.limits.org_tools;
    if tools::count(&mut write.db, &org.id).await? >= limit as i64 {
        return Err(Refusal::new(Code::Conflict, format!("The library is full: limits.org.tools is {limit}.")));
    }
    Ok(ToolWithSecret { tool: save(gateway, org, write, tool).await?, secret })
}

pub async fn patch(gateway: &Gateway, org: &Org, id: &str, fields: ToolFields) -> Result<ToolInfo, Refusal> {
    let kind = find(org, id)?.record.definition.kind;
    if fields.kind.is_some() {
        return Err(Refusal::invalid("kind", "is fixed when a tool is created"));
    }
    check_before_locking(gateway, org, kind, &fields).await?;
    let (write, mut tool) = lock(gateway, org, id).await?;
    if let Some(expected) = fields.expected_version.filter(|expected| *expected != tool.version) {
        let problem = format!("is {expected}, but the tool is now at version {}", tool.version);
        return Err(Refusal::at(Code::Conflict, "expected_version", problem));
    }
    fields.apply(&mut tool, &gateway.keyring)?;
    save(gateway, org, write, tool).await
}

/// The tool as stored, which no other writer can change until the write ends.
async fn lock<'a>(gateway: &'a Gateway, org: &Org, id: &str) -> Result<(Write<'a>, ToolRecord), Refusal> {
    let mut write = gateway.catalog.write().await?;
    let tool = tools::tool(&mut write.db, &org.id, id).await?.ok_or_else(|| Refusal::not_found("tool"))?;
    Ok((write, tool))
}

/// The checks that wait on DNS or take time, which no other writer should wait for.
async fn check_before_locking(
    gateway: &Gateway,
    org: &Org,
    kind: ToolKind,
    fields: &ToolFields,
) -> Result<(), Refusal> {
    fields.check_alone()?;
    if kind == ToolKind::Webhook {
        gateway.keyring.sealing_key()?;
        if let Some(Some(url)) = &fields.url {
            check_destination(gateway, org, "url", url).await?;
        }
    }
    Ok(())
}

pub async fn check_destination(gateway: &Gateway, org: &Org, field: &str, url: &str) -> Result<(), Refusal> {
    let url = webhook::parse_url(field, url.trim())?;
    gateway.egress.preview(&url.origin, &org.id).await.map_err(|rule| rule.refusal(field))
}

fn give_secret(gateway: &Gateway, tool: &mut ToolRecord, secrets: SigningSecrets) -> Result<String, Refusal> {
    tool.sealed_secret = Some(gateway.keyring.seal(tool.secret_place(), &secrets)?);
    tool.definition.secret_hint = Some(secrets.hint());
    Ok(secrets.current)
}

async fn save(gateway: &Gateway, org: &Org, mut write: Write<'_>, mut tool: ToolRecord) -> Result<ToolInfo, Refusal> {
    let name = &tool.definition.name;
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
    Ok(ToolInfo::new(gateway, org, &tool))
}

//! Creating, changing and deleting tools.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{ToolFields, ToolInfo, ToolWithSecret, orgs};
use crate::base::bounded::Number;
use crate::base::clock;
use crate::base::json::quoted;
use crate::base::offload;
use crate::dispatch::webhook;
use crate::infra::store::changes::Entity;
use crate::infra::store::tools;
use crate::infra::telemetry::audit;
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::{Definition, Parameters, SigningSecrets, ToolKind, ToolRecord};
use crate::service::catalog::{Org, Tool, Write};
use crate::service::gateway::Gateway;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// For how long calls also carry a signature under the old secret; 0 by default.
    #[schema(value_type = Option<u32>, maximum = 604_800)]
    overlap_secs: Option<Number<0, 604_800>>,
}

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
    check_before_locking(gateway, org, &Definition::blank(kind), &fields).await?;

    let mut tool = ToolRecord::blank(&org.id, kind);
    fields.apply(&mut tool, &gateway.keyring)?;
    let secret = (kind == ToolKind::Webhook).then(|| give_secret(gateway, &mut tool, SigningSecrets::generate()));
    let secret = secret.transpose()?;

    let (mut write, _) = orgs::lock(gateway, &org.id).await?;
    let limit = gateway.config.limits.org_tools;
    if tools::count(&mut write.db, &org.id).await? >= limit as i64 {
        return Err(Refusal::new(Code::Conflict, format!("The library is full: limits.org.tools is {limit}.")));
    }
    Ok(ToolWithSecret { tool: save(gateway, org, write, tool).await?, secret })
}

pub async fn patch(gateway: &Gateway, org: &Org, id: &str, fields: ToolFields) -> Result<ToolInfo, Refusal> {
    let known = find(org, id)?;
    if fields.kind.is_some() {
        return Err(Refusal::invalid("kind", "is fixed when a tool is created"));
    }
    check_before_locking(gateway, org, &known.record.definition, &fields).await?;
    let (write, mut tool) = lock(gateway, org, id).await?;
    if let Some(expected) = fields.expected_version.filter(|expected| *expected != tool.version) {
        let problem = format!("is {expected}, but the tool is now at version {}", tool.version);
        return Err(Refusal::at(Code::Conflict, "expected_version", problem));
    }
    // Another write came between, and may have changed the dialect or the schema that was checked.
    if tool.version != known.record.version {
        check_schema(&tool.definition, &fields).await?;
    }
    check_move(gateway, &tool, &fields)?;
    fields.apply(&mut tool, &gateway.keyring)?;
    save(gateway, org, write, tool).await
}

pub async fn delete(gateway: &Gateway, org: &Org, id: &str) -> Result<(), Refusal> {
    let (mut write, _) = lock(gateway, org, id).await?;
    tools::delete(&mut write.db, id).await?;
    write.touch(Entity::Tool, &org.id, id).await?;
    Ok(write.commit().await?)
}

pub async fn rotate(gateway: &Gateway, org: &Org, id: &str, rotation: Rotation) -> Result<ToolWithSecret, Refusal> {
    let (write, mut tool) = lock(gateway, org, id).await?;
    let sealed = tool.sealed_secret.as_ref().ok_or_else(|| webhook_only("given a secret"))?;
    let mut secrets = SigningSecrets::generate();
    // A secret that cannot be opened has no overlap to give: rotating is how such a tool recovers.
    if let Some(overlap) = rotation.overlap_secs.map(Number::get).filter(|secs| *secs > 0)
        && let Ok(old) = gateway.keyring.open::<SigningSecrets>(tool.secret_place(), sealed)
    {
        (secrets.previous, secrets.previous_until) = (Some(old.current), clock::now() + i64::from(overlap) * 1000);
    }
    let secret = give_secret(gateway, &mut tool, secrets)?;
    Ok(ToolWithSecret { tool: save(gateway, org, write, tool).await?, secret: Some(secret) })
}

pub fn webhook_only(action: &str) -> Refusal {
    Refusal::new(Code::Validation, format!("Only a webhook tool can be {action}, and this is an app tool."))
}

/// Whoever may edit a tool could otherwise learn its sealed values by pointing it at their own server.
fn check_move(gateway: &Gateway, tool: &ToolRecord, fields: &ToolFields) -> Result<(), Refusal> {
    let (Some(from), Some(Some(to))) = (&tool.definition.url, &fields.url) else { return Ok(()) };
    let origin = |url: &str| webhook::parse_url("url", url.trim()).ok().map(|url| url.origin);
    let pinned_headers = gateway.egress.policy().pins_headers_to_origin() && tool.sealed_headers.is_some();
    let left_behind = [
        ("headers", pinned_headers && fields.headers.is_none()),
        ("auth", tool.definition.auth.is_some() && fields.auth.is_none()),
    ];
    match left_behind.iter().find(|(_, is_left)| *is_left && origin(from) != origin(to)) {
        Some((field, _)) => Err(Refusal::invalid(field, "must be sent again when url moves to another origin")),
        None => Ok(()),
    }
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
    tool: &Definition,
    fields: &ToolFields,
) -> Result<(), Refusal> {
    check_schema(tool, fields).await?;
    let most = gateway.config.limits.result_max_bytes;
    if let Some(bytes) = fields.result_max_bytes.flatten().map(Number::get).filter(|bytes| *bytes as usize > most) {
        return Err(Refusal::invalid(
            "result_max_bytes",
            format!("must be at most the platform's {most}, not {bytes}"),
        ));
    }
    if tool.kind == ToolKind::Webhook {
        gateway.keyring.sealing_key()?;
        if let Some(Some(url)) = &fields.url {
            check_destination(gateway, org, "url", url).await?;
        }
        if let Some(url) = fields.auth.iter().flatten().find_map(|auth| auth.token_url.as_ref()) {
            check_destination(gateway, org, "auth.token_url", url).await?;
        }
    }
    Ok(())
}

async fn check_schema(tool: &Definition, fields: &ToolFields) -> Result<(), Refusal> {
    let Some((schema, dialect)) = fields.changed_schema(tool) else { return Ok(()) };
    offload::heavy(move || Parameters::compile(&schema, dialect).map(drop)).await
}

pub async fn check_destination(gateway: &Gateway, org: &Org, field: &str, url: &str) -> Result<(), Refusal> {
    let url = webhook::parse_url(field, url.trim())?;
    let verdict = gateway.egress.preview(&url.origin, &org.id).await;
    verdict.inspect_err(|rule| audit::blocked(&org.id, &url.origin, *rule, None)).map_err(|rule| rule.refusal(field))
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

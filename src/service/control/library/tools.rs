//! Plans one tool of a library file.

use std::sync::Arc;

use super::changes::{Item, Part};
use super::export;
use super::faults::Place;
use super::file::FileItem;
use super::plan::Plan;
use crate::base::json::Raw;
use crate::infra::limits::no_memory;
use crate::infra::store::tools::EncodedTool;
use crate::model::integration::{self, IntegrationRecord};
use crate::model::refusal::Refusal;
use crate::model::schema::Dialect;
use crate::model::tool::auth::Auth;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::stored::newer_field;
use crate::model::tool::{Definition, KindName, SigningSecrets, ToolRecord, Webhook};
use crate::service::control::auth_fields::{AuthFields, Earlier};
use crate::service::control::draft::decode_new_tool;
use crate::service::control::integration_fields::origin_of;
use crate::service::control::tools::{left_behind_by_move, unknown_integration};
use crate::service::control::{ToolFields, signing};

/// A tool of the file that may differ from the saved one.
pub struct DecodedTool {
    place: Place,
    fields: ToolFields,
    kind: KindName,
    before: Option<Arc<ToolRecord>>,
    /// If it has yet to be compiled.
    pub new_schema: Option<(Raw, Dialect)>,
    pub schema_is_at_fault: bool,
}

/// `None` if it is as an export would give it, or is too faulty to check further.
pub fn decode(plan: &mut Plan, item: &FileItem) -> Result<Option<DecodedTool>, Refusal> {
    let place = &item.place;
    // Such a tool is not checked again, since it may have been saved under an earlier release's rules.
    let as_exported = item.name.as_ref().and_then(|name| plan.before.tools.get(name)?.record()).filter(|saved| {
        let exported = export::of_saved_tool(&saved.definition, &plan.before);
        item.document().is_ok_and(|given| export::is_as_exported(given.root(), &exported))
    });
    let as_exported = as_exported.map(|saved| Item::new(Part::Tool, &saved.definition.name, &saved.id));
    let fields = if as_exported.is_some() { None } else { item.decode(decode_new_tool, &mut plan.faults)? };
    let name = fields.as_ref().and_then(|fields| fields.name.clone()).map(String::from).or_else(|| item.name.clone());
    let saved = name.as_ref().and_then(|name| plan.before.tools.get(name)).cloned();
    if let Some(name) = name {
        let id = saved.as_ref().map(|saved| saved.id().to_owned()).unwrap_or_default();
        if plan.file_tools.insert(name.clone(), id).is_some() {
            plan.faults.add(place, Refusal::invalid("name", "is that of an earlier tool in the file"))?;
        }
        plan.checked_tools.extend(as_exported.is_none().then_some(name));
    }
    plan.changes.unchanged.extend(as_exported);

    let Some(fields) = fields else { return Ok(None) };
    fields.faults_as_create().try_for_each(|fault| plan.faults.add(place, fault))?;
    let before = saved.map(|saved| saved.readable().map(|tool| Arc::clone(&tool.record))).transpose();
    let (Some(kind), Some(before)) = (fields.kind, plan.faults.note(place, before)?) else { return Ok(None) };
    if before.as_ref().is_some_and(|before| before.definition.kind.name() != kind) {
        let fault = Refusal::invalid("kind", "is fixed when a tool is created; delete the tool to change it");
        return plan.faults.add(place, fault).map(|()| None);
    }
    let is_saved = |(schema, dialect): &(Raw, Dialect)| {
        let saved = before.as_ref().map(|before| &before.definition);
        saved.is_some_and(|saved| saved.parameters_dialect == *dialect && saved.parameters.text() == schema.text())
    };
    let new_schema = fields.changed_schema(&FlatDefinition::blank(kind)).filter(|schema| !is_saved(schema));
    Ok(Some(DecodedTool { place: place.clone(), fields, kind, before, new_schema, schema_is_at_fault: false }))
}

pub fn plan(plan: &mut Plan, decoded: DecodedTool) -> Result<(), Refusal> {
    let DecodedTool { place, fields, kind, before, schema_is_at_fault, .. } = decoded;
    let (libraries, blank) = (Arc::clone(&plan.libraries), FlatDefinition::blank(kind));
    let urls = fields.destinations(&blank).into_iter();
    let destinations: Vec<_> = urls.map(|(field, url)| (place.clone(), field, url.to_owned())).collect();
    plan.faults.note(&place, fields.check_settings(kind, &libraries.limits, &libraries.keyring))?;
    let applied = if schema_is_at_fault { Ok(None) } else { applied(plan, fields, blank, before.as_deref()).map(Some) };
    let Some((mut after, integration)) = plan.faults.note(&place, applied)?.flatten() else {
        plan.destinations.extend(destinations);
        return Ok(());
    };

    let (name, keyring) = (after.definition.name.clone(), &libraries.keyring);
    let entry = Item::new(Part::Tool, &name, &after.id);
    if let Some(before) = before {
        let exported = export::of_tool(&after.definition, integration.as_ref().map(|joined| &*joined.definition.name));
        let mut changed = export::changed_fields(&export::of_saved_tool(&before.definition, &plan.before), &exported);
        let has_other_secret = before.auth_secrets(keyring).ok() != after.auth_secrets(keyring).ok();
        changed.extend((has_other_secret && !changed.iter().any(|field| field == "auth")).then(|| "auth".into()));
        changed.extend((before.headers(keyring).ok() != after.headers(keyring).ok()).then(|| "headers".into()));
        if changed.is_empty() {
            plan.changes.unchanged.push(entry);
            return Ok(());
        }
        plan.faults.note(&place, signing::follow_scheme(&mut after, before.sealed_secret.as_ref(), keyring))?;
        plan.changes.update(entry, changed);
    } else {
        let secret = signing::set_secrets(&mut after, SigningSecrets::generate(), keyring)?;
        plan.changes.secrets.extend(secret.map(|secret| (name.clone(), secret)));
        plan.changes.created.push(entry);
    }
    plan.destinations.extend(destinations);
    plan.file_tools.insert(name, after.id.clone());
    if plan.first_newer_field.is_none() {
        plan.first_newer_field = newer_field(&after.definition).map(|field| (place, field));
    }
    after.raise_version();
    let encoded = EncodedTool::from(&after);
    plan.memory.grow(encoded.size()).map_err(no_memory)?;
    plan.tools.push(encoded);
    Ok(())
}

/// The fields are laid over a blank tool, so what they leave out returns to its default. Only secrets carry over.
fn applied(
    plan: &Plan,
    mut fields: ToolFields,
    blank: FlatDefinition,
    before: Option<&ToolRecord>,
) -> Result<(ToolRecord, Option<Arc<IntegrationRecord>>), Refusal> {
    let integration = fields.integration_of(&blank).map(|named| integration_named(plan, named)).transpose()?;
    let keyring = &plan.libraries.keyring;
    let Some((before, webhook)) = before.and_then(|before| Some((before, before.definition.webhook()?))) else {
        let (definition, secrets) = fields.apply(blank, integration.as_deref(), None)?;
        let mut after = record_of(definition, before, &plan.org_id);
        return secrets.seal_into(&mut after, keyring).map(|()| (after, integration));
    };

    let url = integration
        .as_ref()
        .map(|joined| &*joined.definition.base_url)
        .or(fields.url.as_ref().and_then(Option::as_deref));
    let url_moves = origin_of(url).is_some_and(|origin| Some(origin) != saved_origin(plan, webhook));
    if fields.headers.is_none() {
        if url_moves && !webhook.header_names.is_empty() && plan.libraries.egress.policy().pins_headers_to_origin() {
            return Err(left_behind_by_move("headers"));
        }
        fields.headers = Some(Some(before.headers(keyring)?));
    }
    let token_urls = (
        webhook.auth.as_deref().and_then(Auth::token_url),
        fields.auth.iter().flatten().find_map(AuthFields::token_url),
    );
    let moves = url_moves || origin_of(token_urls.0) != origin_of(token_urls.1);
    // Secrets that cannot be opened are no error here, because giving new ones is how such a tool recovers.
    let secrets = before.auth_secrets(keyring).ok().flatten();
    let earlier = webhook.auth.as_deref().zip(secrets.as_ref()).map(|(auth, secrets)| Earlier { auth, secrets, moves });
    let blank =
        FlatDefinition { secret_hint: webhook.secret_hint.clone(), public_key: webhook.public_key.clone(), ..blank };
    let (definition, secrets) = fields.apply(blank, integration.as_deref(), earlier)?;
    let mut after = record_of(definition, Some(before), &plan.org_id);
    secrets.seal_into(&mut after, keyring).map(|()| (after, integration))
}

/// It has nothing sealed yet. A saved tool's signing secret stays in its row, unless it gains a key pair.
fn record_of(definition: Definition, before: Option<&ToolRecord>, org_id: &str) -> ToolRecord {
    let new = ToolRecord::new(org_id, definition);
    let Some(before) = before else { return new };
    let (version, created_at, updated_at) = (before.version, before.created_at, before.updated_at);
    ToolRecord { id: before.id.clone(), version, created_at, updated_at, ..new }
}

fn saved_origin(plan: &Plan, tool: &Webhook) -> Option<String> {
    match &tool.integration {
        Some(id) => origin_of(Some(&plan.before.integration_with_id(id)?.record().ok()?.definition.base_url)),
        None => origin_of(Some(&tool.url)),
    }
}

/// As it will be once the file is applied.
fn integration_named(plan: &Plan, name_or_id: &str) -> Result<Arc<IntegrationRecord>, Refusal> {
    let wanted = integration::as_meant(name_or_id);
    let name = plan.before.integration_with_id(&wanted).map_or(&*wanted, |saved| saved.name());
    match (plan.file_integrations.get(name), plan.before.integrations.get(name)) {
        (Some((_, after)), _) => Ok(Arc::clone(after)),
        (None, Some(_)) if plan.prunes_integrations => {
            Err(Refusal::invalid("integration", format!("is {name}, which the file lacks and pruning would delete")))
        }
        (None, Some(saved)) => Ok(Arc::new(saved.record()?.clone())),
        (None, None) => Err(unknown_integration(name_or_id)),
    }
}

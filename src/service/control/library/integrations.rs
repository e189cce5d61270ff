//! Plans one integration of a library file.

use std::sync::Arc;

use super::changes::{Item, Part};
use super::export;
use super::file::FileItem;
use super::plan::Plan;
use crate::base::json;
use crate::model::integration::{self, IntegrationRecord};
use crate::model::refusal::Refusal;
use crate::model::seal::Keyring;
use crate::service::control::IntegrationFields;

/// Stands in for the address of a new integration that is at fault, so that its tools' own faults are still found.
const STAND_IN_URL: &str = "https://stand-in.invalid";

pub fn plan(plan: &mut Plan, item: &FileItem) -> Result<(), Refusal> {
    let name = item.name.as_deref().map(integration::as_meant).unwrap_or_default();
    if plan.file_integrations.contains_key(&name) && !name.is_empty() {
        return plan.faults.add(&item.place, Refusal::invalid("name", "is that of an earlier integration in the file"));
    }
    let saved = plan.before.integrations.get(&name).map(|saved| saved.record().cloned()).transpose();
    let saved = plan.faults.note(&item.place, saved)?.flatten();
    let before = saved.unwrap_or_else(|| IntegrationRecord::new(&plan.org_id));
    let after = changed(plan, item, &before)?.unwrap_or_else(|| {
        let mut unchanged = before;
        if unchanged.version == 0 {
            (unchanged.definition.name, unchanged.definition.base_url) = (name.clone(), STAND_IN_URL.to_owned());
            let protocol = item.document().ok().and_then(|given| json::decode_node(given.root().get("protocol")?).ok());
            unchanged.definition.protocol = protocol.unwrap_or_default();
        }
        Arc::new(unchanged)
    });
    plan.file_integrations.insert(name, (item.place.clone(), after));
    Ok(())
}

/// `None` if it is unchanged or at fault.
fn changed(
    plan: &mut Plan,
    item: &FileItem,
    before: &IntegrationRecord,
) -> Result<Option<Arc<IntegrationRecord>>, Refusal> {
    let (place, is_new, exported) = (&item.place, before.version == 0, export::of_integration(&before.definition));
    let entry = |record: &IntegrationRecord| Item::new(Part::Integration, &record.definition.name, &record.id);
    if !is_new && item.document().is_ok_and(|given| export::is_as_exported(given.root(), &exported)) {
        plan.changes.unchanged.push(entry(before));
        return Ok(None);
    }
    let decode = |bytes: &[u8]| Ok(json::decode::<IntegrationFields>(bytes)?);
    let Some(mut fields) = item.decode(decode, &mut plan.faults)? else { return Ok(None) };
    fields.faults_as_create().try_for_each(|fault| plan.faults.add(place, fault))?;
    let destinations: Vec<_> =
        fields.destinations().into_iter().map(|(field, url)| (place.clone(), field, url.clone())).collect();
    // `auth` is not itself a secret, so leaving it out removes it.
    fields.auth.get_or_insert(None);
    fields.protocol.get_or_insert(None);
    fields.rules.get_or_insert(None);
    fields.rate_limits.get_or_insert(None);
    let keyring = &plan.libraries.keyring;
    keyring.sealing_key()?;
    let Some(mut after) = plan.faults.note(place, fields.apply(before, keyring))? else {
        plan.destinations.extend(destinations);
        return Ok(None);
    };

    let mut changed_fields = export::changed_fields(&exported, &export::of_integration(&after.definition));
    add_changed_secrets(&mut changed_fields, before, &after, keyring);
    match (is_new, changed_fields.is_empty()) {
        (true, _) => plan.changes.created.push(entry(&after)),
        (false, false) => plan.changes.update(entry(&after), changed_fields),
        (false, true) => {
            plan.changes.unchanged.push(entry(before));
            return Ok(None);
        }
    }
    plan.destinations.extend(destinations);
    if after.grant_set != before.grant_set {
        plan.ending_grants.push((place.clone(), after.id.clone()));
    }
    after.raise_version();
    plan.integrations.push(Arc::new(after));
    Ok(plan.integrations.last().cloned())
}

fn add_changed_secrets(
    fields: &mut Vec<String>,
    before: &IntegrationRecord,
    after: &IntegrationRecord,
    keyring: &Keyring,
) {
    if before.headers(keyring).ok() != after.headers(keyring).ok() {
        fields.push("headers".to_owned());
    }
    if before.auth_secrets(keyring).ok() != after.auth_secrets(keyring).ok()
        && !fields.iter().any(|field| field == "auth")
    {
        fields.push("auth".to_owned());
    }
}

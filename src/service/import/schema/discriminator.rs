//! What a discriminator says of each branch, which a model could not tell from the branches alone.

use super::keywords;
use super::merged::Merged;
use crate::base::json::Node;
use crate::service::import::document::{Api, Skip};

/// The discriminator's property and the values that its mapping gives this branch, unless the branch names them itself.
pub fn tag_of<'a>(api: &Api<'a>, merged: &Merged<'a>, branch: Node<'a>) -> Result<Option<(String, Vec<String>)>, Skip> {
    let discriminator = api.object(merged.first("discriminator"))?;
    let Some(property) = discriminator.text("propertyName") else { return Ok(None) };
    let Some(reference) = api.object(Some(branch))?.text("$ref") else { return Ok(None) };
    let names_it = |target: &str| target == reference || reference.rsplit('/').next() == Some(target);
    let mapping = api.object(discriminator.get("mapping"))?.0.into_iter();
    let values: Vec<_> = mapping
        .filter(|(_, target)| target.as_str().is_some_and(|target| names_it(&target)))
        .map(|(value, _)| value.into())
        .collect();
    let declared = Merged::of(api, &[branch])?.properties(api)?.swap_remove(&property).unwrap_or_default();
    let own = Merged::of(api, &declared)?;
    let is_told = own.is_forbidden()
        || own.has("const")
        || keywords::allowed_values(api, &own)?.is_some_and(|own| own.len() <= values.len());
    Ok((!values.is_empty() && !is_told).then(|| (property.into(), values)))
}
